"""Refuses a call that compiled code would reject, but whose arguments NumPy coerces.

Most of NumPy rejects a float as a size, or a bool as an axis. The few functions that take them
change between versions, so NumPy itself is asked.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tilery.abi.introspection import changeable_parts, failure_of, is_library
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import name_of
from tilery.frontend.core.values import Scalar, Static, Tuple, Value
from tilery.frontend.objects.array import Array

_LARGEST = 4  # A sample's numbers are this small, since they may be sizes.


class NoSample(Exception):
    """No object can stand for the value."""


def refuse_if_numpy_accepts(
    b: Builder, function: Callable[..., Any], args: Sequence[Value], kwargs: Mapping[str, Value]
) -> None:
    """Raise CompileError if the function takes samples of these arguments, or may take a list."""
    if is_library(getattr(function, "__module__", None) or ""):
        return
    try:
        positional, named = list(map(sample_of, args)), {k: sample_of(x) for k, x in kwargs.items()}
    except NoSample:
        may_accept = any(x.cls is list for x in (*args, *kwargs.values()))
    else:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            may_accept = failure_of(lambda: function(*positional, **named)) is None
    if may_accept:
        types = ", ".join(x.describe() for x in (*args, *kwargs.values()))
        b.refuse(
            f"{name_of(function)}({types}) cannot be compiled",
            "Give each size and axis as an int, and each mask as bools.",
        )


def sample_of(value: object) -> object:
    """Return a small object that stands for a value, or for an argument that has been converted."""
    match value:
        case Scalar() if value.constant is not None and abs(value.constant) <= _LARGEST:
            return value.cls(value.constant)
        case Scalar():
            return value.cls(1)
        case Array():
            return np.zeros((2,) * value.rank, value.dtype)
        case Tuple(items) | (tuple() as items):
            return tuple(map(sample_of, items))
        case Static(known) if not list(changeable_parts(known)):
            return known
        case Value():
            raise NoSample
    return value
