"""Random numbers, in the stream that Numba gives for the same seed."""
