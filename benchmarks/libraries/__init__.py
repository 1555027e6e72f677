"""Runs published libraries, unchanged, on Numba and on `tilery.numba`."""
