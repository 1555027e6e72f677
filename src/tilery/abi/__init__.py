"""The types of values, and how each crosses between Python and compiled code."""
