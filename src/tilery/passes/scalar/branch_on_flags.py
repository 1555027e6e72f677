"""Test the flag of a state machine once, and before the data.

    if not held and p < low:            if not held:
        buy                                 if p < low:
    elif held and p > high:      ->             buy
        sell                            elif p > high:
                                            sell

The simplifier has merged the flag with the other test, after which LLVM cannot tell them apart.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.integers.affine import conjuncts
from tilery.ir.build import all_of, block, not_, when
from tilery.ir.expressions import Binary, Expr, Op, Unary, UnaryOp, Var
from tilery.ir.statements import Block, Function, If, Let, Stmt
from tilery.ir.variables import with_body
from tilery.ir.visit import rewrite_statements


def branch_on_flags(function: Function) -> Function:
    """Rewrite a function in which nothing shadows."""
    return with_body(function, rewrite_statements(function.body, _split))


def _split(first: Stmt) -> Stmt:
    match first:
        case If(
            Binary(Op.AND),
            _,
            Block([*lets, If(_, _, Block(())) as second]),
            guard=False,
            rare=False,
        ) if all(isinstance(stmt, Let) for stmt in lets):
            tests, others = conjuncts(first.condition), conjuncts(second.condition)
            for flag in tests:
                if (opposite := _opposite(flag)) in others and not second.guard:
                    rest = all_of(x for x in tests if x != flag)
                    then = replace(first, condition=rest, otherwise=Block())
                    otherwise = when(all_of(x for x in others if x != opposite), second.then)
                    sides = block(then), block(*lets, otherwise)
                    return If(flag, *sides, loc=first.loc, variables=first.variables)
    return first


def _opposite(flag: Expr) -> Expr | None:
    """Return the negation of a variable or of its negation, and None for any other condition."""
    match flag:
        case Var():
            return not_(flag)
        case Unary(UnaryOp.NOT, Var() as variable):
            return variable
    return None
