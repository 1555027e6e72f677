"""The types of value that compiled code has, each with its operations."""
