"""Dtypes, and the functions of them. All are worked out at compile time."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from tilery.abi.models.scalars import NUMPY_SCALARS
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import query
from tilery.frontend.core.registry import implements
from tilery.frontend.core.texts import Text
from tilery.frontend.core.values import Scalar, Static, Value, alternatives, python_object

DType = np.dtype[Any]


def supported(b: Builder, dtype: DType) -> DType:
    if dtype.type not in NUMPY_SCALARS:
        b.refuse(
            f"values of dtype {dtype} cannot be compiled",
            "What compiles is bools, integers, floats of up to 64 bits, and complex pairs of them.",
        )
    return np.dtype(dtype.str)


def working_dtype(dtype: DType) -> DType:
    """Return the dtype in which NumPy's loops compute, and keep a total."""
    return np.dtype(np.float32) if dtype.type is np.float16 else dtype


def _require_constant(b: Builder, value: Value) -> None:
    if any(isinstance(case, Text) for case in alternatives(value)):
        b.refuse("a dtype's name must be known at compile time", "Pass it as an argument.")


def dtype_of(b: Builder, value: Value) -> DType:
    """Return what a `dtype=` argument means. None means float64."""
    _require_constant(b, value)
    try:
        found = query(b, np.dtype, value.value if isinstance(value, Static) else value.cls())
        return supported(b, python_object(found))
    except TypeError:
        b.fail(TypeError, f"cannot interpret this {value.describe()} as a data type")


def _stand_in(b: Builder, value: Value) -> object:
    """Return an object that NumPy's type functions treat as they would the value."""
    _require_constant(b, value)
    if isinstance(value, Static):
        return value.value
    if isinstance(value, Scalar):
        return value.cls()
    dtype = getattr(value, "dtype", None)
    return dtype or b.fail(TypeError, f"cannot interpret a {value.describe()} as a data type")


def _evaluate(function: Any, b: Builder, *args: Value) -> Value:
    try:
        return query(b, function, *(_stand_in(b, arg) for arg in args))
    except (TypeError, ValueError) as error:
        b.fail(type(error), str(error))


for _function in (np.dtype, np.finfo, np.iinfo, np.result_type, np.promote_types, np.issubdtype):
    implements(_function)(partial(_evaluate, _function))
