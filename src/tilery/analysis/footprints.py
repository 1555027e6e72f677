"""Finds boxes that hold all the elements of a buffer that some code may write, or just those."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import Span, box_of, greatest, least, tidy
from tilery.analysis.integers.linear import Linear
from tilery.analysis.strides import mentions, slope
from tilery.ir.build import add, lt, max_, min_, not_, sub
from tilery.ir.expressions import Buffer, Const, Expr, Var
from tilery.ir.statements import Block, Call, For, If, Section, Stmt, Store

# This has a span for each axis, or None where any element may be written.
Footprint = tuple[Span | None, ...]
# This says whether an index is affine in these counters and in values that the code leaves alone.
IsAffine = Callable[[Expr, Iterable[Var]], bool]

_MAX_BOXES = 8  # More than so many are given as the whole buffer.


@dataclass(frozen=True)
class FullBox:
    """All of it is written if the conditions hold, and otherwise none."""

    spans: tuple[Span, ...]
    conditions: tuple[Expr, ...] = ()

    def only_if(self, condition: Expr) -> FullBox:
        return replace(self, conditions=tuple(dict.fromkeys((*self.conditions, condition))))

    def holds(self, box: Footprint, given: Iterable[Expr] = ()) -> bool:
        """Return whether it covers a box wherever the given conditions hold."""
        return set(self.conditions) <= set(given) and all(
            part and _is_at_most(span.start, part.start) and _is_at_most(part.stop, span.stop)
            for span, part in zip(self.spans, box, strict=True)
        )

    def union(self, other: FullBox) -> FullBox | None:
        """Return one box for the two, if one holds the other or they touch along an axis."""
        if self.holds(other.spans, other.conditions):
            return self
        if other.holds(self.spans, self.conditions):
            return other
        unlike = [(a, b) for a, b in zip(self.spans, other.spans, strict=True) if a != b]
        if len(unlike) != 1 or self.conditions != other.conditions:
            return None
        ((a, b),) = unlike
        if not (_is_at_most(a.start, b.stop) and _is_at_most(b.start, a.stop)):
            return None
        if not all(isinstance(span.length, Const) for span in (a, b)):
            return None
        whole = _joined(a, b)
        return replace(self, spans=tuple(whole if whole and x is a else x for x in self.spans))


def written_boxes(code: Stmt, buffer: Buffer, is_affine: IsAffine) -> list[Footprint]:
    """Return boxes in terms of what is in scope ahead of the code. They may exceed the buffer.

    Writes whose boxes differ only by constants share one.
    """
    merged: dict[object, Footprint] = {}
    for box in _boxes(code, buffer, (), is_affine):
        key = tuple(
            span and (_without_constant(span.start), _without_constant(span.stop)) for span in box
        )
        merged[key] = tuple(map(_joined, box, merged.get(key, box)))
    return list(merged.values()) if len(merged) <= _MAX_BOXES else [(None,) * buffer.rank]


def exact_boxes(code: Stmt, buffer: Buffer, is_affine: IsAffine) -> list[FullBox] | None:
    """Return boxes that hold just the elements that the code writes unless it fails, or None.

    Only such a box can be put back as it was without undoing what another thread has written.
    """
    full, partial = _coverage(code, buffer, (), is_affine)
    return None if partial or len(full) > _MAX_BOXES else full


def within(box: Footprint, shape: Sequence[Expr]) -> tuple[Span, ...]:
    """Return the part of a box that lies in a buffer of this shape."""
    return tuple(
        Span(max_(span.start, 0), min_(span.stop, extent)) if span else Span(Const(0), extent)
        for span, extent in zip(box, shape, strict=True)
    )


def _boxes(
    stmt: Stmt, buffer: Buffer, loops: tuple[For, ...], is_affine: IsAffine
) -> Iterator[Footprint]:
    if buffer not in effects(stmt).writes:
        return
    counters = [loop.var for loop in loops]

    def span_of(index: Expr) -> Span | None:
        if not is_affine(index, counters):
            return None
        box = box_of(loops)
        return Span(least(index, box), tidy(add(greatest(index, box), 1)))

    match stmt:
        case Store(indices=indices):
            yield tuple(map(span_of, indices))
        case Call(sections=sections):
            for part in sections:
                if isinstance(part, Section) and part.buffer is buffer and part.written:
                    axes = enumerate(part.indices)
                    yield tuple(None if n in part.spanned else span_of(x) for n, x in axes)
        case For(_, start, stop) if is_affine(start, counters) and is_affine(stop, counters):
            loops = (*loops, stmt)
    for inner in stmt.substatements:
        yield from _boxes(inner, buffer, loops, is_affine)


def _coverage(
    stmt: Stmt, buffer: Buffer, counters: tuple[Var, ...], is_affine: IsAffine
) -> tuple[list[FullBox], list[Footprint]]:
    """Return the boxes that one run of a statement fills, and those that it may write a part of."""
    found = effects(stmt)
    if buffer not in found.writes:
        return [], []

    def is_known(*indices: Expr) -> bool:
        return all(is_affine(index, counters) for index in indices)

    def around(code: Stmt) -> list[Footprint]:
        return written_boxes(code, buffer, lambda x, inner: is_affine(x, (*counters, *inner)))

    match stmt:
        case _ if found.jumps:
            pass
        case Store(_, indices, mask=None, rewrites=False) if is_known(*indices):
            return [FullBox(tuple(Span(tidy(x), tidy(add(x, 1))) for x in indices))], []
        case Block(body):
            parts = [_coverage(inner, buffer, counters, is_affine) for inner in body]
            full = _united([box for boxes, _ in parts for box in boxes])
            rest = (box for _, boxes in parts for box in boxes)
            return full, [box for box in rest if not any(x.holds(box) for x in full)]
        case If(condition, then, otherwise):
            sides = [_coverage(side, buffer, counters, is_affine) for side in (then, otherwise)]
            if sides[0] == sides[1]:
                return sides[0]
            if is_known(condition) and not any(mentions(x, condition) for x in counters):
                pairs = zip(sides, (condition, not_(condition)), strict=True)
                full = [box.only_if(test) for (boxes, _), test in pairs for box in boxes]
                return full, [box for _, boxes in sides for box in boxes]
        case For(var, start, stop, body, step=1) if is_known(start, stop):
            full, partial = _coverage(body, buffer, (*counters, var), is_affine)
            swept = [box for inner in full if (box := _swept(inner, stmt))]
            if not partial and len(swept) == len(full):
                return swept, []
    return [], around(stmt)


def _swept(box: FullBox, loop: For) -> FullBox | None:
    """Return the box that all the iterations fill, if they do fill one."""
    counter, runs = loop.var, lt(loop.start, loop.stop)
    moving = [span for span in box.spans if mentions(counter, span.start, span.stop)]
    if len(moving) > 1 or mentions(counter, *box.conditions):
        return None
    if not moving:
        return box.only_if(runs)
    (span,) = moving
    length, step = span.length, slope(span.start, counter)
    if not (step and isinstance(length, Const) and abs(step) <= length.value):
        return None
    counters = {counter: Span(loop.start, loop.stop)}
    whole = Span(least(span.start, counters), greatest(span.stop, counters))
    result = replace(box, spans=tuple(whole if x is span else x for x in box.spans))
    return result if abs(step) == length.value else result.only_if(runs)


def _united(boxes: Iterable[FullBox]) -> list[FullBox]:
    """Return the same elements in fewer boxes."""
    result: list[FullBox] = []
    for box in boxes:
        for old in result.copy():
            if union := old.union(box):
                result.remove(old)
                box = union
        result.append(box)
    return result


def _is_at_most(a: Expr, b: Expr) -> bool:
    difference = Linear.of(b) - Linear.of(a)
    return not difference.terms and difference.constant >= 0


def _without_constant(index: Expr) -> Expr:
    return tidy(sub(index, Linear.of(index).constant))


def _joined(a: Span | None, b: Span | None) -> Span | None:
    if a is None or b is None:
        return None

    def constant(index: Expr) -> int:
        return Linear.of(index).constant

    return Span(min(a.start, b.start, key=constant), max(a.stop, b.stop, key=constant))
