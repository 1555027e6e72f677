"""The run time of the GPU targets. Only the subpackages know a driver."""
