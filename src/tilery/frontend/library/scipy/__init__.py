"""Calls of SciPy and `statistics`, which compute their own results under the GIL."""
