"""Estimates how hard a nest would be for isl, before isl sees it.

isl counts its operations, but not the size of its numbers. Each division of counters adds a
variable to every set, and eliminating those multiplies their coefficients together. With a dozen
divisions one call can take over a minute, within any budget, and cannot be interrupted.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tilery.analysis.effects import effects
from tilery.analysis.integers.affine import conjuncts, operands
from tilery.analysis.integers.linear import Linear
from tilery.ir.expressions import Binary, Const, Expr, Op, Var, Wide
from tilery.ir.statements import Check, For, If, Let, Stmt
from tilery.ir.types import BOOL, INDEX

# These limits were set by timing random nests: the first slow ones lie well beyond them.
MAX_NEST_WEIGHT = 40
MAX_INNERMOST_WEIGHT = 64  # With only one counter, there is less to eliminate.
MAX_EXACT_WEIGHT = 16  # Past this, the guard on a check is sufficient rather than exact.
MAX_TIME_WEIGHT = 330  # A user's own schedule is worth about a minute.
_PER_DIVISION = 4

_Divisions = dict[Expr, int]  # It holds each distinct division, with its weight.


def weight(*exprs: Expr) -> int:
    """Return the total weight of the divisions in affine expressions.

    A division weighs a little more than the bits of its coefficients and its divisor.
    """
    return sum(_Scale().of_all(exprs).values())


def weight_of_time(time: Sequence[Expr]) -> int:
    """Return the weight of the divisions that tile one statement.

    Two levels of tiles of one loop are harder unless one size divides the other. Tiles of a skewed
    loop are easier if their sizes are powers of two.
    """
    total = 0
    levels: dict[Expr, list[int]] = {}
    for division in _Scale().of_all(time):
        assert isinstance(division, Binary) and isinstance(division.b, Const)
        factors = list(Linear.of(division.a).terms.values())
        size, others = int(division.b.value), levels.setdefault(division.a, [])
        total += _PER_DIVISION + sum(2 for other in others if size % other and other % size)
        if factors != [1]:
            total += 3 * _bits(_odd_part(size)) + sum(_bits(_odd_part(x)) for x in factors)
        others.append(size)
    return total


def is_too_difficult(stmt: Stmt) -> bool:
    """Return whether the statement is, or holds, a nest that isl must not be given."""
    if not isinstance(stmt, For):
        return any(map(is_too_difficult, stmt.substatements))
    limit = MAX_NEST_WEIGHT if effects(stmt.body).has_loop else MAX_INNERMOST_WEIGHT
    return _Scale().heaviest(stmt, {}) > limit


class _Scale:
    """Finds the divisions in affine expressions, through the lets that it has passed."""

    def __init__(self) -> None:
        self._lets: dict[str, _Divisions | None] = {}

    def heaviest(self, stmt: Stmt, around: _Divisions) -> int:
        """Return the greatest weight of an access with the bounds and branches around it."""
        if isinstance(stmt, For):
            around = around | self.of_all((stmt.start, stmt.stop))
        elif isinstance(stmt, If):
            around = around | self.of_all(conjuncts(stmt.condition))
        elif isinstance(stmt, Let):
            self._lets[stmt.var.name] = self._of(stmt.value)
        if stmt.substatements:
            return max(self.heaviest(inner, around) for inner in stmt.substatements)
        own = effects(stmt)
        groups = [x for table in (own.reads, own.writes) for each in table.values() for x in each]
        groups.append(tuple(conjuncts(stmt.condition)) if isinstance(stmt, Check) else ())
        return max(sum((around | self.of_all(group)).values()) for group in groups)

    def of_all(self, exprs: Iterable[Expr]) -> _Divisions:
        return {key: n for expr in exprs for key, n in (self._of(expr) or {}).items()}

    def _of(self, expr: Expr) -> _Divisions | None:
        """Return None if the expression is not affine, and so never reaches isl."""
        if isinstance(expr, Var):
            return self._lets.get(expr.name, {})
        if isinstance(expr, Wide):  # The guard will leave only its narrow form.
            return self._of(expr.narrow)
        parts = operands(expr) if expr.type in (INDEX, BOOL) else None
        if parts is None:
            return None if effects(expr).reads else {}
        found: _Divisions = {}
        for part in parts:
            if (divisions := self._of(part)) is None:
                return None
            found |= divisions
        match expr:
            case Binary(Op.FLOORDIV | Op.MOD, value, Const(divisor) as by):
                factors = list(Linear.of(value).terms.values())
                # Nothing is multiplied by the divisor of `i // 100`.
                bits = 0 if factors == [1] else sum(map(_bits, (int(divisor), *factors)))
                found[Binary(Op.FLOORDIV, value, by)] = _PER_DIVISION + bits
        return found


def _bits(number: int) -> int:
    return (abs(number) - 1).bit_length()


def _odd_part(number: int) -> int:
    return number // (number & -number)
