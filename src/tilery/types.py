"""Defines the types of signatures, spelt as in Numba: `float64(float64[:, ::1], int32)`."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from typing import Any

import numpy as np


class Declared:
    def __call__(self, *params: Any) -> Any:
        """Return the signature of a function that takes `params` and returns this type."""
        if not all(isinstance(param, Declared) for param in params):
            raise TypeError(f"{self} takes types, to make a signature")
        return Signature(self, params)

    def plain(self) -> Declared:
        """Return the type of this module that a dialect's own stands for, if there is one."""
        return self


@dataclass(frozen=True, repr=False)
class Number(Declared):
    """Declares a scalar.

    It also serves as a dtype, and converts a number that it is called with.
    """

    dtype: np.dtype[Any]

    def __call__(self, *params: Any) -> Any:
        is_cast = len(params) == 1 and not isinstance(params[0], Declared)
        return self.dtype.type(*params) if is_cast else super().__call__(*params)

    def __getitem__(self, axes: slice | tuple[slice, ...]) -> Array:
        slices = axes if isinstance(axes, tuple) else (axes,)
        if not all(axis in (slice(None), slice(None, None, 1)) for axis in slices):
            raise TypeError(f"an array type has ':' or '::1' for each axis, as in {self}[:, ::1]")
        return Array(self, len(slices))

    def __repr__(self) -> str:
        return self.dtype.name


@dataclass(frozen=True, repr=False)
class Array(Declared):
    """Declares an array. Any layout is accepted, and code is compiled for the one that comes."""

    item: Number
    ndim: int
    layout: str = "A"
    readonly: bool = False

    def __repr__(self) -> str:
        return f"{self.item}[{', '.join(':' * self.ndim) or '()'}]"


@dataclass(frozen=True, repr=False)
class Tuple(Declared):
    items: tuple[Declared, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "items", tuple(self.items))

    def __repr__(self) -> str:
        return f"Tuple({self.items})"


def UniTuple(item: Declared, count: int) -> Tuple:
    return Tuple((item,) * count)


@dataclass(frozen=True, repr=False)
class Void(Declared):
    def __repr__(self) -> str:
        return "void"


@dataclass(frozen=True, repr=False)
class Signature:
    result: Declared | None  # None leaves the result unconverted.
    params: tuple[Declared, ...]

    def __repr__(self) -> str:
        return f"{self.result or ''}({', '.join(map(repr, self.params))})"


@dataclass(frozen=True)
class CoreDimensions:
    """Names the core dimensions of each operand of a ufunc: the last axes, which it takes whole."""

    inputs: tuple[tuple[str, ...], ...]
    outputs: tuple[tuple[str, ...], ...]
    is_elementwise: bool = False  # The function takes numbers, and returns its output.
    is_trusted: bool = False  # The user answers for any races among the calls of the function.

    @property
    def cores(self) -> tuple[tuple[str, ...], ...]:
        return self.inputs + self.outputs

    def __str__(self) -> str:
        sides = filter(None, (self.inputs, self.outputs))
        return "->".join(",".join(f"({','.join(core)})" for core in side) for side in sides)


void = none = Void()
boolean = bool_ = b1 = Number(np.dtype(np.bool))
int8 = i1 = char = Number(np.dtype(np.int8))
int16 = i2 = short = Number(np.dtype(np.int16))
int32 = i4 = intc = Number(np.dtype(np.int32))
int64 = i8 = intp = int_ = long_ = longlong = ssize_t = Number(np.dtype(np.int64))
uint8 = u1 = byte = uchar = Number(np.dtype(np.uint8))
uint16 = u2 = ushort = Number(np.dtype(np.uint16))
uint32 = u4 = uintc = Number(np.dtype(np.uint32))
uint64 = u8 = uintp = uint = ulong = ulonglong = size_t = Number(np.dtype(np.uint64))
float32 = f4 = Number(np.dtype(np.float32))
float64 = f8 = double = Number(np.dtype(np.float64))
complex64 = c8 = Number(np.dtype(np.complex64))
complex128 = c16 = Number(np.dtype(np.complex128))

NAMED = {name: value for name, value in vars().items() if isinstance(value, Declared)}
_SCOPE = {**NAMED, "Array": Array, "Tuple": Tuple, "UniTuple": UniTuple}
_LONGEST_TEXT = 10_000


def signatures_of(given: object) -> tuple[Signature, ...]:
    """Parse a signature, its text, a tuple of parameter types, or a list of those."""
    return tuple(map(_signature, given if isinstance(given, list) else [given]))


def _signature(given: object) -> Signature:
    value = read(given, _SCOPE) if isinstance(given, str) else given
    if isinstance(value, tuple) and all(isinstance(param, Declared) for param in value):
        value = Signature(None, value)
    if not isinstance(value, Signature):
        raise TypeError(
            f"expected a function written in Python, or a signature such as "
            f"'float64(float64[:], int64)', not {given!r}"
        )
    result = None if value.result is None else value.result.plain()
    return Signature(result, tuple(param.plain() for param in value.params))


def read(text: str, scope: Mapping[str, object]) -> object:
    """Return the signature or the tuple of types that a text spells. Raise TypeError."""
    try:
        value = _evaluate(scope, ast.parse(text[:_LONGEST_TEXT].strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, KeyError, RecursionError) as error:
        problem = error.msg if isinstance(error, SyntaxError) else error
        raise TypeError(f"cannot read the signature {text[:200]!r}: {problem}") from None
    return (value,) if isinstance(value, Declared) else value


def _evaluate(scope: Mapping[str, object], node: ast.expr | None) -> Any:
    """Return the type that a syntax tree spells. The text is never run."""
    evaluate = partial(_evaluate, scope)
    match node:
        case None:
            return None
        case ast.Constant(int() | str() as value) if not isinstance(value, int) or value < 1000:
            return value
        case ast.Name(name) | ast.Attribute(ast.Name(), name):
            if name not in scope:
                nearest = "".join(
                    f" (did you mean {n}?)" for n in get_close_matches(name, scope, 1)
                )
                raise ValueError(f"there is no type {name}{nearest}")
            return scope[name]
        case ast.Tuple(items) | ast.List(items):
            return tuple(map(evaluate, items))
        case ast.Slice(start, stop, step):
            return slice(evaluate(start), evaluate(stop), evaluate(step))
        case ast.Subscript(item, axes):
            return evaluate(item)[evaluate(axes)]
        case ast.Call(function, args, keywords):
            named = {str(keyword.arg): evaluate(keyword.value) for keyword in keywords}
            return evaluate(function)(*map(evaluate, args), **named)
    raise ValueError(f"{ast.unparse(node)} is not a type")
