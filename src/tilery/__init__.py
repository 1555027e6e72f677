"""Tilery compiles numerical Python to fast native code that gives Python's own bits."""
