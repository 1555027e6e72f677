"""Finds the checks that fail in a loop, but that constant folding would pass if it were unrolled.

for k in (1000, 2000):      The loop raises OverflowError, since a variable has 64 bits.
    y = x / k**7            Unrolled, each power is a constant, which may have any size.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice, product

from tilery.analysis.effects import effects
from tilery.analysis.integers.constants import evaluate
from tilery.errors import LimitError
from tilery.ir.build import FALSE
from tilery.ir.expressions import Const, Expr, Var, Wide
from tilery.ir.statements import Check, For, Let, Stmt

_MAX_ITERATIONS = 1024  # One check is tried in so many iterations of the loops that it depends on.


def fails_unless_folded(code: Sequence[Stmt]) -> bool:
    """Return whether the counters of constant loops alone take a number past what it can hold.

    The code lists each declaration before its uses.
    """
    ranges: dict[str, range] = {}
    lets: dict[str, Expr] = {}
    counters: dict[str, frozenset[str]] = {}  # These alone decide each variable.

    def counters_of(value: Expr) -> frozenset[str]:
        found = effects(value)
        is_decided = not found.reads and found.names <= counters.keys()
        return frozenset().union(*(counters[name] for name in found.names if is_decided))

    for stmt in code:
        match stmt:
            case For(var, Const(start), Const(stop)):
                ranges[var.name] = range(int(start), int(stop))[:_MAX_ITERATIONS]
                counters[var.name] = frozenset({var.name})
            case Let(var, value) if used := counters_of(value):
                lets[var.name], counters[var.name] = value, used
            case Check(condition, error) if issubclass(error, OverflowError | LimitError):
                # Folding has no limit on size, so it is the safer choice for any wide int.
                condition = condition.fits if isinstance(condition, Wide) else condition
                names = sorted(counters_of(condition))
                points = product(*(ranges[name] for name in names)) if names else ()
                for point in islice(points, _MAX_ITERATIONS):
                    known = zip(names, map(Const, point), strict=True)
                    if _value(condition, lets, dict(known)) == FALSE:
                        return True
    return False


def _value(expr: Expr, lets: dict[str, Expr], known: dict[str, Const | None]) -> Const | None:
    def look_up(node: Expr) -> Const | None:
        if not isinstance(node, Var):
            return None
        if node.name not in known and node.name in lets:
            known[node.name] = evaluate(lets[node.name], look_up)
        return known.get(node.name)

    return evaluate(expr, look_up)
