"""Finds boxes that hold all the elements of a buffer that some code may write."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import Span, box_of, greatest, least, tidy
from tilery.analysis.integers.linear import Linear
from tilery.ir.build import add, max_, min_, sub
from tilery.ir.expressions import Buffer, Const, Expr, Var
from tilery.ir.statements import Call, For, Section, Stmt, Store

# This has a span for each axis, or None where any element may be written.
Footprint = tuple[Span | None, ...]
# This says whether an index is affine in these counters and in values that the code leaves alone.
IsAffine = Callable[[Expr, Iterable[Var]], bool]

_MAX_BOXES = 8  # More than so many are given as the whole buffer.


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


def _without_constant(index: Expr) -> Expr:
    return tidy(sub(index, Linear.of(index).constant))


def _joined(a: Span | None, b: Span | None) -> Span | None:
    if a is None or b is None:
        return None

    def constant(index: Expr) -> int:
        return Linear.of(index).constant

    return Span(min(a.start, b.start, key=constant), max(a.stop, b.stop, key=constant))
