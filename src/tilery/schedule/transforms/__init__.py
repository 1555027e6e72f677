"""Loop transformations, each of which keeps every result."""
