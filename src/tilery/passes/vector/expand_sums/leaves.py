"""Writes the sum of a node that is one leaf, or two."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto

from tilery.analysis.pairwise import LANES, LEAF
from tilery.analysis.reductions import identity
from tilery.ir.build import add, and_, le, lt, select
from tilery.ir.expressions import Buffer, Const, Expr, Load, Op, Ramp, Shuffle
from tilery.ir.statements import LoopKind
from tilery.ir.types import Type
from tilery.passes.vector.expand_sums.tree import first_half
from tilery.passes.vector.expand_sums.writer import SumWriter

# It writes code that adds the term of some number to an element.
AddTerm = Callable[[Expr, Load], None]


class Lanes(Enum):
    """Says how the eight running sums of a leaf are kept."""

    VECTOR = auto()  # They are a vector.
    UNROLLED = auto()  # Each has its own code, since a loop around the sum has taken the vectors.
    LOOP = auto()  # They are in memory, which takes the least code.


def sum_of_leaf(code: SumWriter, type_: Type, add_term: AddTerm, count: Expr, lanes: Lanes) -> Expr:
    """Return a whole sum that has no more terms than a leaf."""
    total, stop = code.cell("total", identity(Op.ADD, type_)), code.let("stop", and_(count, -LANES))
    with code.when(le(LANES, count)):
        code.set(total, _Leaves(code, type_, add_term, lanes).single(Const(0), stop))
    with code.loop("term", stop, count, is_remainder=True) as term:
        add_term(term, total)
    return total


def sum_of_leaves(
    code: SumWriter, type_: Type, add_term: AddTerm, first: Expr, count: Expr, lanes: Lanes
) -> Expr:
    """Return the sum. A single leaf counts as the right one, beside an empty one."""
    nothing = identity(Op.ADD, type_)
    left, right = code.cell("left", nothing), code.cell("right", nothing)
    stop = code.let("stop", add(first, and_(count, -LANES)))
    with code.when(le(LANES, count)):
        middle = code.let("middle", add(first, select(lt(LEAF, count), first_half(count), 0)))
        leaves = _Leaves(code, type_, add_term, lanes)
        write = leaves.in_vectors if lanes is Lanes.VECTOR else leaves.in_scalars
        write(first, middle, stop, left, right)
    with code.loop("term", stop, add(first, count), is_remainder=True) as term:
        add_term(term, right)
    return add(left, right)


class _Leaves:
    """Adds up the whole blocks of two leaves, which meet at `middle`."""

    def __init__(self, code: SumWriter, type_: Type, add_term: AddTerm, lanes: Lanes) -> None:
        self._code, self._type, self._add_term, self._lanes = code, type_, add_term, lanes

    def single(self, first: Expr, stop: Expr) -> Expr:
        """Return the sum of one leaf's blocks."""
        sums = self._running_sums()
        with self._code.loop("block", first, stop, step=LANES, is_remainder=True) as start:
            self._add_block(sums, start)
        if self._lanes is not Lanes.VECTOR:
            return balanced_sum([Load(sums, (Const(n),)) for n in range(LANES)])
        vector = self._vector(sums)
        return self._joined(vector, vector, LANES // 2)

    def in_vectors(self, first: Expr, middle: Expr, stop: Expr, left: Load, right: Load) -> None:
        """Join the lanes of both at once.

        The processor overlaps the two loops. Interleaving them would defeat its prefetcher.
        """
        code, sums = self._code, (self._running_sums(), self._running_sums())
        for own, bounds in zip(sums, ((first, middle), (middle, stop)), strict=True):
            with code.loop("block", *bounds, step=LANES) as start:
                self._add_block(own, start)
        both = self._joined(self._vector(sums[0]), self._vector(sums[1]), LANES)
        code.set(left, Shuffle(both, both, (0,)))
        code.set(right, Shuffle(both, both, (1,)))

    def in_scalars(self, first: Expr, middle: Expr, stop: Expr, left: Load, right: Load) -> None:
        code = self._code
        with code.loop("side", select(lt(first, middle), 0, 1), Const(2)) as side:
            is_left = code.let("is_left", lt(side, 1))
            code.set(left, right)
            bounds = select(is_left, first, middle), select(is_left, middle, stop)
            code.set(right, self.single(*bounds))

    def _vector(self, sums: Buffer) -> Expr:
        return self._code.let("sums", Load(sums, (Ramp(Const(0), Const(1), LANES),)))

    def _joined(self, a: Expr, b: Expr, pairs: int) -> Expr:
        """Return the sum of each eight among the first so many pairs of lanes of two vectors."""
        for width in (pairs, pairs // 2, pairs // 4):
            even, odd = (Shuffle(a, b, tuple(range(at, 2 * width, 2))) for at in (0, 1))
            a = b = self._code.let("sums", add(even, odd))
        return a

    def _running_sums(self) -> Buffer:
        sums = self._code.array("sums", self._type, LANES)
        nothing = identity(Op.ADD, self._type)
        self._each_lane(lambda lane: self._code.set(Load(sums, (lane,)), nothing))
        return sums

    def _add_block(self, sums: Buffer, start: Expr) -> None:
        self._each_lane(lambda lane: self._add_term(add(start, lane), Load(sums, (lane,))))

    def _each_lane(self, write: Callable[[Expr], None]) -> None:
        if self._lanes is Lanes.UNROLLED:
            for number in range(LANES):
                write(Const(number))
            return
        vector = {"kind": LoopKind.VECTOR, "lanes": LANES} if self._lanes is Lanes.VECTOR else {}
        with self._code.loop("lane", Const(0), Const(LANES), is_remainder=True, **vector) as lane:
            write(lane)


def balanced_sum(values: list[Expr]) -> Expr:
    """Return the sum of neighbours, and of their sums, for a number of values that is 2 ** n."""
    if len(values) == 1:
        return values[0]
    return balanced_sum([add(a, b) for a, b in zip(values[::2], values[1::2], strict=True)])
