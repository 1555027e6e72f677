"""Keep a flag that a loop only sets or clears from tying its iterations together.

Such flags tell whether `s = 0; s += x` has become NumPy's number yet. A store under a condition
becomes a reduction:

    if a[i] > 0:                  is_int = is_int & ~(a[i] > 0)
        is_int = False     ->     if a[i] > 0:
        s = s + a[i]                  s = s + a[i]

Whether a running minimum or maximum was ever replaced follows from its first and last value:

    for i in range(n):                          first = s
        is_int = is_int & ~(s < a[i])    ->     for i in range(n):
        s = max(s, a[i])                            s = max(s, a[i])
                                                is_int = is_int & ~(first < s)
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from tilery.analysis.aliasing import Memory
from tilery.analysis.effects import effects
from tilery.analysis.reductions import as_reduction
from tilery.ir.build import and_, block, le, lt, not_, or_
from tilery.ir.expressions import Binary, Buffer, Const, Expr, Load, Op, Var
from tilery.ir.names import Names
from tilery.ir.statements import Block, For, Function, If, Let, Stmt, Store
from tilery.ir.types import BOOL
from tilery.ir.variables import with_body
from tilery.ir.visit import map_children, rewrite, rewrite_statements, statements


def reduce_flags(function: Function) -> Function:
    """Turn the conditional stores of flags that their loops never read into reductions."""
    if not (flags := _flags(function)):
        return function

    def rule(loop: Stmt) -> Stmt:
        if not isinstance(loop, For) or (found := effects(loop.body)).jumps:
            return loop
        unread = flags - found.reads.keys() - found.declares.keys()
        return rewrite_statements(loop, lambda x: _hoisted(x, unread)) if unread else loop

    return with_body(function, rewrite_statements(function.body, rule))


def _flags(function: Function) -> set[Buffer]:
    flags = {x for x in effects(function.body).declares if x.type == BOOL and not x.rank}
    return flags and flags & Memory(function).cells


def _hoisted(stmt: Stmt, flags: set[Buffer]) -> Stmt:
    if not isinstance(stmt, If) or stmt.guard or (found := effects(stmt)).jumps:
        return stmt
    updates: list[Stmt] = []

    def without_flags(side: Block, taken: Expr) -> Block:
        kept = []
        for inner in side.body:
            match inner:
                case Store(flag, (), Const(value)) if (
                    flag in flags and len(found.writes[flag]) == 1
                ):
                    new = or_(Load(flag), taken) if value else and_(Load(flag), not_(taken))
                    updates.append(replace(inner, value=new, variables=()))
                case _:
                    kept.append(inner)
        return replace(side, body=tuple(kept))

    then = without_flags(stmt.then, stmt.condition)
    otherwise = without_flags(stmt.otherwise, not_(stmt.condition))
    return block(*updates, replace(stmt, then=then, otherwise=otherwise)) if updates else stmt


def derive_flags(function: Function) -> Function:
    """Stop the flags that record whether an extremum was replaced from reading it in its loop."""
    if not (flags := _flags(function)):
        return function
    names = Names(function)

    def visit(stmt: Stmt) -> Stmt:
        if isinstance(stmt, For) and not (found := effects(stmt.body)).jumps:
            for flag in found.outer(found.writes):
                if flag in flags and (derived := _derived(stmt, flag, names)):
                    return visit(derived)
        return map_children(stmt, lambda child: visit(child) if isinstance(child, Stmt) else child)

    return with_body(function, visit(function.body))


class _Contest(NamedTuple):
    """A flag is cleared unless the extremum in a cell stays, and then that cell is updated."""

    clearing: Store
    cell: Buffer
    op: Op
    stays: Expr
    stays_on_ties: bool


def _derived(loop: For, flag: Buffer, names: Names) -> Stmt | None:
    """Return the loop with the flag's updates rewritten, or None if any is not a contest."""
    found = effects(loop.body)
    blocks = (stmt for stmt in statements(loop.body) if isinstance(stmt, Block))
    contests = {id(x.clearing): x for body in blocks for x in _contests(body, flag)}
    kinds = {(x.cell, x.op, x.stays_on_ties) for x in contests.values()}
    if len(kinds) != 1:
        return None
    ((cell, op, stays_on_ties),) = kinds
    accesses = found.reads[flag], found.writes[flag], found.writes[cell]
    if cell in found.declares or any(len(x) != len(contests) for x in accesses):
        return None
    first = names.fresh("first", cell.type)

    def rule(stmt: Stmt) -> Stmt:
        if not (contest := contests.get(id(stmt))):
            return stmt
        if stays_on_ties:
            return Block()
        # While the flag is set, the cell has its first value.
        stays = rewrite(contest.stays, lambda x: first if x == Load(cell) else x)
        return replace(contest.clearing, value=and_(Load(flag), stays))

    changed = lt(first, Load(cell)) if op is Op.MAX else lt(Load(cell), first)
    after = [Store(flag, (), and_(Load(flag), not_(changed)), loc=loop.loc)] * stays_on_ties
    return block(Let(first, Load(cell), loc=loop.loc), rewrite_statements(loop, rule), *after)


def _contests(body: Block, flag: Buffer) -> Iterator[_Contest]:
    lets: dict[Expr, Expr] = {}  # These are conditions, and cells that have not changed since.
    clearing: tuple[Store, Expr] | None = None

    def resolved(value: Expr) -> Expr:
        return rewrite(value, lambda x: lets.get(x, x) if isinstance(x, Var) else x)

    for stmt in body.body:
        match stmt:
            case Let(var, Load(_, ()) | Binary(Op.LT | Op.LE) as value) if not _reads_array(value):
                lets[var] = resolved(value)
            case Store() if stmt.buffer is flag:
                update = as_reduction(stmt)
                is_clearing = update and update.op is Op.AND
                clearing = (stmt, resolved(update.term)) if update and is_clearing else None
            case Store(cell, (), Binary(Op.MIN | Op.MAX as op, a, b)) if clearing:
                ties = _stays_on_ties(clearing[1], op, Load(cell), resolved(a), resolved(b))
                if ties is not None and not _reads_array(clearing[1]):
                    yield _Contest(clearing[0], cell, op, clearing[1], ties)
                    clearing = None
        written = effects(stmt).writes.keys() - {flag}
        lets = {var: x for var, x in lets.items() if written.isdisjoint(effects(x).reads)}
        if clearing and not written.isdisjoint(effects(clearing[1]).reads):
            clearing = None


def _reads_array(value: Expr) -> bool:
    return any(buffer.rank for buffer in effects(value).reads)


def _stays_on_ties(stays: Expr, op: Op, old: Expr, a: Expr, b: Expr) -> bool | None:
    """Return whether the condition also holds on a tie, or None if `op(a, b)` may not be `old`."""
    if (a == old) == (b == old):
        return None
    term = b if a == old else a
    loser, winner = (term, old) if op is Op.MAX else (old, term)
    if old.type.is_float:
        return True if a == old and stays == not_(lt(winner, loser)) else None
    return {le(loser, winner): True, lt(loser, winner): False}.get(stays)
