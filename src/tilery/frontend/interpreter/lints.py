"""Warns of code that does what Python does, where its author may expect otherwise."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tilery.dialect import PYTHON
from tilery.frontend.core.values import (
    PY_BOOL,
    PY_COMPLEX,
    PY_FLOAT,
    PY_INT,
    Scalar,
    Value,
    alternatives,
)
from tilery.frontend.interpreter.frame import Frame
from tilery.frontend.library.sums import SUM

_STARTS = {PY_INT: "an int", PY_FLOAT: "a float", PY_COMPLEX: "a complex", PY_BOOL: "a bool"}
# For each kind of narrow dtype, this has what may go wrong, and the dtype that avoids it.
_RISKS = {
    "i": ("wrap", "int64"),
    "u": ("wrap", "int64"),
    "f": ("lose digits", "float64"),
    "c": ("lose digits", "complex128"),
}


def check_assignment(frame: Frame, stmt: ast.Assign, new: Value) -> None:
    """Treat `s = s + x`, `s = x + s` and `s = s * k + x` as `s += x`."""
    match stmt:
        case ast.Assign([ast.Name(name)], ast.BinOp(op=op) as value) if name in _operands(value):
            check_accumulator(frame, name, op, new)


def _operands(node: ast.expr) -> Iterator[str]:
    """Yield the variables that the operators of an expression combine."""
    pending = [node]
    while pending:
        match pending.pop():
            case ast.Name(name):
                yield name
            case ast.BinOp(left, _, right):
                pending += left, right


def check_accumulator(frame: Frame, name: str, op: ast.operator, new: Value) -> None:
    """Warn if `s = 0; s += a[i]` takes a narrow dtype, where Numba gives it 64 bits."""
    if frame.b.mode.dialect != PYTHON:
        return
    is_sum = frame.routine.function is SUM
    is_users = is_sum or not frame.is_library
    if not (frame.loops and is_users and isinstance(op, ast.Add | ast.Sub | ast.Mult)):
        return
    narrow = next((x for x in alternatives(new) if isinstance(x, Scalar) and _is_narrow(x)), None)
    start = next((text for kind, text in _STARTS.items() if frame.may_hold(name, kind)), None)
    if narrow and start:
        risk, wide = _RISKS[narrow.dtype.kind]
        subject = "sum()" if is_sum else f"'{name}'"
        frame.b.translation.warnings[frame.b.loc] = (
            f"{subject} starts as {start}, but becomes {narrow.dtype} here and may {risk}, as it "
            f"does in NumPy. Start it as np.{wide}(...), or as np.{narrow.dtype}(...) if that is "
            "meant."
        )


def _is_narrow(number: Scalar) -> bool:
    return number.dtype.kind in _RISKS and number.type.bits < 64
