"""Tells the calls in which a whole function's kernel would be no quicker than the interpreter."""

from __future__ import annotations

import ast
from collections.abc import Sequence

import numpy as np

from tilery.fallback import costs
from tilery.fallback.function_info import FunctionInfo
from tilery.syntax.names import all_nodes

_LEAST_WORK = 60  # To copy a few objects, or to follow a call, costs about this much.


def why_no_gain(info: FunctionInfo, values: Sequence[object], *, is_followed: bool) -> str | None:
    """Return why a call with these arguments is better left to the interpreter, if it is."""
    work = costs.work_of_function(info.function)
    reached = list(costs.with_fields(values))
    least = work.least
    if any(issubclass(type(value), np.ndarray) for value in reached):
        operations = (ast.BinOp, ast.AugAssign, ast.Slice)
        least += costs.NUMPY_CALL * sum(isinstance(x, operations) for x in all_nodes(*info.body))
    if work.depth == 1 and least < costs.OBJECT and any(map(costs.holds_objects, reached)):
        return "it passes over some objects once, and to copy them would take longer"
    # Each new string or function is compiled in.
    has_extras = any(
        isinstance(x, str) or callable(x) or not costs.is_plain_data(x) for x in values
    )
    if not work.depth and least < _LEAST_WORK and (has_extras or is_followed):
        return "it does less work than the call of a kernel would"
    return None
