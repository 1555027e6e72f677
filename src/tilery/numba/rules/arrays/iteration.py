"""`np.nditer`, which takes no options. Its items are views without axes, and may be written."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.iterator_classes import stands_for
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import Tuple, Value, extent
from tilery.frontend.library.arrays.conversion import as_array
from tilery.frontend.library.arrays.definitions import native
from tilery.frontend.library.arrays.shapes import require_shape
from tilery.frontend.objects.array import Array, Axis
from tilery.ir.expressions import Expr
from tilery.numba.rules.arrays.operands import numeric_operands, walking_order
from tilery.numba.rules.table import RULES


def _views_at(arrays: Any, *indices: Any) -> Any:
    """Return a view of one element of each array: a tuple, unless there is just one."""


@native(_views_at)
def _views(b: Builder, arrays: Tuple, *indices: Expr) -> Value:
    views = tuple(as_array(b, a).view((), indices) for a in arrays.items)
    return views[0] if len(views) == 1 else Tuple(views)


@stands_for(np.nditer)
def _walk(arrays: Any, shape: Any) -> Any:
    return (_views_at(arrays, *index) for index in np.ndindex(shape))


@RULES.replaces(np.nditer)
def _nditer(b: Builder, op: Value) -> Value | None:
    if not (operands := numeric_operands(*(op.items if isinstance(op, Tuple) else [op]))):
        return None
    arrays = [as_array(b, x) for x in operands]
    shape = max((a.shape for a in arrays), key=len)
    order = walking_order(len(shape), arrays)

    def aligned(a: Array) -> Array:
        missing = len(shape) - a.rank
        message = "nditer(): operands could not be broadcast together: %s and %s"
        require_shape(b, a.shape, shape[missing:], message)
        return a.view((*map(Axis, shape[:missing]), *a.axes)).transposed(order)

    lengths = Tuple(tuple(extent(shape[i]) for i in order))
    return call(b, _walk, Tuple(tuple(map(aligned, arrays))), lengths)
