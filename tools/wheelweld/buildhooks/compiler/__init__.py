"""Calls of gcc, clang and nvcc."""
