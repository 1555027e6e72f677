"""Describes values in terms that mean the same in another process."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from enum import Enum
from functools import cache
from random import Random
from types import (
    BuiltinMethodType,
    CodeType,
    EllipsisType,
    FunctionType,
    MethodType,
    ModuleType,
    NoneType,
)
from typing import Any

import numpy as np
from llvmlite import binding

from tilery.abi.decorated import Decorated
from tilery.abi.function_caches import CACHED, function_of
from tilery.abi.inner_loops import describe_ufunc, is_numpys
from tilery.abi.introspection import is_fixed, is_logger
from tilery.abi.models.constants import ConstantSig, index_trick_name
from tilery.abi.models.scalars import fits_64_bits
from tilery.abi.scipy_members import public_name, scipy_version
from tilery.abi.signature import Sig, sig_of
from tilery.types import Declared

Description = tuple[Any, ...]

_SPELT_OUT = (NoneType, EllipsisType, type(NotImplemented), bool, float, complex, str, bytes)
_MIXED_IN: tuple[Any, ...] = (int, float, complex, str, bytes)
_CODE_FIELDS = (
    *("argcount", "posonlyargcount", "kwonlyargcount", "flags", "code", "consts", "exceptiontable"),
    *("names", "varnames", "freevars", "cellvars", "filename", "name", "firstlineno", "linetable"),
)


class Uncacheable(Exception):
    """Another process could not tell whether it has the same value."""


@cache
def toolchain() -> Description:
    """Describe the compiler.

    Tilery is known by its files, so an edited checkout is another version.
    """
    root = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    versions = (sys.version, sys.abiflags, np.__version__, binding.llvm_version_info)
    # Two builds of one NumPy may round differently.
    build = os.stat(sys.modules["numpy._core._multiarray_umath"].__file__ or root).st_size
    return (*versions, build, binding.get_process_triple(), sorted(_sources(root)))


def _sources(folder: str) -> Iterator[Description]:
    for entry in os.scandir(folder):
        if entry.name.endswith(".py"):
            yield entry.path, entry.stat().st_size, entry.stat().st_mtime_ns
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _sources(entry.path)


class ObjectTable:
    """Numbers the objects that it meets.

    Two processes that get equal descriptions have corresponding objects under each number, and
    agree on which of them are one and the same.
    """

    def __init__(self) -> None:
        self.objects: list[Any] = []
        self.numbers: dict[int, int] = {}

    def copy(self) -> ObjectTable:
        other = ObjectTable()
        other.objects, other.numbers = self.objects.copy(), self.numbers.copy()
        return other

    def sig(self, sig: Sig) -> Description:
        own = type(sig).__name__, sig == sig.generalised(), sig.key(self.constant)
        return own, *map(self.sig, sig.parts)

    def value(self, value: object, like: Description) -> Description:
        """Describe a value as far as the code that was compiled for `like` is specialised on it.

        Raise UnsupportedTypeError or Uncacheable if no code could take the value.
        """
        (kind, is_general, _), *parts = like
        if kind == ConstantSig.__name__:  # An int may have been compiled in.
            return self.sig(ConstantSig(value))
        sig = sig_of(value).generalised() if is_general else sig_of(value)
        items = sig.parts_of(value)
        if len(items) != len(parts) or not (items or fits_64_bits(value)):
            raise Uncacheable
        return (type(sig).__name__, is_general, sig.key(self.constant)), *map(
            self.value, items, parts
        )

    def constant(self, value: object) -> object:
        if type(value) is int:
            return "int", hex(value)
        if type(value) in _SPELT_OUT or isinstance(value, np.dtype):
            return type(value).__name__, repr(value)
        if isinstance(value, np.number | np.bool):
            return value.dtype.str, value.tobytes()
        if type(value) is tuple:
            return "tuple", *map(self.constant, value)
        if isinstance(value, slice):  # From Python 3.14, code has these among its constants.
            return "slice", *map(self.constant, (value.start, value.stop, value.step))
        if type(value) is frozenset:
            return "frozenset", *sorted(map(repr, map(ObjectTable().constant, value)))
        if id(value) in self.numbers:
            return self.numbers[id(value)]
        self.numbers[id(value)] = len(self.objects)
        self.objects.append(value)
        return self._object(value)

    def _object(self, value: Any) -> Description:
        """Describe an object.

        A function's globals, cells and defaults are captures of their own.
        """
        match value:
            case _ if name := public_name(value):
                return "scipy", *name, value.__module__, scipy_version()
            case Declared():  # It has a number, since it may hold a class of the user's.
                return type(value).__name__, repr(value)
            case CodeType():
                fields = tuple(getattr(value, f"co_{field}") for field in _CODE_FIELDS)
                return "code", ObjectTable().constant(fields)
            case FunctionType():
                return (
                    "function",
                    _name(value),
                    _is_importable(value),
                    self.constant(value.__code__),
                )
            case Decorated():
                kind = "kernel", repr(value.layout), repr(value.options)
                return *kind, self.constant(value.py_func)
            case ModuleType():
                return "module", value.__name__
            case Enum():
                # Its attributes are captures too, but the int or string that it is cannot be one.
                own = [cls.__repr__(value) for cls in _MIXED_IN if isinstance(value, cls)]
                return "member", self.constant(type(value)), value._name_, own
            case type():
                return self._class(value)
            case np.ufunc() if not is_numpys(value):  # Loading the code looks up its loops.
                return "ufunc", describe_ufunc(value)
            case _ if is_fixed(type(value).__module__) and hasattr(value, "cache_identity"):
                return type(value).__name__, self.constant(value.cache_identity())
            case _ if is_logger(value):
                return "logger", value.name
            case _ if type(value) is CACHED:
                return "cached", self.constant(function_of(value))
            case _ if trick := index_trick_name(value):
                return "named", trick
            case _ if _is_importable(value) and not _holds_state(value):
                return "named", _name(value)
        raise Uncacheable

    def _class(self, cls: type) -> Description:
        if str(cls.__module__).partition(".")[0] in ("builtins", "numpy"):
            return "named", _name(cls)
        fields = self.constant(getattr(cls, "_fields", ()))
        return "class", _name(cls), sorted(vars(cls)), fields, *map(self.constant, cls.__bases__)


def _name(value: object) -> tuple[str, str]:
    """Return an object's module and name. Some of NumPy's callables do not know their module."""
    module = "random" if _draws(value) else getattr(value, "__module__", None) or "numpy"
    return str(module), str(getattr(value, "__name__", ""))


def _is_importable(value: object) -> bool:
    module, name = _name(value)
    return getattr(sys.modules.get(module), name, None) is value


def _holds_state(value: object) -> bool:
    is_of_numpy = str(type(value).__module__).partition(".")[0] == "numpy"
    return not (is_of_numpy or _draws(value) or isinstance(value, BuiltinMethodType))


def _draws(value: object) -> bool:
    """Return whether it is a function of `random`: a method, whose state is read at each call."""
    return isinstance(value, MethodType | BuiltinMethodType) and type(value.__self__) is Random
