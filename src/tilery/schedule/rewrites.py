"""Helps a transform to keep track of the stores that may write an element's own value back."""

from __future__ import annotations

from tilery.ir.build import ne
from tilery.ir.expressions import Bitcast, Buffer, Expr
from tilery.ir.statements import Stmt, Store
from tilery.ir.types import Type
from tilery.ir.visit import statements


def rewritten_buffers(code: Stmt) -> set[Buffer]:
    return {x.buffer for x in statements(code) if isinstance(x, Store) and x.rewrites}


def differs(new: Expr, old: Expr) -> Expr:
    """Return the test that two values have other bits."""
    if not new.type.is_float:
        return ne(new, old)
    return ne(*(Bitcast(x, type=Type("int", x.type.bits)) for x in (new, old)))
