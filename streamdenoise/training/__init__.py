"""Simulated camera footage, and the loop that learns from it."""
