"""Passes on scalars, branches and single loops."""
