"""The machines that code is compiled for."""
