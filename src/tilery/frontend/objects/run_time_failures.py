"""Lets a handler see what the run-time library would raise, from where no jump leads to it.

Each failure is foreseen by a check, which is emitted only where a handler is there to see it.
Ctrl-C is kept meanwhile, and tested at the end of each step of a loop and of the `try`.
"""

from __future__ import annotations

from collections.abc import Iterable

from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.drafts import Compound, Draft
from tilery.frontend.objects.raising import is_caught
from tilery.ir.expressions import Const, Expr
from tilery.ir.intrinsics import Intrinsic, intrinsic
from tilery.ir.statements import Call, For, HostCall, Stmt, While
from tilery.ir.types import BOOL, INDEX, Type

_PROBED_BYTES = 1 << 30  # A smaller array is taken to fit.


def _ask(b: Builder, which: Intrinsic, type_: Type, *args: Expr) -> Expr:
    b.emit(intrinsic(which, *args, result=(answer := b.fresh(which.value, type_))))
    return answer


def check_depth(b: Builder) -> None:
    """Emit this before a recursive call."""
    if is_caught(b, RecursionError):
        has_depth = expr_builders.lt(0, _ask(b, Intrinsic.CALLS_LEFT, INDEX))
        b.check(has_depth, RecursionError, "maximum recursion depth exceeded")


def check_memory(b: Builder, count: Expr, step: int, message: str, *values: Expr) -> None:
    """Emit this before so many items of `step` bytes are allocated. The product must fit."""
    if b.translation.has_device or not is_caught(b, MemoryError):
        return
    size = b.let(expr_builders.mul(expr_builders.cast(count, INDEX), step))
    if not isinstance(size, Const) or size.value > _PROBED_BYTES:
        with b.when(expr_builders.lt(_PROBED_BYTES, size), rare=True):
            b.check(_ask(b, Intrinsic.HAS_MEMORY, BOOL, size), MemoryError, message, *values)


def sees_interrupts(b: Builder) -> bool:
    return not b.translation.has_device and is_caught(b, KeyboardInterrupt)


def watch_interrupts(b: Builder, watches: bool) -> None:
    b.emit(intrinsic(Intrinsic.WATCH_INTERRUPTS, Const(int(watches))))


def take_interrupt(b: Builder) -> None:
    has_come = _ask(b, Intrinsic.TAKE_INTERRUPT, BOOL)
    b.check(expr_builders.not_(has_come), KeyboardInterrupt, "")


def end_step(b: Builder, *, is_while: bool) -> None:
    """Emit this at the end of a loop's body. A perfect nest is one step, and stays as it is."""
    if sees_interrupts(b) and (is_while or not _is_perfect_nest(b.draft)):
        take_interrupt(b)


def may_take_long(code: Iterable[Stmt]) -> bool:
    return any(isinstance(x, For | While | Call | HostCall) for x in code)


def _is_perfect_nest(body: Draft) -> bool:
    slow = [x for x in body.statements() if may_take_long([x])]
    return all(isinstance(x, For) for x in slow) and len(slow) == _depth(body)


def _depth(body: Draft) -> int:
    compounds = (x for x in body.spliced() if isinstance(x, Compound))
    depths = (isinstance(x.head, For) + _depth(y) for x in compounds for y in x.bodies.values())
    return max(depths, default=0)
