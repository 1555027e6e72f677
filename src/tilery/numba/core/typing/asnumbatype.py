"""Gives the Numba type that one of Python's annotations stands for."""

from __future__ import annotations

import typing
from types import NoneType, UnionType
from typing import Any

from tilery.numba.core import types
from tilery.numba.core.errors import TypingError


class _Annotations:
    def __init__(self) -> None:
        self._known: dict[object, types.Type] = {
            bool: types.boolean,
            int: types.int64,
            float: types.float64,
            complex: types.complex128,
            str: types.unicode_type,
            NoneType: types.none,
        }

    def register(self, py_type: object, numba_type: types.Type) -> None:
        self._known[py_type] = numba_type

    def __call__(self, py_type: Any) -> types.Type:
        """Return the type. Raise TypingError if there is none."""
        if isinstance(py_type, types.Type):
            return py_type
        if py_type in self._known:
            return self._known[py_type]
        if isinstance(own := getattr(py_type, "class_type", None), types.ClassType):
            return own.instance_type
        origin, parts = typing.get_origin(py_type), list(map(self, typing.get_args(py_type)))
        if origin in (typing.Union, UnionType) and len(parts) == 2 and types.none in parts:
            return types.Optional(parts[parts[0] == types.none])
        if origin is tuple:
            return types.Tuple(parts)
        if origin is list and len(parts) == 1:
            return types.ListType(*parts)
        if origin is dict and len(parts) == 2:
            return types.DictType(*parts)
        if origin is set and len(parts) == 1:
            return types.Set(parts[0])
        raise TypingError(f"Cannot infer Numba type of Python type {py_type}")


as_numba_type = _Annotations()
