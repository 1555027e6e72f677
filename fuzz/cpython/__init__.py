"""Replays, in compiled code, what CPython's own tests do with containers and strings."""
