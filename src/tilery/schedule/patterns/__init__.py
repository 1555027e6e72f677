"""Recognisers of the shapes of loop nests. They change nothing."""
