"""Loads compiled code and connects it to Python: arguments, results, errors and threads."""
