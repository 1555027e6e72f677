"""Gives the type of a Python object. Other classes register with `typeof_impl`."""

from __future__ import annotations

import enum
from functools import singledispatch
from types import BuiltinFunctionType, EllipsisType, ModuleType, NoneType
from typing import Any, NamedTuple

import numpy as np

from tilery.abi.decorated import Decorated
from tilery.numba.core import types
from tilery.numba.core.errors import NumbaNotImplementedError
from tilery.numba.np.numpy_support import NUMBER_CLASSES, from_dtype, map_layout
from tilery.runtime.draws import StandIn

_OF_CLASSES: dict[type, types.Type] = {
    bool: types.boolean,
    float: types.float64,
    complex: types.complex128,
    str: types.unicode_type,
    bytes: types.Bytes(types.uint8, 1, "C", readonly=True),
    bytearray: types.ByteArray(types.uint8, 1, "C"),
    NoneType: types.none,
    EllipsisType: types.ellipsis,
}


class Purpose(enum.Enum):
    argument = 1
    constant = 2


class _Context(NamedTuple):
    purpose: Purpose


def typeof(val: object, purpose: Purpose = Purpose.argument) -> types.Type:
    """Return an object's type. Raise ValueError if it has none."""
    try:
        found = typeof_impl(val, _Context(purpose))
    except NumbaNotImplementedError as error:
        raise ValueError(error.message) from None
    if found is None:
        raise ValueError(f"Cannot determine Numba type of {type(val)}")
    return found


@singledispatch
def typeof_impl(val: Any, c: Any) -> types.Type | None:
    if isinstance(own := getattr(val, "_numba_type_", None), types.Type):
        return own
    if isinstance(val, Decorated):
        return types.Dispatcher(val)
    # To name NumPy's classes for these would import `numpy.random`.
    if type(val).__module__.startswith("numpy.random."):
        return types.npy_rng if isinstance(val, np.random.Generator) else None
    return next((_OF_CLASSES[cls] for cls in type(val).__mro__ if cls in _OF_CLASSES), None)


@typeof_impl.register(int)
def _of_int(val: int, c: Any) -> types.Type:
    if isinstance(val, bool):
        return types.boolean
    if isinstance(val, enum.Enum):
        return _of_member(val, c)
    if not -(1 << 63) <= val < 1 << 64:
        raise ValueError(f"Int value is too large: {val}")
    return types.int64 if val < 1 << 63 else types.uint64


@typeof_impl.register(np.generic)
def _of_numpy_scalar(val: np.generic, c: Any) -> types.Type:
    return types.unicode_type if isinstance(val, str) else from_dtype(val.dtype)


@typeof_impl.register(np.ndarray)
def _of_array(val: np.ndarray[Any, Any], c: Any) -> types.Type:
    if type(val).__name__ == "MaskedArray":
        raise ValueError("Unsupported array type: numpy.ma.MaskedArray.")
    readonly = not val.flags.writeable
    return types.Array(from_dtype(val.dtype), val.ndim, map_layout(val), readonly)


@typeof_impl.register(np.dtype)
def _of_dtype(val: np.dtype[Any], c: Any) -> types.Type:
    return types.DType(from_dtype(val))


@typeof_impl.register(tuple)
def _of_tuple(val: tuple[object, ...], c: Any) -> types.Type:
    return types.BaseTuple.from_types((typeof(item, c.purpose) for item in val), type(val))


@typeof_impl.register(StandIn)
def _of_stand_in(val: StandIn, c: Any) -> types.Type:
    return types.npy_rng


@typeof_impl.register(list)
@typeof_impl.register(set)
def _of_list_or_set(val: list[object] | set[object], c: Any) -> types.Type:
    if isinstance(own := getattr(val, "_numba_type_", None), types.Type):
        return own
    if not val:
        raise ValueError(f"Cannot type empty {type(val).__name__}")
    kind = types.List if isinstance(val, list) else types.Set
    return kind(typeof(next(iter(val)), c.purpose), reflected=True)


@typeof_impl.register(slice)
def _of_slice(val: slice, c: Any) -> types.Type:
    return types.slice2_type if val.step in (None, 1) else types.slice3_type


@typeof_impl.register(enum.Enum)
def _of_member(val: enum.Enum, c: Any) -> types.Type:
    kind = types.IntEnumMember if isinstance(val, int) else types.EnumMember
    return kind(type(val), typeof(val.value))


@typeof_impl.register(ModuleType)
def _of_module(val: ModuleType, c: Any) -> types.Type:
    return types.Module(val)


@typeof_impl.register(BuiltinFunctionType)
@typeof_impl.register(np.ufunc)
def _of_function(val: object, c: Any) -> types.Type:
    return types.Function(val)


@typeof_impl.register(types.Type)
def _of_type(val: types.Type, c: Any) -> types.Type:
    is_number = isinstance(val, NUMBER_CLASSES)
    return types.NumberClass(val) if is_number else types.TypeRef(val)


@typeof_impl.register(type)
def _of_class(val: type, c: Any) -> types.Type | None:
    if isinstance(own := getattr(val, "_numba_type_", None), types.Type):
        return own
    if issubclass(val, np.generic):
        return types.NumberClass(from_dtype(val))
    if issubclass(val, tuple) and hasattr(val, "_fields"):
        return types.NamedTupleClass(val)
    if issubclass(val, enum.Enum) and len(val):
        kind = types.IntEnumClass if issubclass(val, int) else types.EnumClass
        return kind(val, typeof(next(iter(val)).value))
    if issubclass(val, types.Type):
        return types.TypeRef(val)
    return types.Function(val) if val.__module__ == "builtins" else None
