"""Shrinks any Python file, by edits of its syntax tree."""
