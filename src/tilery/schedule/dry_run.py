"""Run ahead of a nest, on their own, the checks that read no data and that no guard could bound.

    for i in range(n):                     for i in range(n): passed &= i * i % m < len(a)
        check i * i % m < len(a)    ->     if passed:
        b[i] = a[i * i % m]                    for i in range(n): b[i] = a[i * i % m]

If one would fail, the plain nest runs, and leaves the arguments as Python would.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilery.analysis.aliasing import Declarations
from tilery.analysis.effects import effects
from tilery.analysis.work import work
from tilery.ir.build import and_, block, div, le, lt, not_, or_, sub, when
from tilery.ir.expressions import Buffer, Expr, Load
from tilery.ir.statements import (
    Allocate,
    Bind,
    Block,
    Check,
    Exit,
    For,
    If,
    Label,
    Labelled,
    Let,
    Stmt,
    Store,
)
from tilery.ir.types import FLOAT64
from tilery.ir.visit import declared_vars, free_vars, map_children, rewrite_statements, statements
from tilery.schedule.transforms.isolate import without_dead_lets

_PROBED = 256  # One part in so many of the checks is first run in order.


@dataclass(frozen=True)
class DryRun:
    checks: tuple[Stmt, ...]  # This clears the cell if a check fails.
    rest: tuple[Stmt, ...]  # This is the code without those checks.


def dry_run(body: Sequence[Stmt], passed: Buffer, declarations: Declarations) -> DryRun | None:
    """Return the code split into its dry run and the rest.

    Return None if the order of the failures could not show.
    """
    visible = any(isinstance(declarations.get(buffer), Bind) for buffer in effects(*body).writes)
    kinds = {stmt.exception for stmt in statements(*body) if isinstance(stmt, Check)}
    if len(kinds) < (1 if visible else 2):
        return None
    found = _split(body, passed, set(effects(*body).binds))
    return found if found.checks else None


def probe(checks: Sequence[Stmt], passed: Buffer) -> Stmt:
    """Return code that runs the first few checks up to a failure, since a loop may be endless.

    A failure that this misses lies so far on that Python is no quicker to reach it.
    """
    budget, done = Buffer("budget", FLOAT64), Label("probed")
    leave = when(or_(le(Load(budget), 0), not_(Load(passed))), Exit(done))

    def rule(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, For):
            return stmt
        own = [x for x in stmt.body.body if not any(isinstance(y, For) for y in statements(x))]
        spend = Store(budget, (), sub(sub(Load(budget), work(*own)), 1))
        return replace(stmt, body=block(spend, leave, *stmt.body.body))

    start = Allocate(budget), Store(budget, (), div(work(*checks), _PROBED))
    return Labelled(done, block(*start, rewrite_statements(block(*checks), rule)))


def _split(body: Sequence[Stmt], passed: Buffer, unknown: set[str]) -> DryRun:
    """Split one block. `unknown` holds the names that may depend on data."""
    checks: list[Stmt] = []
    rest: list[Stmt] = []
    unknown = set(unknown)

    def is_known(*exprs: Expr) -> bool:
        return unknown.isdisjoint(free_vars(*exprs)) and not effects(*exprs).reads

    for stmt in body:
        match stmt:
            case Let(var, value) if is_known(value):
                unknown.discard(var.name)
                checks.append(stmt)
            case Check(condition) if is_known(condition):
                checks.append(Store(passed, (), and_(Load(passed), condition), loc=stmt.loc))
                continue
            case For(var, start, stop, Block(inside)) if is_known(start, stop):
                inner = _split(inside, passed, unknown - {var.name})
                if inner.checks:
                    once, each = _by_invariance(inner.checks, {var.name})
                    checks += [If(lt(start, stop), Block(once), loc=stmt.loc)] if once else []
                    if each:
                        checks.append(replace(stmt, body=Block(each), assume_independent=False))
                    stmt = replace(stmt, body=Block(inner.rest))
            case If(condition, then, otherwise) if is_known(condition):
                yes, no = (_split(side.body, passed, unknown) for side in (then, otherwise))
                if yes.checks or no.checks:
                    checks.append(If(condition, Block(yes.checks), Block(no.checks), loc=stmt.loc))
                    stmt = replace(stmt, then=Block(yes.rest), otherwise=Block(no.rest))
            case Block(inside):
                inner = _split(inside, passed, unknown)
                checks += [block(*inner.checks)] if inner.checks else []
                stmt = replace(stmt, body=inner.rest)
        rest.append(stmt)
    return DryRun(without_dead_lets(checks), tuple(rest))


def _by_invariance(
    checks: Sequence[Stmt], varying: set[str]
) -> tuple[tuple[Stmt, ...], tuple[Stmt, ...]]:
    """Return the checks that use none of these names, and the others, each with its lets.

    So a nest whose rows and columns are checked apart takes the sum of their counts.
    """
    once: list[Stmt] = []
    each: list[Stmt] = []
    varying = set(varying)
    for stmt in checks:
        operands = (child for child in stmt.children if isinstance(child, Expr))
        if not varying.isdisjoint(free_vars(*operands)):
            varying.update(var.name for var in declared_vars(stmt))
            each.append(stmt)
        elif isinstance(stmt, Let):
            once.append(stmt)
            each.append(stmt)
        elif stmt.substatements:
            for side, out in enumerate((once, each)):
                if effects(part := _side_of(stmt, varying, side)).writes:
                    out.append(part)
        else:
            once.append(stmt)
    return without_dead_lets(once), without_dead_lets(each)


def _side_of(stmt: Stmt, varying: set[str], side: int) -> Stmt:
    if isinstance(stmt, Block):
        return Block(_by_invariance(stmt.body, varying)[side])
    return map_children(stmt, lambda x: _side_of(x, varying, side) if isinstance(x, Stmt) else x)
