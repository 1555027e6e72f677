"""Planes through a nest's iteration space, with what the compiled code does in them.

The function is compiled again with tiles of a few elements, and traced for sizes to match.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import combinations, pairwise

from tilery.analysis.integers.constants import evaluate
from tilery.errors import CompileError
from tilery.ir.expressions import Const, Expr, Var
from tilery.ir.statements import Block, Store
from tilery.ir.types import INDEX
from tilery.ir.visit import free_vars, statements
from tilery.location import Location
from tilery.polyhedral.scop import Loop, Scop
from tilery.remarks import Topic
from tilery.syntax.schedules import Action, JscopFile, Verb
from tilery.tools.report.compilation import Compilation, SlotRole
from tilery.tools.report.trace import Element, Event, TooLongError, Tracer

Point = tuple[int, int]  # A point is a row and a column.

MAX_NESTS = 6
_SIDES = {2: 10, 3: 8, 4: 5}  # The key is a nest's depth.
_WAVEFRONT_SIDE = 24  # Even its small tiles are large, to hold the rows that advance together.
_MAX_POINTS = _WAVEFRONT_SIDE**2
_LEAST_TILE = 3  # A tile has at least so many points, on average.
_TILINGS = (Topic.TILING, Topic.TIME_TILING, Topic.WAVEFRONT, Topic.REGISTER_TILING)


@dataclass(frozen=True)
class Plane:
    loc: Location | None
    axes: tuple[str, str]
    fixed: Mapping[str, int]  # These are the other loops' variables.
    points: list[Point]
    arrows: list[tuple[Point, Point]]
    order: dict[Point, int]  # This is empty if the new code no longer has the source's iterations.
    tiles: dict[Point, int]


def planes(compilation: Compilation) -> Iterator[Plane]:
    small = cache(partial(_recompiled, compilation))
    for scop in [scop for scop in compilation.scops if scop.depth in _SIDES][:MAX_NESTS]:
        side = _SIDES[scop.depth]
        is_wide = scop.depth == 2 and _tilings(scop, compilation, Topic.WAVEFRONT)
        values = _shrunk(compilation, _WAVEFRONT_SIDE if is_wide else side)
        with suppress(TooLongError):
            yield from _planes_of(scop, compilation, small(), values)


def _tilings(scop: Scop, compilation: Compilation, *topics: Topic) -> list[Location | None]:
    """Return the locations of the nest's loops at which these transforms were done."""
    loops = {loop.node.loc for loop in scop.loops}
    return [r.loc for r in compilation.remarks if r.done and r.topic in topics and r.loc in loops]


def _recompiled(compilation: Compilation) -> Compilation:
    options = replace(
        compilation.options,
        tuning=replace(compilation.options.tuning, small_tiles=True),
        schedule=tuple(map(_with_small_tiles, compilation.options.schedule)),
    )
    try:
        return Compilation.of(compilation.function, compilation.arguments, options)
    except CompileError:  # The user's schedule is legal only as it was given.
        return compilation


def _with_small_tiles(part: Verb | JscopFile) -> Verb | JscopFile:
    if not (isinstance(part, Verb) and part.action is Action.TILE):
        return part
    return replace(part, numbers=tuple(min(size, _LEAST_TILE) for size in part.numbers))


def _shrunk(compilation: Compilation, side: int) -> dict[Expr, Const]:
    values = {}
    for var, slot in compilation.slots.items():
        if var.type == INDEX:
            number = side if slot.value is None else slot.value
            values[var] = Const(side if slot.role is SlotRole.SHAPE else min(number, side))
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
    for name in free_vars(*scop.body).keys() & whole.lets:  # These stand before the nest.
        old.values[name] = evaluate(whole.expanded(Var(name)), values.get)
    old.run(Block(scop.body))
    is_tiled = bool(_tilings(scop, small, *_TILINGS))
    is_tiled |= any(
        isinstance(x, JscopFile) or x.action is Action.TILE for x in small.options.schedule
    )
    innermost = main.loops[-1].node
    shown = [
        event
        for event in old.events
        if event.variables.keys() >= set(names) and any(x is innermost for x, _ in event.loops)
    ]
    if not shown or len(set(names)) < len(names):
        return
    edges = list(_between(shown, _edges(old.events)))
    ran = [event for event in new.events if event.loc == shown[0].loc]
    for axes in combinations(names, 2) if len(names) <= 3 else pairwise(names):
        fixed = {name: shown[len(shown) // 2].variables[name] for name in names if name not in axes}
        plane = Plane(innermost.loc, axes, fixed, [], [], {}, {})
        points = {point: None for event in shown if (point := _point(plane, event))}
        plane.points.extend(points)
        ends = ((_point(plane, a), _point(plane, b)) for a, b in edges)
        plane.arrows.extend({(a, b): None for a, b in ends if a and b and a != b})
        first: dict[Point, Event] = {}
        for event in ran:
            if (point := _point(plane, event)) in points:  # A register tile may be padded.
                first.setdefault(point, event)
        if first.keys() >= {p for e in shown if e.loc == shown[0].loc and (p := _point(plane, e))}:
            plane.order.update({point: n for n, point in enumerate(first, 1)})
            if is_tiled:
                plane.tiles.update(_tiles(first, bool(_tilings(scop, small, Topic.WAVEFRONT))))
        if 1 < len(plane.points) <= _MAX_POINTS:
            yield plane


def _point(plane: Plane, event: Event) -> Point | None:
    row, column = map(event.variables.get, plane.axes)
    is_within = all(event.variables.get(name) == n for name, n in plane.fixed.items())
    return (row, column) if is_within and row is not None and column is not None else None


def _edges(events: Sequence[Event]) -> Iterator[tuple[Event, Event]]:
    """Yield an edge from each write to its reads, and from those, or else it, to the next write."""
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


def _between(
    shown: Sequence[Event], edges: Iterable[tuple[Event, Event]]
) -> Iterator[tuple[Event, Event]]:
    """Yield the paths between the shown events through other loops'. `edges` are in order."""
    sources = {event: {event: None} for event in shown}
    drawn = set(shown)
    for before, after in edges:
        if after in drawn:
            yield from ((source, after) for source in sources.get(before, ()))
        else:
            sources.setdefault(after, {}).update(sources.get(before, {}))


def _tiles(events: Mapping[Point, Event], is_wavefront: bool) -> dict[Point, int]:
    """Return each point's tile, an iteration of the innermost added loop that holds a patch."""
    best: dict[Point, int] = {}
    depths = range(1, max((len(event.loops) for event in events.values()), default=0))
    # A wavefront's two outer loops are a diagonal and a tile of it.
    for depth in depths[:2] if is_wavefront else depths:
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
        if is_added and is_patch and 1 < len(numbers) <= len(events) / _LEAST_TILE:
            best = tiles
    return best
