"""Passes that make temporary arrays disappear. They take simplified code."""
