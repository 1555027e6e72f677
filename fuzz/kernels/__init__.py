"""Writes random kernels, compares each with CPython, and reduces those that differ."""
