"""`isinstance`, which asks about Numba's types, and `getattr`, which finds declared fields."""

from __future__ import annotations

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.values import Scalar, Static, Value, constant, is_constant, python_object
from tilery.numba.core import types
from tilery.numba.rules import extensions
from tilery.numba.rules.table import RULES
from tilery.numba.typed import Dict, List

_NUMBERS = {bool: np.bool, int: np.int64, float: np.float64, complex: np.complex128}
_DICTS = (dict, Dict, types.DictType)


@RULES.replaces(isinstance)
def _isinstance(b: Builder, value: Value, classes: Value, /) -> Value | None:
    """A number is an instance of just its own type: an int32 is no `int`, and nor is a bool."""
    if not is_constant(classes):
        return None
    given = python_object(classes)
    wanted = given if isinstance(given, tuple) else (given,)
    if isinstance(value, Scalar):
        exact = [_NUMBERS.get(x, x) for x in wanted]
        classes_ = tuple(x for x in exact if isinstance(x, type))
        return constant(issubclass(np.dtype(value.dtype.name).type, classes_))
    if value.cls is dict or issubclass(value.cls, Dict | List):
        own = (List, types.ListType) if issubclass(value.cls, List) else _DICTS
        return constant(any(x in own for x in wanted))
    return constant(False) if all(x in (types.ListType, types.DictType) for x in wanted) else None


@RULES.replaces(getattr)
def _getattr(b: Builder, value: Value, name: Value, /, *default: Value) -> Value | None:
    is_named = isinstance(name, Static) and name.cls is str
    return extensions.attribute(b, value, python_object(name)) if is_named else None


@RULES.replaces(hasattr)
def _hasattr(b: Builder, value: Value, name: Value, /) -> Value | None:
    return constant(True) if _getattr(b, value, name) else None
