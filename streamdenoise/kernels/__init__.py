"""Loops over blocks, compiled by Numba. On a CPU each saves many passes over memory."""
