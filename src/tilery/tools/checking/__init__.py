"""Runs a kernel compiled and as plain Python, and compares the two."""
