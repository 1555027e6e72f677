"""Python's and NumPy's numbers."""
