"""Where control can go."""

from __future__ import annotations

from tilery.ir.expressions import Const
from tilery.ir.statements import Block, Check, Exit, If, Labelled, Return, Stmt, While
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
