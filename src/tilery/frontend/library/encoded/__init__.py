"""What NumPy does with times and with structured arrays. See `objects/encoded.py`."""
