"""`a.flat` and `np.ndenumerate`: an array's elements in C order."""

from __future__ import annotations

import operator
from dataclasses import dataclass

import numpy as np

from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.iteration import Body, Generator, Indexed, for_each
from tilery.frontend.core.registry import attribute, call, implements
from tilery.frontend.core.values import Scalar, Tuple, Value, extent
from tilery.frontend.library.arrays.assignment import require_writeable
from tilery.frontend.library.arrays.definitions import native
from tilery.frontend.library.arrays.nests import Indices
from tilery.frontend.library.arrays.selections import checked_index
from tilery.frontend.objects.array import Array
from tilery.ir.expressions import Expr


@dataclass(frozen=True)
class Flat(Value):
    precedence = 3
    is_single_use = True

    array: Array

    @property
    def cls(self) -> type:
        return np.flatiter

    def unravelled(self, b: Builder, position: Expr) -> Indices:
        indices = []
        for length in self.array.shape[:0:-1]:
            indices.append(b.let(expr_builders.mod(position, length)))
            position = b.let(expr_builders.floordiv(position, length))
        return [position, *reversed(indices)][: self.array.rank]

    def checked(self, b: Builder, index: Value) -> Indices:
        if not isinstance(index, Scalar) or index.dtype.kind == "b":
            b.refuse("only one integer can subscript `flat`", "Subscript `ravel()` instead.")
        return self.unravelled(b, checked_index(b, index, b.let(self.array.size), 0))


attribute(Array, "flat")(lambda b, array: Flat(array))
implements(len, on=Flat)(lambda b, flat: extent(flat.array.size))


@implements(iter, on=Flat)
def _iter(b: Builder, flat: Flat, /) -> Value:
    return Indexed(b.let(flat.array.size), lambda k: flat.array.load(b, flat.unravelled(b, k)))


@implements(operator.getitem, on=Flat, first=True)
def _get(b: Builder, flat: Flat, index: Value, /) -> Value:
    return flat.array.load(b, flat.checked(b, index))


@implements(operator.setitem, on=Flat, first=True)
def _set(b: Builder, flat: Flat, index: Value, value: Value, /) -> None:
    require_writeable(b, flat.array)
    flat.array.store(b, flat.checked(b, index), convert.element(b, value, flat.array.dtype))


@native(np.ndenumerate)
def _ndenumerate(b: Builder, arr: Array) -> Value:
    def produce(body: Body) -> None:
        places = call(b, np.ndindex, Tuple(tuple(map(extent, arr.shape))))
        for_each(b, places, lambda at: body(Tuple((at, call(b, operator.getitem, arr, at)))))

    return Generator(produce)
