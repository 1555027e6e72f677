"""What compiled code makes of a Python value, and where it finds those that are not arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from enum import property as enum_property
from functools import update_wrapper
from itertools import pairwise
from types import DynamicClassAttribute, EllipsisType, FunctionType, ModuleType, NoneType
from typing import Any, NamedTuple, cast

import numpy as np

from tilery.abi.signature import (
    MAX_EXTENT,
    ArraySig,
    ConstantSig,
    Question,
    Reference,
    ScalarSig,
    Sig,
    TupleSig,
)
from tilery.ir.types import INT64
from tilery.options import Options
from tilery.types import Layout

# Other subclasses, such as masked arrays and matrices, give the operators their own meaning.
ARRAY_CLASSES = (np.ndarray, np.memmap)
PYTHON_SCALARS: dict[type, np.dtype[Any]] = {
    cls: np.dtype(code) for cls, code in ((bool, "?"), (int, "i8"), (float, "f8"), (complex, "c16"))
}
NUMPY_SCALARS: dict[type, np.dtype[Any]] = {
    np.dtype(code).type: np.dtype(np.dtype(code).str) for code in "?bBhHiIlLqQfdFD"
}
WRITEABLE = 0x400  # NPY_ARRAY_WRITEABLE; `flags.writeable` can warn

_CONSTANTS = (NoneType, EllipsisType, str, Enum, ModuleType, np.dtype)
# Nobody rebinds what these hold, so `np.pi` is a constant where `settings.DT` is not.
_FIXED_PACKAGES = {"builtins", "cmath", "math", "numpy", "operator", "sys", "tilery"}
_PROPERTIES = (property, enum_property, DynamicClassAttribute)
_AS_ARRAY = "If it is meant as a plain array, convert it with np.asarray(...) first."
_CONVERT = "Convert it with np.array(...) or tuple(...) first."


class Decorated:
    """A kernel, as far as the compiler needs to know it."""

    layout: Layout | None = None  # of a ufunc: a call applies `py_func` to each element or block

    def __init__(self, function: FunctionType, options: Options) -> None:
        update_wrapper(cast(Any, self), function)
        self.py_func = function
        self.options = options

    # `inspect` needs these to tell, for one, that it is a coroutine function.
    __code__ = property(lambda self: self.py_func.__code__)
    __defaults__ = property(lambda self: self.py_func.__defaults__)
    __kwdefaults__ = property(lambda self: self.py_func.__kwdefaults__)


class OnDevice:
    """An array on a GPU, as far as the compiler needs to know it."""

    _shadow: np.ndarray[Any, Any]  # stands for it in compiled code


def without_device(value: Any) -> Any:
    if isinstance(value, tuple) and any(isinstance(item, OnDevice | tuple) for item in value):
        return tuple.__new__(type(value), map(without_device, value))
    return value._shadow if isinstance(value, OnDevice) else value


class PackedList(NamedTuple):
    """What compiled code gets for a list of numbers of one type."""

    cls: type
    items: np.ndarray[Any, Any]


def packed(items: list[Any]) -> PackedList:
    """Or UnsupportedTypeError."""
    cls, *others = set(map(type, items)) or {float}
    dtype = PYTHON_SCALARS.get(cls, NUMPY_SCALARS.get(cls))
    if others or dtype is None:
        raise UnsupportedTypeError("a list whose items are not numbers of one type", _CONVERT)
    try:
        return PackedList(cls, np.fromiter(items, dtype, len(items)))
    except OverflowError:
        raise UnsupportedTypeError("a list with an int beyond 64 bits", _CONVERT) from None


class UnsupportedTypeError(TypeError):
    """No `Sig` describes a value. Whoever knows its name and line makes this a CompileError."""

    def __init__(self, description: str, hint: str) -> None:
        super().__init__(description, hint)
        self.description = description  # completes "'x' is ..."
        self.hint = hint


def sig_of(value: object) -> Sig:
    """How code is specialised on a value; or UnsupportedTypeError. Callables are constants."""
    cls = type(value)
    if cls in PYTHON_SCALARS:
        return ScalarSig(PYTHON_SCALARS[cls], python=True)
    if cls in NUMPY_SCALARS:
        return ScalarSig(NUMPY_SCALARS[cls])
    if isinstance(value, np.ndarray):
        return _array_sig(value)
    if isinstance(value, tuple) and (cls is tuple or hasattr(cls, "_fields")):
        return TupleSig(tuple(map(sig_of, value)), cls)
    if isinstance(value, _CONSTANTS) or callable(value):
        return ConstantSig(value)
    hint = "Use numbers, NumPy arrays, tuples of those, strings, functions or None."
    if isinstance(value, list | range):
        hint = _CONVERT
    if hasattr(cls, "__array__"):
        hint = _AS_ARRAY
    if isinstance(value, bytes | bytearray):
        hint = "View it as an array first, with np.frombuffer(..., np.uint8)."
    if isinstance(value, OnDevice):
        hint = 'Pass it to a kernel with target="vulkan", or copy it back with np.asarray(...).'
    raise UnsupportedTypeError(f"of type {cls.__name__}", hint)


def fits_64_bits(value: object) -> bool:
    """False for a Python int that no slot can hold, and for a tuple that has one."""
    if isinstance(value, tuple):
        return all(map(fits_64_bits, value))
    return type(value) is not int or INT64.limits[0] <= value <= INT64.limits[1]


def _array_sig(array: np.ndarray[Any, Any]) -> ArraySig:
    if type(array) not in ARRAY_CLASSES:
        raise UnsupportedTypeError(
            f"of type {type(array).__name__}, which has rules of its own",
            _AS_ARRAY,
        )
    if array.dtype.type not in NUMPY_SCALARS:
        raise UnsupportedTypeError(
            f"an array of {array.dtype}",
            "Convert it to a bool, integer, float32, float64 or complex dtype with astype(...).",
        )
    if max((array.size, *array.shape)) > MAX_EXTENT:
        raise UnsupportedTypeError(
            f"an array of shape {array.shape}", f"The limit is {MAX_EXTENT:,} elements."
        )
    order = _axis_order(array)
    unit_stride = (
        array.flags.c_contiguous
        or array.shape[order[-1]] == 1
        or array.strides[order[-1]] == array.itemsize
    )
    short = tuple(i for i, n in enumerate(array.shape) if n == 1) if array.ndim > 1 else None
    writeable = array.flags.num & WRITEABLE > 0
    return ArraySig(np.dtype(array.dtype.str), order, unit_stride, writeable, short)


def _axis_order(array: np.ndarray[Any, Any]) -> tuple[int, ...]:
    """Axes that never move in memory fit anywhere, as they do for NumPy's ufuncs."""
    axes = range(array.ndim)
    steps = [abs(array.strides[axis]) * (array.shape[axis] > 1) for axis in axes]

    def fits(order: Sequence[int]) -> bool:
        return all(a >= b for a, b in pairwise(steps[axis] for axis in order if steps[axis]))

    if array.flags.c_contiguous or fits(axes):
        return tuple(axes)
    if fits(axes[::-1]):
        return tuple(axes[::-1])
    return tuple(sorted(axes, key=lambda axis: (steps[axis] != 0, -steps[axis])))


