"""A device of NVIDIA's, through the CUDA driver's API."""
