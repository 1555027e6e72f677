"""Converts between NumPy's dtypes and Numba's types."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.numba.core import types
from tilery.numba.core.errors import NumbaNotImplementedError, TypingError

numpy_version = tuple(map(int, np.__version__.split(".")[:2]))

NUMBER_CLASSES = (types.Number, types.Boolean)  # Numba does not count a bool as a `Number`.
_NUMBERS = (types.boolean, *types.number_domain)
FROM_DTYPE: dict[np.dtype[Any], types.Type] = {np.dtype(t.name): t for t in _NUMBERS}
FROM_DTYPE[np.dtype(object)] = types.pyobject


def from_dtype(dtype: Any) -> types.Type:
    """Return the type of a dtype's elements. Raise NumbaNotImplementedError if there is none."""
    if isinstance(dtype, type) and issubclass(dtype, np.generic):
        dtype = np.dtype(dtype)
    if not isinstance(dtype, np.dtype):
        raise NumbaNotImplementedError(f"{dtype!r} is not a dtype")
    if dtype.fields is not None:
        return from_struct_dtype(dtype)
    if dtype.subdtype:
        return types.NestedArray(from_dtype(dtype.base), dtype.shape)
    if dtype in FROM_DTYPE:
        return FROM_DTYPE[dtype]
    if dtype.kind == "S":
        return types.CharSeq(dtype.itemsize)
    if dtype.kind == "U" and dtype.isnative:
        return types.UnicodeCharSeq(dtype.itemsize // 4)
    if dtype.kind in "mM" and dtype.isnative and np.datetime_data(dtype)[1] == 1:
        unit = np.datetime_data(dtype)[0].replace("generic", "")
        return types.NPDatetime(unit) if dtype.kind == "M" else types.NPTimedelta(unit)
    raise NumbaNotImplementedError(f"Unsupported dtype: {dtype}")


def from_struct_dtype(dtype: Any) -> types.Record:
    if dtype.hasobject:
        raise NumbaNotImplementedError("a structured dtype cannot contain objects")
    fields = [
        (name, {"type": from_dtype(dtype[name]), "offset": dtype.fields[name][1]})
        for name in dtype.names
    ]
    return types.Record(fields, dtype.itemsize, dtype.isalignedstruct)


def as_dtype(nbtype: Any) -> np.dtype[Any]:
    """Return the dtype of a type. Raise NumbaNotImplementedError if there is none."""
    match type_ := types.unliteral(nbtype):
        case types.Number() | types.Boolean():
            return np.dtype(type_.name)
        case types.NPDatetime() | types.NPTimedelta():
            return np.dtype(type_.name.removesuffix("[]"))
        case types.CharSeq():
            return np.dtype(f"S{type_.count}")
        case types.UnicodeCharSeq():
            return np.dtype(f"U{type_.count}")
        case types.Record():
            return as_struct_dtype(type_)
        case types.NestedArray():
            return np.dtype((as_dtype(type_.dtype), type_.shape))
        case types.EnumMember() | types.DTypeSpec():
            return as_dtype(type_.dtype)
        case types.PyObject():
            return np.dtype(object)
    raise NumbaNotImplementedError(f"{nbtype} cannot be represented as a NumPy dtype")


def as_struct_dtype(rec: types.Record) -> np.dtype[Any]:
    layout: Any = {
        "names": list(rec.fields),
        "formats": [as_dtype(field.type) for field in rec.fields.values()],
        "offsets": [field.offset for field in rec.fields.values()],
        "itemsize": rec.size,
    }
    dtype: np.dtype[Any] = np.dtype(layout, align=rec.aligned)
    return dtype


def map_layout(val: np.ndarray[Any, Any]) -> str:
    return "C" if val.flags.c_contiguous else "F" if val.flags.f_contiguous else "A"


def is_nonelike(ty: object) -> bool:
    """Return whether an overload's argument is None, or was left out."""
    return ty is None or isinstance(ty, types.NoneType | types.Omitted)


def check_is_integer(v: object, name: str) -> None:
    if not isinstance(v, int | types.Integer):
        raise TypingError(f"{name} must be an integer")


def type_can_asarray(arr: object) -> bool:
    """Return whether `np.asarray` takes a value of this type."""
    numbers = types.Number | types.Boolean | types.StringLiteral
    return isinstance(arr, types.Array | types.Sequence | types.Tuple | types.ListType | numbers)
