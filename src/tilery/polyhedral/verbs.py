"""Works out the times at which statements run under the verbs `tile`, `reorder` and `skew`.

Each statement has a list of axes, outermost first. Neighbours share a loop as far as their lists
agree, so a loop is distributed wherever a verb treats its statements differently.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tilery.ir.build import add, floordiv, mul
from tilery.ir.expressions import Const, Expr
from tilery.polyhedral.scop import Loop, Scop
from tilery.syntax.schedules import Action, Verb


@dataclass(frozen=True)
class TimeAxis:
    name: str
    value: Expr
    origin: Loop


class TimeBuilder:
    def __init__(self, scop: Scop) -> None:
        self.axes = [[TimeAxis(x.name, x.var, x) for x in stmt.loops] for stmt in scop.statements]

    def apply(self, verb: Verb) -> bool:
        """Apply a verb, and return whether any statement lies in all of its loops."""
        named = [[axis for axis in axes if axis.name in verb.loops] for axes in self.axes]
        roots = {own[0] for own in named if {axis.name for axis in own} == set(verb.loops)}
        for axes, own in zip(self.axes, named, strict=True):
            if own and own[0] in roots:
                _change(axes, own, verb)
        return bool(roots)

    def names(self) -> tuple[tuple[str, ...], ...]:
        """Return, for each dimension of each statement's time, the name of its loop if any."""
        return tuple(tuple(x for axis in axes for x in ("", axis.name)) for axes in self.axes)

    def times(self) -> tuple[tuple[Expr, ...], ...]:
        """Return each statement's time: its place among its neighbours, an axis, and so on."""
        times: list[tuple[Expr, ...]] = []
        places: list[int] = []
        for axes, before in zip(self.axes, [None, *self.axes], strict=False):
            shared = 0
            while before and axes[shared:] and axes[shared : shared + 1] == before[shared:][:1]:
                shared += 1
            places = [*places[:shared], places[shared] + 1] if places else [0]
            places += [0] * (len(axes) - shared)
            pairs = zip(places, axes, strict=False)
            time = (part for place, axis in pairs for part in (Const(place), axis.value))
            times.append((*time, Const(places[-1])))
        return tuple(times)


def with_ties_in_source_order(
    times: Sequence[tuple[Expr, ...]], scop: Scop
) -> list[tuple[Expr, ...]]:
    """Return the statements' times, lengthened so that those that are equal keep their order."""
    length, source = max(map(len, times)), TimeBuilder(scop).times()
    pairs = zip(times, source, strict=True)
    return [(*time, *[Const(0)] * (length - len(time)), *ties) for time, ties in pairs]


def _change(axes: list[TimeAxis], own: Sequence[TimeAxis], verb: Verb) -> None:
    places = [axes.index(axis) for axis in own]
    ordered = sorted(own, key=lambda axis: verb.loops.index(axis.name))
    match verb.action:
        case Action.TILE:
            sizes = dict(zip(verb.loops, verb.numbers, strict=True))
            axes[places[0] : places[0]] = [
                TimeAxis(f"{axis.name}_tile", floordiv(axis.value, sizes[axis.name]), axis.origin)
                for axis in ordered
            ]
        case Action.REORDER:
            for place, axis in zip(places, ordered, strict=True):
                axes[place] = axis
        case Action.SKEW if len({axis.name for axis in own}) == len(own) == 2:
            skewed, by = ordered
            shift = mul(by.value, verb.numbers[0]) if verb.numbers else by.value
            axes[axes.index(skewed)] = replace(skewed, value=add(skewed.value, shift))
