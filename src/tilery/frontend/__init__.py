"""Python and NumPy to IR: an abstract interpreter over a function's syntax tree."""

from tilery.frontend import arrays, library, random, scalars
from tilery.frontend.program import translate

__all__ = ["arrays", "library", "random", "scalars", "translate"]
