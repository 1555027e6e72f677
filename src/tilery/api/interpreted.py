"""Runs a decorated function in the interpreter, with the conversions that its signatures ask for.

`frontend/interpreter/signatures.py` makes the same conversions in compiled code.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from inspect import signature as parameters_of
from typing import Any, Literal

import numpy as np

from tilery import types
from tilery.abi.models.scalars import PYTHON_CLASSES, PYTHON_SCALARS
from tilery.options import Options
from tilery.targets.gpu import gpu_of
from tilery.types import Declared, Signature

Casting = Literal["equiv", "safe", "same_kind", "unsafe"]
_NEAREST_FIRST: tuple[Casting, ...] = ("equiv", "safe", "same_kind", "unsafe")


def interpreted(function: Callable[..., Any], options: Options) -> Callable[..., Any]:
    """Return what stands in for the function's compiled code, and takes the same arguments."""
    if options.target.has_device:
        from tilery.runtime.device.interpreted import on_host

        return on_host(with_signatures(function, options.signatures), gpu_of(options))
    return with_signatures(function, options.signatures)


def with_signatures(
    function: Callable[..., Any],
    signatures: Sequence[Signature],
) -> Callable[..., Any]:
    """Return the function, with its arguments and result converted to the nearest signature.

    A call that fits no signature is made as it is.
    """
    if not signatures:
        return function
    parameters = parameters_of(function, follow_wrapped=False)

    @wraps(function)
    def converting(*args: object, **keywords: object) -> Any:
        __tracebackhide__ = True
        bound = parameters.bind(*args, **keywords)
        bound.apply_defaults()
        values = list(bound.arguments.values())
        fitting = (
            s for cast in _NEAREST_FIRST for s in signatures if _all_fit(values, s.params, cast)
        )
        if not (signature := next(fitting, None)):
            return function(*args, **keywords)
        converted = map(_convert, signature.params, values)
        bound.arguments.update(zip(list(bound.arguments), converted, strict=True))
        return _convert(signature.result, function(*bound.args, **bound.kwargs))

    return converting


def _dtype_of_number(value: object) -> np.dtype[Any] | None:
    is_numpys = isinstance(value, np.number | np.bool)
    return np.dtype(type(value)) if is_numpys else PYTHON_SCALARS.get(type(value))


def _all_fit(values: Sequence[object], expected: Sequence[Declared], casting: Casting) -> bool:
    pairs = zip(values, expected, strict=False)
    return len(values) == len(expected) and all(_fits(*pair, casting) for pair in pairs)


def _fits(value: Any, type_: Declared, casting: Casting) -> bool:
    match type_:
        case types.Number(dtype) if (own := _dtype_of_number(value)) is not None:
            loses_a_part = own.kind == "c" and dtype.kind != "c"
            return np.can_cast(own, dtype, casting) and not loses_a_part
        case types.Array(item, ndim) if isinstance(value, np.ndarray):
            return (value.dtype.newbyteorder("="), value.ndim) == (item.dtype, ndim)
        case types.Tuple(expected) if isinstance(value, tuple):
            return _all_fit(value, expected, casting)
    return value is None and type_ == types.void


def _convert(type_: Declared | None, value: Any) -> Any:
    """Return the value as the declared type. A Python number stays one if Python has that type."""
    match type_:
        case types.Number(dtype) if (own := _dtype_of_number(value)) is not None and own != dtype:
            cls = PYTHON_CLASSES.get(dtype) if type(value) in PYTHON_SCALARS else None
            return (cls or dtype.type)(value)
        case types.Tuple(expected) if isinstance(value, tuple) and len(value) == len(expected):
            return tuple.__new__(type(value), map(_convert, expected, value))
    return value
