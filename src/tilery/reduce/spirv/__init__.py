"""Reduction of SPIR-V modules."""
