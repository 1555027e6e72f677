"""Passes that make vector code, and that fit it to the processor."""
