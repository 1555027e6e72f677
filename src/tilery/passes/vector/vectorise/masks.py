"""Describes which lanes are active."""

from __future__ import annotations

from dataclasses import dataclass

from tilery.ir.build import and_, const, not_, or_
from tilery.ir.expressions import Expr, Op, Reduce, Select
from tilery.ir.types import BOOL


@dataclass(frozen=True)
class Mask:
    width: int
    value: Expr | None = None  # None stands for every lane.
    nonempty: bool = True  # At least one lane is known to be active.

    @property
    def lanes(self) -> Expr:
        return self.value or const(1, BOOL.with_lanes(self.width))

    @property
    def any(self) -> Expr:
        return Reduce(Op.OR, self.lanes)

    def where(self, condition: Expr) -> Expr:
        """Return the active lanes in which the condition holds."""
        return condition if self.value is None else and_(self.value, condition)

    def implies(self, condition: Expr) -> Expr:
        return condition if self.value is None else or_(not_(self.value), condition)

    def blend(self, active: Expr, inactive: Expr) -> Expr:
        return active if self.value is None else Select(self.value, active, inactive)
