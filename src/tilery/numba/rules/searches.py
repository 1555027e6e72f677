"""Searches and comparisons of sequences, whose items are compared as Numba's operators do.

The library would round a Python float to the float32 that it is compared with.
"""

from __future__ import annotations

import operator
from dataclasses import replace
from functools import partial

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import METHODS, call
from tilery.frontend.core.values import Scalar, Tuple, Value
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.list_storage import List
from tilery.numba.core.casting import COMPLEX128, FLOAT64
from tilery.numba.rules.conversions import cast
from tilery.numba.rules.table import RULES

_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_METHODS = {METHODS[List, name] for name in ("index", "count", "remove")}


def _strong(value: Value) -> Value:
    """Return a value whose numbers are NumPy's, and whose floats have double precision."""
    if type(value) is Tuple:
        return replace(value, items=tuple(map(_strong, value.items)))
    if not isinstance(value, Scalar):
        return value
    dtype = {"f": FLOAT64, "c": COMPLEX128}.get(value.dtype.kind, value.dtype)
    return Scalar.numpy(*cast(value, dtype).exprs)


def _search(
    function: object, b: Builder, items: Value, item: Value, /, *rest: Value
) -> Value | None:
    if not (type(items) in (Tuple, List, Array) and type(item) in (Scalar, Tuple)):
        return None
    return call(b, function, _strong(items), _strong(item), *rest)


def _compare(function: object, b: Builder, x: Value, y: Value, /) -> Value | None:
    return call(b, function, _strong(x), _strong(y)) if type(x) is type(y) is Tuple else None


for _function in (operator.contains, *_METHODS):
    RULES.replaces(_function)(partial(_search, _function))
for _function in _COMPARISONS:
    RULES.replaces(_function)(partial(_compare, _function))
