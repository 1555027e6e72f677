"""Makes variables for the vectoriser's own values."""

from __future__ import annotations

from tilery.ir.expressions import Const, Expr
from tilery.ir.names import Names
from tilery.ir.statements import Let, Stmt
from tilery.location import Location


class Temporaries(Names):
    def let(self, out: list[Stmt], stem: str, value: Expr, loc: Location | None) -> Expr:
        """Return the value as it is now, in a form that is cheap to repeat."""
        if isinstance(value, Const):
            return value
        var = self.fresh(stem, value.type)
        out.append(Let(var, value, loc=loc))
        return var