def is_fixed(module: object) -> bool:
    name = module.__name__ if isinstance(module, ModuleType) else module
    return isinstance(name, str) and name.partition(".")[0] in _FIXED_PACKAGES


def changeable_parts(value: object) -> Iterator[object]:
    """The objects in a constant whose behaviour may differ in a later call, or another process."""
    if type(value) is tuple or (isinstance(value, tuple) and hasattr(value, "_fields")):
        for part in (type(value), *value):
            yield from changeable_parts(part)
        return
    definition = value if isinstance(value, type | FunctionType) else type(value)
    if not is_fixed(definition.__module__) or isinstance(value, list | dict | set | Decorated):
        yield value


def _member(cls: type, name: str) -> Any:
    for base in cls.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return None


def method_of(cls: type, name: str) -> FunctionType | None:
    member = _member(cls, name)
    return member if isinstance(member, FunctionType) else None


def getter_of(cls: type, name: str) -> FunctionType | None:
    """The function behind a property, unless it is one that only reads what is stored."""
    member = _member(cls, name)
    if type(member) not in _PROPERTIES or not isinstance(getter := member.fget, FunctionType):
        return None
    return None if getter.__module__ == "enum" or is_fixed(getter.__module__) else getter


def defaults_of(named_tuple: type) -> object:
    return named_tuple.__new__.__defaults__


def failure_of(function: Callable[..., object], *arguments: object) -> str | None:
    try:
        function(*arguments)
    except Exception as error:
        return repr(error)
    return None


def passes_property(reference: Reference) -> bool:
    value = _root(reference)
    for attribute in reference.attributes:
        if getter_of(type(value), attribute):
            return True
        value = getattr(value, attribute)
    return False


def resolve(reference: Reference) -> object:
    """The current value; or NameError or AttributeError, as Python would raise."""
    value = _root(reference)
    for attribute in reference.attributes:
        value = getattr(value, attribute)
    return value


def _root(reference: Reference) -> object:
    function, name = reference.source, reference.name
    if isinstance(function, Question):
        try:
            with np.errstate(all="ignore"):
                return function.function(*function.arguments)
        except Exception as error:
            raise AttributeError(f"'{name}' raises {error!r}") from error
    code = function.__code__
    try:
        match reference.kind:
            case "code":
                return code
            case "global":
                scope = function.__globals__
                return (scope if name in scope else cast(Any, function).__builtins__)[name]
            case "cell":
                return (function.__closure__ or ())[code.co_freevars.index(name)].cell_contents
            case _:
                positional = reversed(code.co_varnames[: code.co_argcount])
                defaults = zip(positional, reversed(function.__defaults__ or ()), strict=False)
                return dict(defaults, **function.__kwdefaults__ or {})[name]
    except (LookupError, ValueError):
        raise NameError(f"name {name!r} is not defined", name=name) from None
