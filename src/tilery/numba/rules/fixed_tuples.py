"""The functions that make a tuple whose length is known at compile time."""

from __future__ import annotations

import operator

from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import known_int
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.type_sets import choose
from tilery.frontend.core.values import Scalar, Tuple, Value, constant
from tilery.ir.build import TRUE
from tilery.ir.expressions import Const
from tilery.numba.cpython.unsafe.tuple import tuple_setitem
from tilery.numba.np.unsafe.ndarray import to_fixed_tuple
from tilery.numba.rules.conversions import as_number, assignable


@implements(tuple_setitem, on=Tuple, first=True)
def _tuple_setitem(b: Builder, tup: Tuple, idx: Value, val: Value) -> Value:
    count = Const(len(tup.items))
    index = b.let(expr_builders.wrap(convert.index(b, idx), count))
    b.check(expr_builders.in_range(index, count), IndexError, "tuple index out of range")

    def item(position: int, old: Value) -> Value:
        number = as_number(val)
        new = assignable(b, number, old.dtype) if number and isinstance(old, Scalar) else val
        return choose(b, [(expr_builders.eq(index, position), new), (TRUE, old)])

    return Tuple(tuple(item(*pair) for pair in enumerate(tup.items)))


@implements(to_fixed_tuple)
def _to_fixed_tuple(b: Builder, array: Value, length: Value) -> Value:
    positions = range(known_int(b, length, "the length of a tuple"))
    return Tuple(tuple(call(b, operator.getitem, array, constant(i)) for i in positions))
