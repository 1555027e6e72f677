"""Passes on whole arrays: their temporaries, their layout and their lifetimes."""
