"""The typed containers in compiled code: a list or a dict, and casts of what goes in."""
