"""What Numba has for NumPy."""
