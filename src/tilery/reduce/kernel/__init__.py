"""Shrinks a call on which compiled code and Python disagree, and finds the pass at fault."""
