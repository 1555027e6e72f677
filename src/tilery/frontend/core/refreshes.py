"""The statements by which a loop that waits sees what other threads do to mutable objects."""

from __future__ import annotations

from dataclasses import replace

from tilery.errors import UnsupportedValueError
from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.ir.expressions import Const
from tilery.ir.intrinsics import Intrinsic, intrinsic
from tilery.ir.statements import CallSummary, Check, Stmt
from tilery.location import Location

_CANNOT_FOLLOW = (
    "while this loop waited, a list or another object has changed in a way that compiled code "
    "cannot follow; it follows only values that keep their types, and that it does not write itself"
)


def refresh(b: Builder, loc: Location | None, *, has_flag: bool) -> tuple[Stmt, Stmt]:
    """Return a call of `refreshing.refresh_shadows`, and the check of its result."""
    b.translation.watched.refreshes = True
    followed, flag, effects = b.fresh("followed"), Const(int(has_flag)), CallSummary(draws=False)
    call = intrinsic(Intrinsic.REFRESH_SHADOWS, flag, result=followed, effects=effects)
    check = Check(expr_builders.ne(followed, 0), UnsupportedValueError, _CANNOT_FOLLOW, loc=loc)
    return replace(call, loc=loc), check
