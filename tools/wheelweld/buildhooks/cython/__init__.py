"""Calls of Cython, as cached steps."""
