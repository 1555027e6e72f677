"""Converts the arguments and results of functions that were decorated with signatures."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

import numpy as np

from tilery import types
from tilery.abi.models.scalars import PYTHON_CLASSES
from tilery.dialect import PYTHON, Dialect
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call
from tilery.frontend.core.rules import rules_of
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import NONE, Scalar, Tuple, Value, alternatives
from tilery.frontend.objects.array import Array
from tilery.types import Declared, Signature

_Casting = Literal["equiv", "safe", "same_kind", "unsafe"]
_NEAREST_FIRST: tuple[_Casting, ...] = ("equiv", "safe", "same_kind", "unsafe")


def apply_signatures(
    b: Builder,
    name: str,
    signatures: Sequence[Signature],
    arguments: dict[str, Value],
    *,
    dialect: Dialect = PYTHON,
) -> tuple[dict[str, Value], Callable[[Value], Value]]:
    """Return the arguments as the nearest signature has them, and a converter of the result."""
    if not signatures:
        return arguments, lambda result: result
    if own := rules_of(dialect).apply_signatures(b, name, signatures, arguments):
        return own
    values = list(arguments.values())
    fitting = (
        s for casting in _NEAREST_FIRST for s in signatures if _all_fit(values, s.params, casting)
    )
    if not (signature := next(fitting, None)):
        given = ", ".join(value.describe() for value in values)
        b.fail(TypeError, f"{name}({given}) matches none of {', '.join(map(str, signatures))}")

    def convert_result(result: Value) -> Value:
        if signature.result is None:
            return result
        if not _fits(result, signature.result, "unsafe"):
            message = f"'{name}' gives a {result.describe()}, but is declared as {signature}"
            b.refuse(message, "Correct the signature, or leave it out.")
        return _convert(b, signature.result, result)

    converted = map(partial(_convert, b), signature.params, values)
    return dict(zip(arguments, converted, strict=True)), convert_result


def _all_fit(values: Sequence[Value], expected: Sequence[Declared], casting: _Casting) -> bool:
    pairs = zip(values, expected, strict=False)
    return len(values) == len(expected) and all(_fits(*pair, casting) for pair in pairs)


def _fits(value: Value, type_: Declared, casting: _Casting) -> bool:
    match alternatives(value), type_:
        case [_, _, *_] as cases, _:
            return all(_fits(case, type_, casting) for case in cases)
        case [Scalar() as number], types.Number(dtype):
            loses_a_part = number.is_complex and dtype.kind != "c"
            return np.can_cast(number.dtype, dtype, casting) and not loses_a_part
        case [Array() as array], types.Array(item, ndim):
            return (array.kind.dtype, array.rank) == (item.dtype, ndim)
        case [Tuple(items)], types.Tuple(expected):
            return _all_fit(items, expected, casting)
    return value == NONE and type_ == types.void


def _convert(b: Builder, type_: Declared, value: Value) -> Value:
    """Return the value as the declared type. A Python number stays one if Python has that type."""

    def plain(one: Value) -> Value:
        match one, type_:
            case Scalar(kind), types.Number(dtype) if kind.dtype != dtype:
                cls = PYTHON_CLASSES.get(dtype) if kind.python else None
                return call(b, cls or dtype.type, one)
            case Tuple(items, cls), types.Tuple(expected):
                return Tuple(tuple(map(partial(_convert, b), expected, items)), cls)
        return one

    return each(b, plain, value)
