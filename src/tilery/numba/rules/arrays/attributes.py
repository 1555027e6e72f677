"""What a number or a dtype has in Numba, whether Python would make it its own or NumPy's."""

from __future__ import annotations

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.values import Method, Scalar, Static, Value
from tilery.frontend.objects.attributes import get_attribute
from tilery.numba.rules.arrays.operands import strong


def _itself(x: Value) -> Value:
    return x


def attribute(b: Builder, value: Value, name: str) -> Value | None:
    if isinstance(value, Scalar) and name == "item":
        return Method(_itself, value)
    if isinstance(value, Scalar) and name == "view":
        return get_attribute(b, strong(value), name, is_library=True)
    if name == "kind" and isinstance(value, Static) and isinstance(value.value, np.dtype):
        return Static("i") if value.value.kind == "u" else None
    return None
