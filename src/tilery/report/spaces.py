"""Planes through a nest's iteration space, with what the compiled code does in them.

The function is compiled again with tiles of a few elements, and traced for sizes to match.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import combinations, pairwise

from tilery.errors import CompileError
from tilery.ir.expressions import Const, Expr, Var
from tilery.ir.statements import Block, Store
from tilery.ir.types import INDEX
from tilery.ir.visit import free_vars, statements
from tilery.location import Location
from tilery.polyhedral.evaluate import evaluate
from tilery.polyhedral.scop import Loop, Scop
from tilery.remarks import Topic
from tilery.report.compilation import Compilation
from tilery.report.trace import Element, Event, TooLongError, Tracer
from tilery.schedules import Saved, Verb

Point = tuple[int, int]  # row, column

MAX_NESTS = 6
_SIDES = {2: 10, 3: 8, 4: 5}  # by depth
_MAX_POINTS = 400
_LEAST_TILE = 3  # points, on average
_TILINGS = (Topic.TILING, Topic.TIME_TILING, Topic.WAVEFRONT, Topic.REGISTER_TILING)


@dataclass(frozen=True)
class Plane:
    loc: Location | None
    axes: tuple[str, str]
    fixed: Mapping[str, int]  # the other loops' variables
    points: list[Point]
    arrows: list[tuple[Point, Point]]
    order: dict[Point, int]  # empty if the new code no longer has the source's iterations
    tiles: dict[Point, int]


def planes(compilation: Compilation) -> Iterator[Plane]:
    small = cache(partial(_recompiled, compilation))
    for scop in [scop for scop in compilation.scops if scop.depth in _SIDES][:MAX_NESTS]:
        values = _shrunk(compilation, _SIDES[scop.depth])
        with suppress(TooLongError):
            found = list(_planes_of(scop, compilation, small(debug=False), values))
            # Register tiles have no single iterations; a debug build has the tiles around them.
            if not all(plane.order for plane in found):
                found = list(_planes_of(scop, compilation, small(debug=True), values))
            yield from found


def _recompiled(compilation: Compilation, debug: bool) -> Compilation:
    options = replace(
        compilation.options,
        debug=debug or compilation.options.debug,
        tuning=replace(compilation.options.tuning, small_tiles=True),
        schedule=tuple(map(_with_small_tiles, compilation.options.schedule)),
    )
    try:
        return Compilation.of(compilation.function, compilation.arguments, options)
    except CompileError:  # the user's schedule is legal only as it was given
        return compilation


def _with_small_tiles(part: Verb | Saved) -> Verb | Saved:
    if not (isinstance(part, Verb) and part.name == "tile"):
        return part
    return replace(part, numbers=tuple(min(size, _LEAST_TILE) for size in part.numbers))


def _shrunk(compilation: Compilation, side: int) -> dict[Expr, Const]:
    values = {}
    for var, slot in compilation.slots.items():
        if var.type == INDEX:
            number = side if slot.value is None else slot.value
            values[var] = Const(side if slot.role == "shape" else min(number, side))
        elif slot.value is not None and not slot.array:
            values[var] = Const(slot.value, type=var.type)
    return values


def _planes_of(
    scop: Scop, whole: Compilation, small: Compilation, values: dict[Expr, Const]
) -> Iterator[Plane]:
    main = max(scop.statements, key=lambda stmt: len(stmt.loops))
    names = [loop.name for loop in main.loops]
    stores = {s.loc for s in statements(*scop.body) if isinstance(s, Store)}
    new = Tracer(values, stores)
    new.run(small.planned.functions[0].body)
    old = Tracer(values, stores)
    for name in free_vars(*scop.body).keys() & whole.lets:  # they stand before the nest
        old.values[name] = evaluate(whole.expanded(Var(name)), values.get)
    old.run(Block(scop.body))
    loops = {loop.node.loc for loop in scop.loops}
    is_tiled = any(r.done and r.topic in _TILINGS and r.loc in loops for r in small.remarks)
    is_tiled |= any(isinstance(x, Saved) or x.name == "tile" for x in small.options.schedule)
    shown = [event for event in old.events if event.variables.keys() >= set(names)]
    if not shown or len(set(names)) < len(names):
        return
    edges = list(_edges(old.events))
    ran = [event for event in new.events if event.loc == shown[0].loc]
    for axes in combinations(names, 2) if len(names) <= 3 else pairwise(names):
        fixed = {name: shown[len(shown) // 2].variables[name] for name in names if name not in axes}
        plane = Plane(main.loops[0].node.loc, axes, fixed, [], [], {}, {})
        plane.points.extend({point: None for event in shown if (point := _point(plane, event))})
        ends = ((_point(plane, a), _point(plane, b)) for a, b in edges)
        plane.arrows.extend({(a, b): None for a, b in ends if a and b and a != b})
        first = {point: event for event in reversed(ran) if (point := _point(plane, event))}
        if first.keys() >= {p for e in shown if e.loc == shown[0].loc and (p := _point(plane, e))}:
            timeline = {point: None for event in ran if (point := _point(plane, event))}
            plane.order.update({point: n for n, point in enumerate(timeline, 1)})
            plane.tiles.update(
                _tiles({point: first[point] for point in timeline}) if is_tiled else {}
            )
        if 1 < len(plane.points) <= _MAX_POINTS:
            yield plane


def _point(plane: Plane, event: Event) -> Point | None:
    row, column = map(event.variables.get, plane.axes)
    is_within = all(event.variables.get(name) == n for name, n in plane.fixed.items())
    return (row, column) if is_within and row is not None and column is not None else None


def _edges(events: Sequence[Event]) -> Iterator[tuple[Event, Event]]:
    """From each write to its reads, and from those, or else itself, to the next write."""
    writers: dict[Element, Event] = {}
    readers: dict[Element, list[Event]] = {}
    for event in events:
        for element in event.reads:
            readers.setdefault(element, []).append(event)
            if element in writers:
                yield writers[element], event
        if element_written := event.write:
            earlier = readers.pop(element_written, None) or [writers.get(element_written, event)]
            yield from ((before, event) for before in earlier)
            writers[element_written] = event


def _tiles(events: Mapping[Point, Event]) -> dict[Point, int]:
    """A tile is one iteration of the innermost added loop that still holds a patch of points."""
    best: dict[Point, int] = {}
    for depth in range(1, max((len(event.loops) for event in events.values()), default=0)):
        numbers: dict[object, int] = {}
        tiles = {
            point: numbers.setdefault(
                tuple((id(loop), n) for loop, n in event.loops[:depth]), len(numbers)
            )
            for point, event in events.items()
        }
        is_added = all(
            Loop(e.loops[:depth][-1][0]).name not in e.variables for e in events.values() if e.loops
        )
        rows = {(tile, point[0]) for point, tile in tiles.items()}
        columns = {(tile, point[1]) for point, tile in tiles.items()}
        is_patch = len(numbers) < min(len(rows), len(columns))
        is_finer = len(numbers) > 1 and (is_patch or not best)
        if is_added and is_finer and len(events) >= _LEAST_TILE * len(numbers):
            best = tiles
    return best
