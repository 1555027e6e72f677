"""Build a temporary array only if a test finds that its reader's target overlaps its operands.

    t = allocate(n)                     if y is apart from a:
    t[:] = a[2:] + a[:-2]       ->          y[1:-1] = a[2:] + a[:-2]
    y[1:-1] = t                         else:
                                            the general version

This is for views that come from fields or lists, which no guard around the function can test.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from tilery.analysis.aliasing import LocalAliasing
from tilery.analysis.effects import effects, reads_memory
from tilery.ir.build import all_of
from tilery.ir.expressions import AliasSet, Buffer, Expr
from tilery.ir.names import Names
from tilery.ir.statements import Allocate, Bind, Block, For, Free, Function, If, Let, Stmt
from tilery.ir.visit import map_children
from tilery.passes.versions import rewrite_fast_blocks

# It returns a reader that computes a temporary from its nest, or None.
Substitute = Callable[[Stmt, Allocate, Stmt], Stmt | None]


def with_views_named(function: Function) -> Function:
    """Name what each view's declaration loads, so that a later test can repeat its operands."""
    names = Names(function)

    def rule(body: Sequence[Stmt]) -> Iterator[Stmt]:
        for stmt in body:
            if isinstance(stmt, Bind) and stmt.shape and stmt.buffer.alias_set is AliasSet.ARRAYS:
                loads = [x for x in (stmt.address, *stmt.shape, *stmt.strides) if reads_memory(x)]
                named: dict[Expr, Expr] = {}
                for value in dict.fromkeys(loads):
                    named[value] = var = names.fresh("t", value.type)
                    yield Let(var, value, loc=stmt.loc)
                stmt = map_children(stmt, partial(_looked_up, named))
            yield stmt

    return rewrite_fast_blocks(function, lambda body: list(rule(body)), inner_first=True)


def _looked_up(named: Mapping[Expr, Expr], value: Expr) -> Expr:
    return named.get(value, value)


def inline_behind_tests(
    body: Sequence[Stmt],
    arrays: Sequence[Allocate],
    aliasing: LocalAliasing,
    substitute: Substitute,
) -> tuple[list[Stmt], set[Buffer]]:
    """Return the statements, and those of the temporaries that only a general version builds."""
    by_reader: dict[int, list[tuple[Allocate, Stmt]]] = {}
    for array in arrays:
        users = [n for n, stmt in enumerate(body) if array.buffer in effects(stmt).uses]
        if len(users) == 2 and _can_wait(body[users[0] : users[1]], aliasing):
            by_reader.setdefault(users[1], []).append((array, body[users[0]]))

    result, moved, inlined = list(body), set[int](), set[Buffer]()
    for position, group in by_reader.items():
        reader, parts = body[position], [stmt for pair in group for stmt in pair]
        aliasing.hidden = effects(reader, *parts).declares
        fast: Stmt | None = reader if isinstance(reader, For) else None
        for array, nest in group:
            fast = fast and substitute(fast, array, nest)
        if (tests := dict.fromkeys(aliasing.take_tentative())) and fast:
            general = Block((*parts, reader))
            guard = If(all_of(tests), Block((fast,)), general, guard=True, loc=reader.loc)
            result[position] = guard
            moved.update(map(id, parts))
            inlined.update(array.buffer for array, _ in group)
    kept = (x for x in result if not (isinstance(x, Free) and x.buffer in inlined))
    return [stmt for stmt in kept if id(stmt) not in moved], inlined


def _can_wait(code: Sequence[Stmt], aliasing: LocalAliasing) -> bool:
    """Return whether the first statement may surely move behind the others."""
    nest, between = effects(code[0]), effects(*code[1:])
    may_change = aliasing.may_change(between, nest.outer(nest.reads))
    return not (aliasing.take_tentative() or may_change or between.frees)
