"""Judges how well a nest's loops walk along memory, and in which other orders they may run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tilery.analysis.integers.boxes import Span, box_of, constant_trips, greatest, least, tidy
from tilery.analysis.strides import mentions
from tilery.ir.build import add, mul
from tilery.ir.expressions import Var
from tilery.polyhedral.hyperplanes import Hyperplane, permutable_band
from tilery.polyhedral.scop import Branch, Control, Loop, Statement
from tilery.schedule.nest import Nest


def is_short(nest: Nest, loop: Loop) -> bool:
    return (trips := constant_trips(loop.node)) is not None and trips <= nest.policy.short_trips


def is_rectangular(loops: Sequence[Loop]) -> bool:
    return not any(mentions(a.var, b.node.start, b.node.stop) for a in loops for b in loops)


def jumps(nest: Nest, statements: Iterable[Statement], counter: Var) -> int:
    """Return how badly the counter would do as the innermost. A scattered write counts double."""
    return sum(
        1 + access.write
        for stmt in statements
        for access in stmt.accesses
        if nest.layout.jumps(access.buffer, access.subscripts, counter)
    )


def sunk_controls(controls: Sequence[Control]) -> tuple[Control, ...] | None:
    """Return the controls with the first loop after the last, or None if bounds forbid that."""
    root, *others = controls
    assert isinstance(root, Loop)
    depth = len(others)
    while depth and isinstance(others[depth - 1], Branch):
        depth -= 1
    outside, inside = others[:depth], others[depth:]
    if any(mentions(root.var, *control.conditions) for control in outside):
        return None
    return (*outside, root, *inside)


def skewed_spans(nest: Nest, skew: int) -> tuple[Span, Span]:
    """Return the ranges of the outer counter `i`, and of `j + skew * i` for the next counter."""
    outer, inner = (loop.node for loop in nest.perfect_loops[:2])
    box, skewed = box_of([outer, inner]), tidy(add(inner.var, mul(outer.var, skew)))
    return box[outer.var], Span(least(skewed, box), tidy(add(greatest(skewed, box), 1)))


def reschedulable_band(nest: Nest, max_skew: int = 0) -> list[Hyperplane]:
    """Return the hyperplanes by which `Reschedule` may reorder an isolated nest."""
    if nest.scop.privates or len(nest.scop.statements) > nest.policy.max_rescheduled_statements:
        return []
    return permutable_band(nest.dependences, nest.deepest[0], max_skew)
