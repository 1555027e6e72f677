"""What users touch: the decorators, and the kernels and ufuncs that they make."""
