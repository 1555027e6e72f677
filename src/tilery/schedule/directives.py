"""The language of schedules. A schedule is a chain of directives, which are plain values.

Each directive changes a nest, and the rest of the chain applies to the nests that result. Where a
chain ends, the chooser picks new schedules for those. Loops are named by their counters, and
statements by their positions in the model of the nest. The files of `transforms/` show each
directive by the code before and after it.

A directive checks nothing: whoever proposes it has proved that it is legal. Failures and Ctrl-C are
not the proposer's concern. The applier sees to them, unless a directive says that it `keeps_order`.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import FrozenInstanceError, dataclass, field, fields
from typing import Any, NamedTuple, TypeVar, dataclass_transform

from tilery.analysis.integers.boxes import Span
from tilery.ir.expressions import Buffer, Expr, Op, Var
from tilery.ir.printer import show
from tilery.remarks import Topic

_MAX_SHOWN_NODES = 9  # A larger expression is printed as three dots.

_D = TypeVar("_D", bound="Directive")


class Directive:
    """An immutable value, compared by its fields. A subclass is decorated with `@directive`."""

    @property
    def keeps_order(self) -> bool:
        """Whether all checks, and all stores to arrays, still run in the order of the source."""
        return False

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self):
            raise FrozenInstanceError(f"cannot assign to field {name!r}")
        vars(self)[name] = value

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((type(self), *vars(self).values()))

    def __repr__(self) -> str:
        verb = re.sub(r"\B(?=[A-Z])", "_", type(self).__name__).lower()
        return verb + _text_of_fields(self)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def directive(cls: type[_D]) -> type[_D]:
    """Give a directive its constructor. A frozen dataclass is several times slower to define."""
    return dataclass(cls, eq=False, repr=False)


class Rewrite(Directive):
    """A directive that turns a nest into one other nest, which a strategy can preview."""


class _InOrder(Directive):
    @property
    def keeps_order(self) -> bool:
        return True


Schedule = tuple[Directive, ...]

# A strategy takes a `Nest` and a `Policy`. It returns None if it has nothing to propose.
Strategy = Callable[[Any, Any], Schedule | None]


# Directives that steer the choice of schedules, and change no code themselves.


@directive
class Disable(Rewrite, _InOrder):
    """Keeps some strategies away from the code that follows, where they would only repeat."""

    strategies: tuple[Strategy, ...]


@directive
class Defer(_InOrder):
    """Lets a strategy propose the rest, for a nest that does not exist yet."""

    strategy: Strategy


@directive
class LeaveRemark(_InOrder):
    """Leaves a remark."""

    topic: Topic
    message: str
    done: bool = True
    detail: object = None


@directive
class Specialise(_InOrder):
    """Makes two versions. The one with this schedule runs where the condition holds."""

    condition: Expr
    schedule: Schedule


@directive
class Sequential(_InOrder):
    """Keeps the loop as it is, and goes on with the loops inside it."""


@directive
class AsWritten(_InOrder):
    """Keeps the whole nest as it is."""


@directive
class SaveWrites(_InOrder):
    """Keeps a copy of what the nest writes in these buffers, for the attempt around it."""

    buffers: tuple[Buffer, ...]


# Directives that prepare the statements.


@directive
class IfConvert(Rewrite, _InOrder):
    """Turns conditional stores into stores of selects."""


@directive
class Isolate(Rewrite):
    """Frees the statements of the lets that they share, so that each can move on its own."""

    split: bool = False  # A statement is also divided after each store, where that needs no cell.
    recompute: bool = False  # Lets are repeated whatever they cost.
    lift: bool = False  # Expensive work that waits for no earlier iteration becomes a statement.


@directive
class FillZeros(Rewrite):
    """Gives each zeroed array of the loop's body a nest that fills it."""


@directive
class HoistAllocations(Rewrite):
    """Lets all iterations share the buffers that the loop's body allocates."""


@directive
class Expand(Rewrite):
    """Gives each iteration its own element, or row, of each private buffer."""

    shared_loops: int = 0  # The iterations of so many outer loops use the same elements.


@directive
class Promote(Rewrite):
    """Keeps the elements that a nest does not move from in cells, and so in registers."""

    # The order of iterations is lost anyway, and inner loops get cells too.
    for_lanes: bool = False

    @property
    def keeps_order(self) -> bool:
        return not self.for_lanes


