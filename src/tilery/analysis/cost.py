"""A rough count of vector instructions, to weigh a branch or a second copy against."""

from __future__ import annotations

from tilery.ir.expressions import Binary, Const, Load, Math, Op, Unary, UnaryOp, Var
from tilery.ir.statements import Block, For, Let, Stmt, While
from tilery.ir.visit import Node, walk


def cost(*code: Stmt) -> int:
    return sum(map(_own_cost, walk(*code)))


def _own_cost(node: Node) -> int:
    match node:
        case Const() | Var() | Block() | Let() | Load(indices=()):
            return 0
        case Binary(Op.FLOORDIV | Op.MOD, _, Const(divisor)):
            return 1 if int(divisor).bit_count() == 1 else 6
        case Math() | For() | While() | Binary(Op.FLOORDIV | Op.MOD):
            return 30
        case Binary(Op.DIV) | Unary(UnaryOp.SQRT):
            return 10
    return 1
