"""Makes a value of one of Numba's types, so that code can be compiled before any call."""

from __future__ import annotations

from functools import singledispatch
from typing import Any

import numpy as np

from tilery.abi.models.scalars import PYTHON_CLASSES
from tilery.numba.core import types
from tilery.numba.np.numpy_support import as_dtype


class NoSpecimen(Exception):
    """A type does not say enough of its values for code to be compiled before a call."""


@singledispatch
def specimen(type_: types.Type) -> Any:
    """Return a usual value of a type, for which to compile. Raise NoSpecimen."""
    match type_:
        case types.Literal():
            return type_.literal_value
        case types.Omitted():
            return type_.value
        case types.NoneType():
            return None
        case types.Optional():
            return specimen(type_.type)
        case types.Dispatcher():
            return type_.dispatcher
        case types.Number() | types.Boolean():
            return PYTHON_CLASSES.get(dtype := as_dtype(type_), dtype.type)()
        case types.NPDatetime() | types.NPTimedelta() | types.Record():
            return np.zeros(1, as_dtype(type_))[0]
        case types.NumberClass():
            return as_dtype(type_).type
        case types.DType():
            return as_dtype(type_)
        case types.Array():
            order: Any = "F" if type_.layout == "F" else "C"
            array = np.zeros((2,) * type_.ndim, as_dtype(type_.dtype), order)
            array.flags.writeable = type_.mutable
            return array
        case types.BaseTuple():
            return tuple.__new__(type_.instance_class, map(specimen, type_))
        case types.UnicodeType():
            return "text"
        case types.List():
            return [specimen(type_.dtype)]
    raise NoSpecimen