class Row(NamedTuple):
    """The elements of a buffer that have these subscripts on all axes but one."""

    buffer: Buffer
    axis: int
    others: tuple[Expr, ...]

    def holds(self, buffer: Buffer, subscripts: tuple[Expr, ...]) -> bool:
        others = subscripts[: self.axis] + subscripts[self.axis + 1 :]
        return buffer is self.buffer and others == self.others


@directive
class StageRow(Rewrite):
    """Copies each iteration's row into a column of a small buffer, which the loop then reads."""

    row: Row


# Directives that change the order of iterations.


@directive
class Reorder(Directive):
    """Puts the outer, perfectly nested loops in this order."""

    counters: tuple[Var, ...]


@directive
class Reschedule(Directive):
    """Runs each statement's iterations in the lexicographic order of affine times.

    This is what the verbs `tile`, `reorder` and `skew` come to, and what a JSCoP file holds.
    """

    times: tuple[tuple[Expr, ...], ...]
    # For each statement, what the loop over each dimension of its time is called.
    names: tuple[tuple[str, ...], ...] = field(default=(), repr=False)


@directive
class Skew(Directive):
    """Puts a loop over a sum of counters around the outer, perfectly nested loops."""

    value: Expr
    loops: int


@directive
class Sink(Directive):
    """Moves the outer loop inside all the others."""


@directive
class Distribute(Directive):
    """Gives each group of statements its own loops."""

    groups: tuple[tuple[int, ...], ...]


@directive
class SplitAtCrossing(Directive):
    """Runs the iterations of a perfectly nested loop before, at and after one point in turn."""

    counter: Var
    point: Expr
    peel: bool  # The point has its own copy of the body. Otherwise all three parts share one.


@directive
class SplitReduction(Directive):
    """Combines first, for a whole tile, the terms of a statement's reduction in this range."""

    statement: int
    start: Expr
    stop: Expr


class Subset(NamedTuple):
    """The iterations of a statement that satisfy some conditions."""

    statement: int
    conditions: tuple[Expr, ...]


class Phase(NamedTuple):
    """Subsets that run together. Those of a small phase run step by step, others as written."""

    subsets: tuple[Subset, ...]
    is_small: bool  # It lies wholly within the block, and gets lanes at most.


@directive
class BlockSteps(Directive):
    """Runs `size` values of a hyperplane at a time, from `first` on, as a sequence of phases."""

    size: int
    first: Var
    hyperplane: tuple[Expr, ...]  # It has a value for each statement.
    phases: tuple[Phase, ...] = field(repr=False)


class Stage(NamedTuple):
    """Neighbouring statements of a time loop that work on the same row."""

    statements: tuple[int, ...]
    row: Expr
    has_loop: bool  # Whether `row` is the counter of their outer loop, rather than a single row.


class Cone(NamedTuple):
    """How far a stage stays back from one edge of its band: `offsets[stage] + slope * step`."""

    offsets: tuple[int, ...]
    slope: int


class Strips(NamedTuple):
    """A cut of the second axis, which each stage walks with one of the counters."""

    counters: tuple[Var, ...]
    cone: Cone
    whole: Span
    width: Expr


@directive
class TimeTile(Directive):
    """Runs blocks of time steps over bands of rows: trapezoids first, then the gaps between."""

    stages: tuple[Stage, ...]
    upper: Cone
    lower: Cone
    front_rows: Expr  # The stages advance by so many rows at a time.
    max_steps: Expr
    bands_per_thread: int  # With 0, there is one band and no thread.
    strips: Strips | None = None


@directive
class Wavefront(Directive):
    """Cuts the two outer loops into skewed tiles, and runs those diagonal by diagonal."""

    skew: int
    height: Expr
    width: Expr
    threaded_if: Expr | None


@directive
class Jam(Directive):
    """Advances several iterations of the outer loop together, each `lag` steps behind the last."""

    rows: int
    lag: int


class RowShift(NamedTuple):
    """The rows of a band, with its start and its stop moved by this much."""

    start: int = 0
    stop: int = 0


class Window(NamedTuple):
    """The rows of a temporary that are kept for one band."""

    buffer: Buffer
    axis: int
    halo: RowShift


@directive
class FoldStorage(Directive):
    """Runs neighbouring nests a band of rows at a time, and shrinks their temporaries to a band.

    It alone applies to a sequence of nests.
    """

    positions: tuple[int, ...]  # These are the nests' places in their static control part.
    halos: tuple[RowShift, ...]  # Each nest computes these rows for a band.
    windows: tuple[Window, ...]
    rows: Expr
    tasks_per_thread: int


# Directives that give a nest tiles, threads and lanes.


