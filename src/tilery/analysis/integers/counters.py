"""Finds the cells that only count, and so can neither overflow nor pass their starting value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from tilery.analysis.integers.inequalities import Interval
from tilery.ir.expressions import Binary, Buffer, Cast, Const, Expr, Load, Op, Select, Var
from tilery.ir.statements import For, Function, Let, Store
from tilery.ir.types import BOOL, INDEX
from tilery.ir.visit import declared_vars, statements

MAX_STORES = 1 << 58  # So many stores to one cell would take years.
_MAX_START, _MAX_STEP = 1 << 32, 16
_LIMIT = MAX_STORES * _MAX_STEP
_MAX_DEPTH = 4

# A source is a constant, or None for the cell itself, and what is added to it.
_Source = tuple[int | None, int]


def counter_intervals(function: Function, cells: set[Buffer]) -> dict[Buffer, Interval]:
    """Return the range of each such cell, which holds throughout the function."""
    lets: dict[str, Expr] = {}
    sources: defaultdict[Buffer, list[_Source | None]] = defaultdict(list)
    for stmt in statements(function.body):
        # Nothing shadows, so a name means its latest declaration.
        for var in (stmt.var,) if isinstance(stmt, For) else declared_vars(stmt):
            lets[var.name] = stmt.value if isinstance(stmt, Let) else var
        if isinstance(stmt, Store) and stmt.buffer in cells and stmt.buffer.type == INDEX:
            sources[stmt.buffer] += _sources(stmt.value, stmt.buffer, lets, _MAX_DEPTH)
    intervals = {cell: _interval(found) for cell, found in sources.items()}
    return {cell: interval for cell, interval in intervals.items() if interval}


def _sources(
    value: Expr, cell: Buffer, lets: Mapping[str, Expr], depth: int
) -> Iterator[_Source | None]:
    """Yield what the value may be made from. None stands for anything but a counter's step."""
    match lets.get(value.name) if isinstance(value, Var) else value:
        case Const(start):
            yield int(start), 0
        case Load(buffer) if buffer is cell:
            yield None, 0
        case Select(_, then, otherwise) if depth:
            for side in (then, otherwise):
                yield from _sources(side, cell, lets, depth - 1)
        case Binary(Op.ADD | Op.SUB as op, base, term) if depth and (steps := _steps(term, lets)):
            for source in _sources(base, cell, lets, depth - 1):
                for step in steps:
                    yield source and (source[0], source[1] + (step if op is Op.ADD else -step))
        case _:
            yield None


def _steps(term: Expr, lets: Mapping[str, Expr]) -> tuple[int, ...]:
    match lets.get(term.name) if isinstance(term, Var) else term:
        case Const(step):
            return (int(step),)
        case Cast(flag) if flag.type == BOOL:
            return 0, 1
        case Select(_, Const(first), Const(second)):
            return int(first), int(second)
    return ()


def _interval(sources: list[_Source | None]) -> Interval | None:
    starts, steps = [0], [0]  # The cell may have been zeroed.
    for source in sources:
        if source is None:
            return None
        start, step = source
        (steps if start is None else starts).append((start or 0) + step)
    if max(map(abs, starts)) > _MAX_START or max(map(abs, steps)) > _MAX_STEP:
        return None
    return -_LIMIT if min(steps) else min(starts), _LIMIT if max(steps) else max(starts)
