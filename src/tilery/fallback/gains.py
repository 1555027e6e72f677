"""Tells the calls in which a whole function's kernel would be no quicker than the interpreter."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tilery.abi.models.scalars import PYTHON_SCALARS
from tilery.fallback import costs
from tilery.fallback.function_info import FunctionInfo

ONE_PASS = "it passes over some objects once, and to copy them would take longer"

_CALL = 16  # On Python's numbers, the interpreter does this much while a kernel is called.
_LEAST_WORK = 60  # To copy a few objects, or to follow a call, costs about this much.


def why_no_gain(info: FunctionInfo, values: Sequence[object], *, is_followed: bool) -> str | None:
    """Return why a call with these arguments is better left to the interpreter, if it is."""
    work = costs.work_of_function(info.function)
    reached = list(costs.with_fields(values))
    least = work.least
    if any(issubclass(type(value), np.ndarray) for value in reached):
        least += costs.NUMPY_CALL * _operators(info.node)
    if work.depth == 1 and least < costs.OBJECT and any(map(costs.holds_objects, reached)):
        return ONE_PASS
    # Each new string or function is compiled in.
    has_extras = any(
        isinstance(x, str) or callable(x) or not costs.is_plain_data(x) for x in values
    )
    if not work.depth and least < _LEAST_WORK and (has_extras or is_followed):
        return "it does less work than the call of a kernel would"
    return None


def is_quicker_than_a_call(info: FunctionInfo, values: Sequence[object]) -> bool:
    """Return whether the interpreter is done with this call before a kernel is entered."""
    is_on_numbers = all(type(value) in PYTHON_SCALARS for value in values)
    return is_on_numbers and costs.work_of_function(info.function).expected <= _CALL


@lru_cache(maxsize=256)
def _operators(node: ast.AST) -> int:
    return sum(isinstance(x, ast.BinOp | ast.AugAssign | ast.Slice) for x in ast.walk(node))
