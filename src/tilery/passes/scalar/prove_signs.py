"""Drop the checks that the sign of a float proves, so that their loops cannot fail.

    s = dx * dx + dy * dy            s = dx * dx + dy * dy
    check not s < 0.0        ->      r = sqrt(s)
    r = sqrt(s)

The same goes for the logarithm of a positive number, a division by one, and the exponential of a
number that is not positive.
"""

from __future__ import annotations

import math
from functools import cached_property

from tilery.analysis.definitions import Definitions
from tilery.analysis.effects import effects
from tilery.analysis.signs import ZEROS, Sign, Signs
from tilery.ir.expressions import Binary, Cast, Const, Expr, Math, Op, Unary, UnaryOp
from tilery.ir.statements import Block, Check, Function, Stmt
from tilery.ir.variables import with_body
from tilery.ir.visit import rewrite_statements

# A float passes its comparison with zero only if it has one of these signs.
_NEEDED = {Op.LT: {Sign.NEGATIVE}, Op.LE: {Sign.NEGATIVE, *ZEROS}, Op.EQ: ZEROS}


def prove_signs(function: Function) -> Function:
    """Rewrite simplified code. The result needs simplifying."""
    if not effects(function.body).checks:
        return function
    prover = _Prover(function)

    def rule(stmt: Stmt) -> Stmt:
        return Block() if isinstance(stmt, Check) and prover.always(stmt.condition) else stmt

    return with_body(function, rewrite_statements(function.body, rule))


class _Prover:
    def __init__(self, function: Function) -> None:
        self._function = function

    @cached_property
    def _signs(self) -> Signs:
        return Signs(self._function)

    @cached_property
    def _definitions(self) -> Definitions:
        return Definitions(self._function)

    def always(self, condition: Expr) -> bool:
        match condition:
            case Unary(UnaryOp.NOT, opposite):
                return self._never(opposite)
            case Binary(Op.NE, a, b):
                return self._never(Binary(Op.EQ, a, b))
            case Cast(x) if x.type.is_float:
                return self._signs.of(x).isdisjoint(ZEROS)
        return False

    def _never(self, condition: Expr) -> bool:
        match condition:
            case Binary(Op.AND, a, b):
                return self._never(a) or self._never(b)
            case Binary(op, x, Const(0)) if op in _NEEDED and x.type.is_float:
                return self._signs.of(x).isdisjoint(_NEEDED[op])
            case Binary(Op.EQ, Unary(UnaryOp.ABS, x), Const(math.inf)):
                match self._definitions.resolve(x):
                    case Math("exp" | "exp2" | "expm1", (power,)):
                        return Sign.POSITIVE not in self._signs.of(power)
        return False
