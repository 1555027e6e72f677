"""The builtins, and Python's containers."""
