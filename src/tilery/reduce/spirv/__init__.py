"""Shrinks SPIR-V modules."""
