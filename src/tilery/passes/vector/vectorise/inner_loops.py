"""Finds one scalar loop that takes every lane through its own range."""

from __future__ import annotations

from dataclasses import dataclass, replace

from tilery.analysis.cost import cost
from tilery.analysis.effects import effects
from tilery.ir.build import add, and_, cast, const, le, lt, min_, select, sub
from tilery.ir.expressions import Binary, Broadcast, Const, Expr, Op, Ramp, Reduce
from tilery.ir.statements import For, Let, Stmt
from tilery.ir.types import INDEX, UINT64
from tilery.passes.vector.vectorise.masks import Mask
from tilery.passes.vector.vectorise.temporaries import Temporaries
from tilery.passes.vector.vectorise.widen import Widener, is_uniform, spread

_ENDLESS = 1 << 62  # It stands for any longer range, which only a `break` can end.
_MAX_REPEATED_COST = 60


@dataclass(frozen=True)
class SharedLoop:
    loop: For  # It has scalar bounds, and its body is still to be widened.
    counter: Let | None = None  # This is the source's counter, if it is not the loop's.
    running: Expr | None = None  # The ranges of these lanes hold this iteration.
    everyone: Expr | None = None  # This scalar holds if all the lanes' ranges are sure to.
    has_gaps: bool = False  # There may be iterations in which no lane runs.


def share_loop(
    out: list[Stmt], loop: For, values: Widener, mask: Mask, names: Temporaries
) -> SharedLoop:
    """Return the shared loop, and append to `out` what must be computed ahead of it."""
    width = values.width
    start, stop = values.widen(loop.start, mask), values.widen(loop.stop, mask)
    if is_uniform(start, stop):
        return SharedLoop(replace(loop, start=start, stop=stop))

    # Lanes may then wait for their first iteration, which keeps their counters side by side.
    follows_lanes = loop.step == 1 and _follows_lanes(start) and not effects(loop.body).exits
    is_clamped = not isinstance(start, Ramp)

    def fixed(hint: str, value: Expr) -> Expr:
        if isinstance(value, Ramp):
            return Ramp(fixed(hint, value.base), fixed("stride", value.stride), width)
        return names.let(out, hint, value, loop.loc)

    def extreme(op: Op, value: Expr, inactive: int) -> Expr:
        return Reduce(op, mask.blend(value, const(inactive, value.type)))

    start, stop = fixed("start", start), fixed("stop", stop)
    starts, stops = spread(start, width), spread(stop, width)
    least, greatest = INDEX.limits

    def common(at: Expr, first: Expr, last: Expr) -> Expr | None:
        """Return whether a counter between these bounds is in range in every lane."""
        if mask.value is not None or not _is_worth_two_bodies(loop):
            return None
        low = first if is_uniform(first) else fixed("low", Reduce(Op.MAX, first))
        high = last if is_uniform(last) else fixed("high", Reduce(Op.MIN, last))
        return and_(le(low, at), lt(at, high))

    # The counter stays uniform, and lanes join or leave as it passes their bounds.
    counter = spread(loop.var, width)
    if is_uniform(start):
        shared = replace(loop, start=start, stop=extreme(Op.MAX, stops, least))
        return SharedLoop(
            shared, running=lt(counter, stops), everyone=common(loop.var, start, stop)
        )
    if follows_lanes and is_uniform(stop):
        shared = replace(loop, start=extreme(Op.MIN, starts, greatest), stop=stop)
        return SharedLoop(
            shared, running=le(starts, counter), everyone=common(loop.var, start, stop)
        )

    # Each lane has its own counter, and they advance together.
    offset = names.fresh("offset")
    own = Let(loop.var, values.combine(Binary(Op.ADD, start, offset)), loc=loop.loc)
    length = min_(cast(sub(stops, starts), UINT64.with_lanes(width)), _ENDLESS)
    span = fixed("span", select(lt(starts, stops), cast(length, starts.type), 0))
    if follows_lanes and is_clamped:
        origin = fixed("origin", extreme(Op.MIN, starts, greatest))
        early = fixed("early", sub(starts, Ramp(origin, Const(1), width)))
        late = fixed("late", add(early, span))
        first, last = extreme(Op.MIN, early, greatest), extreme(Op.MAX, late, least)
        own = replace(own, value=Ramp(add(origin, offset), Const(1), width))
        running = and_(le(early, spread(offset, width)), lt(spread(offset, width), late))
        sliding = replace(loop, var=offset, start=first, stop=last)
        return SharedLoop(sliding, own, running, common(offset, early, late), has_gaps=True)
    running = lt(spread(offset, width), span)
    together = replace(loop, var=offset, start=Const(0), stop=extreme(Op.MAX, span, 0))
    return SharedLoop(together, own, running, common(offset, Const(0), span))


def _follows_lanes(start: Expr) -> bool:
    """Return whether it rises by 1 from lane to lane, except where it is clamped."""
    match start:
        case Binary(Op.MAX, Broadcast() | Const(), moving) | Binary(
            Op.MAX, moving, Broadcast() | Const()
        ):
            return _follows_lanes(moving)
    return isinstance(start, Ramp) and start.stride == Const(1)


def _is_worth_two_bodies(loop: For) -> bool:
    found = effects(loop.body)
    return not found.has_loop and not found.exits and cost(loop.body) <= _MAX_REPEATED_COST
