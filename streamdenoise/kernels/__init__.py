"""Loops over blocks, written in Python and compiled by LLVM. Each saves many passes over memory.

A kernel's function runs once, on `Value`s and `Buffer`s that write instructions instead of
computing. So its Python loops are unrolled, and only `span` makes a loop that runs.
"""
