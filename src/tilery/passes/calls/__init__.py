"""Passes over a whole program, which concern the calls between its functions."""
