"""Types that compiled code spells out, such as `float64[:]` and `ListType(int32)`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import implements
from tilery.frontend.core.values import Static, Value, constant, is_constant, python_object
from tilery.numba.core import types
from tilery.numba.core.typing.typeof import typeof
from tilery.numba.np.numpy_support import from_dtype
from tilery.numba.rules.table import RULES
from tilery.numba.rules.value_types import type_of


def _as_types(known: Any) -> Any:
    """Undo `constant`, which makes NumPy's class of a number type."""
    if type(known) is tuple:
        return tuple(map(_as_types, known))
    is_number = isinstance(known, type) and issubclass(known, np.number | np.bool)
    return from_dtype(known) if is_number else known


@RULES.replaces(operator.getitem)
def _array_type(b: Builder, item: Value, axes: Value, /) -> Value | None:
    type_ = _as_types(item.value) if isinstance(item, Static) else None
    if not (isinstance(type_, types.Type) and is_constant(axes)):
        return None
    try:
        return constant(type_[python_object(axes)])
    except (LookupError, TypeError) as error:
        b.refuse(f"this is no type: {error}", "")


def _constructor(cls: type[types.Type]) -> Callable[..., Value]:
    def construct(b: Builder, /, *args: Value, **keywords: Value) -> Value:
        if not all(map(is_constant, (*args, *keywords.values()))):
            b.refuse(f"{cls.__name__}() needs constants", "Make the type outside the kernel.")
        named = {name: _as_types(python_object(value)) for name, value in keywords.items()}
        try:
            return Static(cls(*(_as_types(python_object(value)) for value in args), **named))
        except TypeError as error:
            b.refuse(f"this is no type: {error}", "")

    return construct


for _class in (types.Array, types.Tuple, types.UniTuple, types.Optional):
    implements(_class)(_constructor(_class))
for _container in (types.List, types.ListType, types.DictType, types.SetType):
    implements(_container)(_constructor(_container))


@implements(typeof, unions=True)
def _typeof(b: Builder, val: Value) -> Value:
    return constant(type_of(val))
