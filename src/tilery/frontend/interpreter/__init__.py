"""Interprets a function's syntax tree abstractly, and emits IR as it goes."""
