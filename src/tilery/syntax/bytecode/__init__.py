"""Recovers a syntax tree from the bytecode of a function that has no text. See `decompiler`."""
