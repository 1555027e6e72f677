"""The functions of Python and NumPy that compile."""
