"""The names by which libraries declare boxing. See `low_level`."""

from tilery.numba.low_level import NativeValue, box, reflect, unbox

__all__ = ["NativeValue", "box", "reflect", "unbox"]
