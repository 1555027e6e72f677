"""Declares rules that are written in the compiled subset."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeVar

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import Static, Value
from tilery.numba.rules.arrays.operands import is_array
from tilery.numba.rules.table import RULES

F = TypeVar("F", bound=Callable[..., Any])


def is_real_array(value: Value) -> bool:
    return is_array(value) and value.dtype.kind != "c"


def kernel(*functions: object, first: Callable[[Value], bool] = is_array) -> Callable[[F], F]:
    """Replace the calls whose first argument passes a test. The kernel has NumPy's rules.

    It may leave a call to NumPy by returning NotImplemented, if types alone decide that.
    """

    def register(function: F) -> F:
        def rule(b: Builder, /, *args: Value, **kwargs: Value) -> Value | None:
            subject = args[0] if args else kwargs.get(function.__code__.co_varnames[0])
            if not (subject and first(subject)):
                return None
            result = call(b, operator.call, Static(function), *args, **kwargs)
            return None if result == Static(NotImplemented) else result

        rule.__dict__["__wrapped_kernel__"] = function
        RULES.replaces(*functions)(rule)
        return function

    return register
