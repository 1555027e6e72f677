"""Compares `tilery.numba` with Numba itself, on random functions of numbers of every dtype."""
