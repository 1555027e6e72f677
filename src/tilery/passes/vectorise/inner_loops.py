"""One scalar loop that takes every lane through its own range."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tilery.ir.build import cast, const, le, lt, min_, select, sub
from tilery.ir.effects import effects
from tilery.ir.expressions import Binary, Const, Expr, Op, Ramp, Reduce
from tilery.ir.statements import For, Let, Stmt
from tilery.ir.types import INDEX, UINT64
from tilery.passes.vectorise.masks import Mask
from tilery.passes.vectorise.temporaries import Temporaries
from tilery.passes.vectorise.widen import Widener, is_uniform, spread

_ENDLESS = 1 << 62  # stands for any longer range, which only a `break` can end


@dataclass(frozen=True)
class Rounds:
    loop: For  # with scalar bounds, and the body still to be widened
    counter: Let | None = None  # the source's counter, if it is not the loop's
    running: Expr | None = None  # the lanes whose range holds this round


def plan_rounds(
    out: list[Stmt], loop: For, values: Widener, mask: Mask, names: Temporaries
) -> Rounds:
    """Appends to `out` what must be computed ahead of the loop."""
    width = values.width
    start, stop = values.widen(loop.start, mask), values.widen(loop.stop, mask)
    if is_uniform(start, stop):
        return Rounds(replace(loop, start=start, stop=stop))

    def fixed(hint: str, value: Expr) -> Expr:
        if isinstance(value, Ramp):
            return Ramp(fixed(hint, value.base), fixed("stride", value.stride), width)
        return names.let(out, hint, value, loop.loc)

    def extreme(op: Op, value: Expr, inactive: int) -> Expr:
        return Reduce(op, mask.blend(value, const(inactive, value.type)))

    start, stop = fixed("start", start), fixed("stop", stop)
    starts, stops = spread(start, width), spread(stop, width)
    least, greatest = INDEX.limits

    # The counter stays uniform, and lanes join or leave as it passes their bounds.
    counter = spread(loop.var, width)
    if is_uniform(start):
        shared = replace(loop, start=start, stop=extreme(Op.MAX, stops, least))
        return Rounds(shared, running=lt(counter, stops))
    if _is_triangular(start, stop) and loop.step == 1 and not effects(loop.body).exits:
        shared = replace(loop, start=extreme(Op.MIN, starts, greatest), stop=stop)
        return Rounds(shared, running=le(starts, counter))

    # Each lane has its own counter, and they advance together.
    offset = names.fresh("offset")
    own = Let(loop.var, values.combine(Binary(Op.ADD, start, offset)), loc=loop.loc)
    length = min_(cast(sub(stops, starts), UINT64.with_lanes(width)), _ENDLESS)
    span = fixed("span", select(lt(starts, stops), cast(length, starts.type), 0))
    running = lt(spread(offset, width), span)
    together = replace(loop, var=offset, start=Const(0), stop=extreme(Op.MAX, span, 0))
    return Rounds(together, own, running)


def _is_triangular(start: Expr, stop: Expr) -> bool:
    return isinstance(start, Ramp) and start.stride == Const(1) and is_uniform(stop)