@directive
class StripMine(_InOrder):
    """Runs the outer loop in strips of this length, one after another."""

    length: Expr


class Cut(NamedTuple):
    """How a loop is cut into pieces."""

    counter: Var
    grain: int = 1  # Every piece but the last is a multiple of this.
    limit: Expr | None = None  # No piece is longer. It is a multiple of the grain.


@directive
class Parallel(Directive):
    """Cuts the outer loops into tiles, which run on threads where there is enough work."""

    cuts: tuple[Cut, ...]
    tasks_per_thread: int
    # A task of no more nodes is also inlined, for the runs that stay on one thread.
    max_duplicated_nodes: int = field(default=0, repr=False)
    is_short: bool = False  # Whether the pieces are short enough to expand buffers along.


@directive
class ParallelReduce(Directive):
    """Cuts a loop that only accumulates into pieces, each with partial results of its own."""

    grain: int
    max_pieces: int


@directive
class ParallelSearch(Directive):
    """Cuts a search for the best term into pieces, each with a winner of its own."""

    grain: int
    max_pieces: int
    work_share: float  # Vectors leave so much of the work that is estimated.


@directive
class ParallelCompact(Directive):
    """Cuts a nest that numbers the iterations that it picks into pieces, each counted first."""

    grain: int
    max_pieces: int
    work_share: float  # Iterations that are not picked leave about so much of the work.


@directive
class AddPairwise(_InOrder):
    """Gives a pairwise sum threads and lanes. Terms that fill a buffer take vectors like these."""

    lanes: int
    copies: int = 1


@directive
class AddInOrder(Rewrite):
    """Makes serial loops of the pairwise sums, which are too short for the order to show."""


@directive
class Privatise(Directive):
    """Lets each thread accumulate into its own copies of these arrays, if they are small enough."""

    reductions: tuple[tuple[Buffer, Op], ...]
    work_per_element: int
    max_elements: int


@directive
class Vectorize(Directive):
    """Runs the outer loop in `copies` vectors of `lanes` iterations."""

    lanes: int
    copies: int = 1

    @property
    def width(self) -> int:
        return self.lanes * self.copies


@directive
class Unroll(_InOrder):
    """Writes out so many iterations at a time."""

    count: int


@directive
class RegisterTile(Directive):
    """Runs a contraction as tiles of results that stay in registers, from packed operands."""

    row: Var
    column: Var
    tile_rows: int
    vectors: int  # A row of a tile has so many vectors.
    lanes: int
    depth: int  # A panel of packed rows, this deep, stays in the L1 cache.
    columns: int  # A block of so many packed columns stays in the L2 cache.
    task_panels: int = field(repr=False)  # A task has a multiple of so many tiles each way.
    tasks_per_thread: int = field(repr=False)
    line: int = field(repr=False)  # A cache line holds so many elements.
    prefetched_lines: int = field(repr=False)
    prefetched_rows: int = field(repr=False)

    @property
    def tile_columns(self) -> int:
        return self.lanes * self.vectors

    @property
    def row_grain(self) -> int:
        return self.tile_rows * self.task_panels

    @property
    def column_grain(self) -> int:
        return self.tile_columns * self.task_panels


def text_of(schedule: Schedule) -> str:
    """Return a schedule as a chain of verbs, without the directives that only steer."""
    return ".".join(str(x) for x in schedule if not isinstance(x, Disable | Defer | LeaveRemark))


def _text_of_fields(value: Any) -> str:
    shown = ((f.name, getattr(value, f.name), f.default) for f in fields(value) if f.repr)
    return f"({', '.join(f'{name}={_text(x)}' for name, x, default in shown if x != default)})"


def _text(value: object) -> str:
    match value:
        case Expr():
            return show(value) if value.node_count <= _MAX_SHOWN_NODES else "..."
        case Buffer() | Op():
            return value.name
        case Span():
            return f"{_text(value.start)}:{_text(value.stop)}"
        case Cut(counter, grain, limit):
            multiple = f" by {grain}" if grain > 1 else ""
            return counter.name + multiple + (f" up to {_text(limit)}" if limit else "")
        case (Directive(), *_) if isinstance(value, tuple):
            return text_of(value)
        case Stage() | Strips() | Cone() | Window() | Row():
            named = zip(value._fields, value, strict=True)
            return f"({', '.join(f'{name}={_text(part)}' for name, part in named)})"
        case tuple():
            return f"({', '.join(map(_text, value))})"
    return getattr(value, "__name__", None) or str(value)
