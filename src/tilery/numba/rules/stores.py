"""A number that is stored is cast to the type that its container has, whatever is lost."""

from __future__ import annotations

import operator

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import METHODS, call
from tilery.frontend.core.type_sets import NumberType
from tilery.frontend.core.values import NONE, Value
from tilery.frontend.library.arrays.flat import Flat
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.list_storage import List
from tilery.frontend.objects.structured import Structured
from tilery.numba.core.casting import DType, unified
from tilery.numba.rules import fields
from tilery.numba.rules.conversions import as_number, assignable
from tilery.numba.rules.table import RULES

_APPEND = METHODS[List, "append"]


def _item_dtype(container: Value, subscript: Value = NONE) -> DType | None:
    if isinstance(container, Structured):
        return fields.record_field_dtype(container, subscript)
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
    if (x := as_number(value)) is None or (dtype := _item_dtype(container, subscript)) is None:
        return None
    return call(b, operator.setitem, container, subscript, assignable(b, x, dtype))


@RULES.replaces(_APPEND)
def _append(b: Builder, items: List, value: Value, /) -> Value | None:
    """A number is widened to the type of the caller's list, which would otherwise get a tag."""
    x = as_number(value) if b.translation.has_shadows_at(items.reference.site) else None
    if x is None or (dtype := _item_dtype(items)) is None:
        return None
    return call(b, _APPEND, items, assignable(b, x, unified([dtype, x.dtype])))
