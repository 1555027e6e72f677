"""Numba's own versions of NumPy's operators and functions, where they differ from NumPy's.

A call that Numba would not compile is left to NumPy's rules.
"""
