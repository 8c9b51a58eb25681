"""Cached steps, and the inputs that each is valid for."""
