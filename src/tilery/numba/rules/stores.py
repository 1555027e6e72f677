"""A number that is stored is cast to the type that its container has, whatever is lost."""

from __future__ import annotations

import operator

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call
from tilery.frontend.core.type_sets import NumberType
from tilery.frontend.core.values import Value
from tilery.frontend.library.arrays.flat import Flat
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.list_storage import List
from tilery.numba.core.casting import DType
from tilery.numba.rules.conversions import as_number, assignable
from tilery.numba.rules.table import RULES


def _item_dtype(container: Value) -> DType | None:
    if isinstance(container, Flat):
        container = container.array
    if isinstance(container, Array):
        return container.dtype
    if type(container) is List:
        numbers = [x for x in container.type_set.members.values() if isinstance(x, NumberType)]
        return numbers[0].kind.dtype if len(numbers) == 1 else None
    return None


@RULES.replaces(operator.setitem)
def _set_item(b: Builder, container: Value, subscript: Value, value: Value, /) -> Value | None:
    if (x := as_number(value)) is None or (dtype := _item_dtype(container)) is None:
        return None
    return call(b, operator.setitem, container, subscript, assignable(b, x, dtype))
