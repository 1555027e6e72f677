"""What can be asked of an array without reading it."""

from __future__ import annotations

from tilery.frontend.arrays.array import Array
from tilery.frontend.builder import Builder
from tilery.frontend.registry import attribute, implements
from tilery.frontend.values import Static, Tuple, Value, constant, extent

attribute(Array, "shape")(lambda b, array: Tuple(tuple(map(extent, array.shape))))
attribute(Array, "size")(lambda b, array: extent(array.size))
attribute(Array, "ndim")(lambda b, array: constant(array.rank))
attribute(Array, "dtype")(lambda b, array: Static(array.dtype))
attribute(Array, "itemsize")(lambda b, array: constant(array.dtype.itemsize))


@implements(len, on=Array)
def _len(b: Builder, array: Array, /) -> Value:
    if not array.rank:
        b.fail(TypeError, "len() of unsized object")
    return extent(array.shape[0])
