"""Warns of code that does what Python does, where its author may expect otherwise."""

from __future__ import annotations

import ast

from tilery.frontend.core.values import PY_INT, Scalar, Value
from tilery.frontend.interpreter.frame import Frame


def check_assignment(frame: Frame, stmt: ast.Assign, new: Value) -> None:
    """Treat `s = s + x` as `s += x`."""
    match stmt:
        case ast.Assign([ast.Name(name)], ast.BinOp(ast.Name(operand), op)) if name == operand:
            check_accumulator(frame, name, op, new)


def check_accumulator(frame: Frame, name: str, op: ast.operator, new: Value) -> None:
    """Warn if `s = 0; s += a[i]` takes a narrow dtype, where Numba gives it 64 bits."""
    if not frame.loops or frame.is_library or not isinstance(op, ast.Add | ast.Sub | ast.Mult):
        return
    if not isinstance(new, Scalar) or new.dtype.kind not in "iu" or new.dtype.itemsize == 8:
        return
    if frame.may_hold(name, PY_INT):
        frame.b.translation.warnings[frame.b.loc] = (
            f"'{name}' starts as an int, but becomes {new.dtype} here and may wrap, as it does in "
            f"NumPy. Start it as np.int64(...), or as np.{new.dtype}(...) if that is meant."
        )
