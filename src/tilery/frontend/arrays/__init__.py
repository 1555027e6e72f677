"""NumPy arrays. Importing a module registers what it implements."""

from tilery.frontend.arrays import attributes, creation, subscripts

__all__ = ["attributes", "creation", "subscripts"]
