"""Estimates how hard a nest would be for isl, before isl sees it.

isl counts its operations, but not the size of its numbers. Each division of counters adds a
variable to every set, and eliminating those multiplies their coefficients together. With a dozen
divisions one call can take minutes, within any budget, and cannot be interrupted.
"""

from __future__ import annotations

from collections.abc import Iterable

from tilery.analysis.effects import effects
from tilery.analysis.integers.affine import operands
from tilery.analysis.integers.linear import Linear
from tilery.ir.expressions import Binary, Const, Expr, Op, Var
from tilery.ir.statements import Block, Check, For, If, Let, Stmt
from tilery.ir.types import BOOL, INDEX

MAX_DIFFICULTY = 40
MAX_INNERMOST_DIFFICULTY = 64  # With only one counter, there is less to eliminate.
_PER_DIVISION = 4

# This holds each division in an expression, with its weight. None means that no counter moves it.
_Divisions = dict[Expr, int]


def is_too_difficult(stmt: Stmt) -> bool:
    """Return whether the statement is, or holds, a nest that isl must not be given."""
    if not isinstance(stmt, For):
        return any(map(is_too_difficult, stmt.substatements))
    is_innermost = not effects(stmt.body).has_loop
    return difficulty(stmt) > (MAX_INNERMOST_DIFFICULTY if is_innermost else MAX_DIFFICULTY)


def difficulty(loop: For) -> int:
    """Return the weight of the divisions in any one access and the bounds and branches around it.

    A division weighs a little more than the bits of its divisor and its coefficients.
    """
    return _Scale().statement(loop, {})


class _Scale:
    def __init__(self) -> None:
        self._moving: dict[str, _Divisions] = {}  # These are the counters, and lets made of them.

    def statement(self, stmt: Stmt, around: _Divisions) -> int:
        if isinstance(stmt, Block):
            return max((self.statement(inner, around) for inner in stmt.body), default=0)
        if isinstance(stmt, For | If):
            ends = (stmt.start, stmt.stop) if isinstance(stmt, For) else (stmt.condition,)
            around = around | (self._of_all(ends) or {})
        if isinstance(stmt, For):
            self._moving[stmt.var.name] = {}
        elif isinstance(stmt, Let) and (found := self._of(stmt.value)) is not None:
            self._moving[stmt.var.name] = found
        if stmt.substatements:
            return max(self.statement(inner, around) for inner in stmt.substatements)
        own = effects(stmt)
        groups = [x for table in (own.reads, own.writes) for each in table.values() for x in each]
        groups += [(stmt.condition,)] if isinstance(stmt, Check) else []
        return max(sum((around | (self._of_all(x) or {})).values()) for x in (*groups, ()))

    def _of_all(self, exprs: Iterable[Expr]) -> _Divisions | None:
        found = [divisions for expr in exprs if (divisions := self._of(expr)) is not None]
        return {key: n for divisions in found for key, n in divisions.items()} if found else None

    def _of(self, expr: Expr) -> _Divisions | None:
        if isinstance(expr, Var):
            return self._moving.get(expr.name)
        found = self._of_all(operands(expr) or ()) if expr.type in (INDEX, BOOL) else None
        match expr:
            case Binary(Op.FLOORDIV | Op.MOD, value, Const(divisor) as by) if found is not None:
                factors = (int(divisor), *Linear.of(value).terms.values())
                is_plain = factors[1:] == (1,)  # Nothing is multiplied by the divisor of `i // 64`.
                bits = 0 if is_plain else sum((abs(x) - 1).bit_length() for x in factors)
                return found | {Binary(Op.FLOORDIV, value, by): _PER_DIVISION + bits}
        return found
