"""Helps a pass to put fast code behind a run-time test, with the general version as a fallback."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import is_
from typing import Any

from tilery.ir.build import all_of
from tilery.ir.expressions import Expr
from tilery.ir.statements import Allocate, Bind, Block, Free, Function, If, Let, Stmt
from tilery.ir.variables import with_body
from tilery.ir.visit import map_children, rewrite_statements

BlockRule = Callable[[tuple[Stmt, ...]], Sequence[Stmt]]


def with_statements(block: Block, body: Sequence[Stmt]) -> Block:
    """Return the very same block, if the statements are its own."""
    is_same = len(body) == len(block.body) and all(map(is_, body, block.body))
    return block if is_same else replace(block, body=tuple(body))


def as_inner_block(tail: Sequence[Stmt]) -> Block:
    """Return the last statements of a block, fit to be nested: frees of outer buffers go."""
    declared = {stmt.buffer for stmt in tail if isinstance(stmt, Allocate | Bind)}
    return Block(tuple(x for x in tail if not isinstance(x, Free) or x.buffer in declared))


def map_fast_blocks(stmt: Any, visit: Callable[[Block], Block]) -> Any:
    """Rewrite the blocks of one statement, other than a fallback."""
    if isinstance(stmt, If) and stmt.guard:
        then = visit(stmt.then)
        return stmt if then is stmt.then else replace(stmt, then=then)
    return map_children(stmt, lambda child: visit(child) if isinstance(child, Block) else child)


def rewrite_fast_blocks(function: Function, rule: BlockRule, *, inner_first: bool) -> Function:
    """Apply a rule to the statements of every block outside the fallbacks."""

    def visit(block: Block) -> Block:
        body = block.body if inner_first else rule(block.body)
        body = tuple(map_fast_blocks(stmt, visit) for stmt in body)
        return with_statements(block, rule(body) if inner_first else body)

    return with_body(function, visit(function.body))


def general_version(block: Block) -> Block:
    """Return the code without its fast versions, for use as a fallback."""

    def rule(stmt: Stmt) -> Stmt:
        return stmt.otherwise if isinstance(stmt, If) and stmt.guard else stmt

    return rewrite_statements(block, rule)


def outer_guard(function: Function) -> If | None:
    """Return the guard around the whole function, ahead of which there are only lets."""
    match function.body.body:
        case [*prefix, If(guard=True) as guard] if all(isinstance(x, Let) for x in prefix):
            return guard
    return None


def behind_guard(fast: Function, general: Function, conditions: Sequence[Expr]) -> Function:
    """Run `fast` where conditions on the parameters hold. It is a rewrite of `general`.

    A guard around the whole function takes the conditions in, so that there is one fallback.
    """
    if not conditions:
        return fast
    if old := outer_guard(fast):
        guard = replace(old, condition=all_of([old.condition, *conditions]))
        return with_body(fast, Block((*fast.body.body[:-1], guard)))
    guard = If(
        all_of(conditions), fast.body, general_version(general.body), guard=True, loc=fast.loc
    )
    return with_body(fast, Block((guard,)))
