"""Where control can go."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.ir.expressions import Const
from tilery.ir.statements import (
    Allocate,
    Bind,
    Block,
    Check,
    Exit,
    Free,
    If,
    Labelled,
    Return,
    Stmt,
    While,
)
from tilery.ir.visit import statements


def falls_through(stmt: Stmt) -> bool:
    """Whether the statement that follows this one may run after it."""
    match stmt:
        case Return() | Exit() | While() | Check(Const(0)):
            return False
        case Block(body):
            return all(map(falls_through, reversed(body)))
        case If(_, then, otherwise):
            return falls_through(otherwise) or falls_through(then)
        case Labelled(label, body):
            return falls_through(body) or Exit(label) in statements(body)
    return True


def as_inner_block(tail: Sequence[Stmt]) -> Block:
    """The last statements of a block, fit to be nested: what it declared is freed at its end."""
    declared = {stmt.buffer for stmt in tail if isinstance(stmt, Allocate | Bind)}
    return Block(tuple(x for x in tail if not isinstance(x, Free) or x.buffer in declared))
