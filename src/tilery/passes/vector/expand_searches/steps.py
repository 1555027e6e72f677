"""Tests a condition for many iterations of a loop at once, and gives the outcome as bits.

    for i in range(n):            for first in range(0, n, 64):
        ... a[i] > 0 ...    ->        bits = mask_bits(a[first : first + 64] > 0)
                                      ...

The last vector moves back so that it is whole, and the bits that it repeats are shifted out.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from tilery.analysis.cost import cost
from tilery.analysis.effects import effects
from tilery.analysis.strides import Layout, mentions
from tilery.ir.build import (
    add,
    and_,
    block,
    cast,
    const,
    le,
    lt,
    max_,
    min_,
    not_,
    or_,
    shl,
    shr,
    sub,
)
from tilery.ir.copying import Copier
from tilery.ir.expressions import (
    Buffer,
    Const,
    Expr,
    Load,
    MaskBits,
    Op,
    Ramp,
    Reduce,
    Unary,
    UnaryOp,
    Var,
)
from tilery.ir.statements import Allocate, Block, Exit, For, If, Label, Labelled, Let, Stmt, Store
from tilery.ir.types import BOOL, INDEX, INT8, UINT64
from tilery.ir.visit import substitute, walk
from tilery.passes.vector.vectorise.body import BodyWidener
from tilery.passes.vector.vectorise.branches import tidy_branches
from tilery.passes.vector.vectorise.divergence import Divergence
from tilery.passes.vector.vectorise.masks import Mask
from tilery.passes.vector.vectorise.obstacles import obstacle
from tilery.passes.vector.vectorise.temporaries import Temporaries
from tilery.passes.vector.vectorise.widen import Widener, lane_numbers, spread
from tilery.targets.cpu import MAX_SHUFFLED_STEP, Cpu

WORD = 64
CHEAP = 12  # A term that costs no more is worth several vectors a step, and may be wasted.
_SKIPPED_VECTORS = 4


@dataclass(frozen=True)
class Term:
    """A value of each iteration, and the statements that it needs. They have no other effects."""

    loop: For
    prefix: tuple[Stmt, ...]
    value: Expr

    @staticmethod
    def of(loop: For, body: tuple[Stmt, ...], value: Expr) -> Term:
        """Return the term with only those of the statements that it needs."""
        names, kept = set(effects(value).names), []
        for stmt in reversed(body):
            if not isinstance(stmt, Let) or stmt.var.name in names:
                names |= effects(stmt).names
                kept.append(stmt)
        return Term(loop, tuple(kept[::-1]), value)

    @property
    def code(self) -> Block:
        """Return the statements, of which the last names the value."""
        return block(*self.prefix, Let(Var("", type=self.value.type), self.value))

    @property
    def is_cheap(self) -> bool:
        return cost(self.code) <= CHEAP

    @property
    def fits_lanes(self) -> bool:
        code = self.code
        return not (effects(code).has_loop or obstacle(replace(self.loop, body=code)))

    def lanes(self, cpu: Cpu) -> int:
        """Return how many of its widest data fill a vector."""
        values = (x for x in walk(self.code) if isinstance(x, Expr))
        sizes = [x.type.size for x in values if isinstance(x, Load) or x.type.is_float]
        return cpu.vector_bytes // max(sizes, default=INDEX.size)

    def steps(self, layout: Layout) -> list[int | None]:
        """Return how many elements each load moves from one iteration to the next, if it moves."""
        counter, lets = self.loop.var, dict[str, Expr]()
        steps: list[int | None] = []
        for stmt in self.code.body:
            for load in walk(stmt):
                if isinstance(load, Load) and load.indices:
                    indices = [substitute(index, lets) for index in load.indices]
                    found = effects(*indices)
                    if found.reads or not found.names.isdisjoint(effects(self.code).binds):
                        steps.append(None)
                    elif mentions(counter, *indices):
                        steps.append(layout.step(load.buffer, indices, counter))
            if isinstance(stmt, Let) and stmt.var.type == INDEX and stmt.value.node_count <= CHEAP:
                lets[stmt.var.name] = stmt.value
        return steps

    def is_contiguous(self, layout: Layout) -> bool:
        """Return whether it loads from arrays, and whole vectors will do for that."""
        steps = self.steps(layout)
        return bool(steps) and all(x and -1 <= x <= MAX_SHUFFLED_STEP for x in steps)


def count_of(bits: Expr) -> Expr:
    return cast(Unary(UnaryOp.POPCOUNT, bits), INDEX)


def lowest_of(bits: Expr) -> Expr:
    """Return the position of the lowest bit that is set. LLVM makes one instruction of it."""
    return count_of(and_(not_(bits), sub(bits, 1)))


class StepWriter:
    def __init__(self, cpu: Cpu, names: Temporaries) -> None:
        self._cpu, self._names = cpu, names

    def width(self, test: Term, vectors: int) -> int:
        return min(test.lanes(self._cpu) * (vectors if test.is_cheap else 1), WORD)

    def steps(
        self,
        test: Term,
        width: int,
        use: Callable[[Expr, Expr], Stmt],
        *,
        in_lanes: bool = True,
        skips: bool = False,
        guesses: bool = False,
    ) -> Block:
        """Return a loop that runs `use(first iteration, bits)` for each step of the width.

        If it `skips`, the steps before the first bit that is set may be left out. If it
        `guesses`, a loop that is shorter than a step is not tested, and every bit is set.
        """
        loop, names, out, body = test.loop, self._names, list[Stmt](), list[Stmt]()
        loc, bits, done = loop.loc, Buffer("bits", UINT64), names.fresh("done")
        start = names.let(out, "start", loop.start, loc)
        count = names.let(out, "count", sub(max_(loop.stop, start), start), loc)
        skipped = self._skip(out, test, start, count) if skips else Const(0)
        first = names.let(body, "first", add(start, done), loc)
        if guesses:
            few: Stmt = Store(bits, (), const(UINT64.limits[1], UINT64), loc=loc)
        elif self._cpu.fast_masks:
            active = lt(lane_numbers(width, INT8), spread(cast(count, INT8), width))
            few = self._at_once(test, bits, start, Mask(width, active))
        else:
            few = self._one_by_one(test, bits, start, count)
        whole: list[Stmt] = []
        moved = names.let(whole, "moved", min_(done, sub(count, width)), loc)
        if in_lanes:
            whole.append(self._at_once(test, bits, add(start, moved), Mask(width)))
        else:
            whole.append(self._one_by_one(test, bits, add(start, moved), Const(width)))
        repeated = and_(cast(sub(done, moved), UINT64), WORD - 1)
        whole.append(Store(bits, (), shr(Load(bits), repeated), loc=loc))
        fill = If(le(width, count), block(*whole), block(few), loc=loc)
        body += Allocate(bits, loc=loc), fill
        body.append(use(first, names.let(body, "bits", Load(bits), loc)))
        return block(*out, For(done, skipped, count, block(*body), width, id=loop.id, loc=loc))

    def _skip(self, out: list[Stmt], test: Term, start: Expr, count: Expr) -> Expr:
        """Return how many iterations come before a hit, if wider steps than a word can tell."""
        width, loc = test.lanes(self._cpu) * _SKIPPED_VECTORS, test.loop.loc
        if width <= WORD or not test.is_cheap:
            return Const(0)
        skipped, done, hit = Buffer("skipped", INDEX), self._names.fresh("done"), Label("hit")
        code, holds = self._widened(test, add(start, done), Mask(width))
        leave = If(Reduce(Op.OR, holds), block(Exit(hit)), loc=loc)
        body = block(*code.body, leave, Store(skipped, (), add(done, width), loc=loc))
        loop = For(done, Const(0), sub(count, width - 1), body, width, loc=loc)
        out += Allocate(skipped), Store(skipped, (), Const(0)), Labelled(hit, block(loop), loc=loc)
        return self._names.let(out, "skipped", Load(skipped), loc)

    def _copy(self, test: Term, counter: Expr) -> Block:
        copier = Copier(self._names, {test.loop.var.name: counter})
        prefix = [copier.copy(stmt) for stmt in test.prefix]
        return block(*prefix, Let(self._names.fresh("holds", BOOL), copier.copy(test.value)))

    def _widened(self, test: Term, first: Expr, mask: Mask) -> tuple[Block, Expr]:
        """Return vector code, and the outcome that it names."""
        counter, loc = self._names.fresh("i"), test.loop.loc
        code, ramp = tidy_branches(self._copy(test, counter)), Ramp(counter, Const(1), mask.width)
        values = Widener(mask.width, INDEX, ramp, {counter.name: ramp}, {})
        wide = BodyWidener(Divergence(counter, code), [], self._names).block(code, values, mask)
        last = wide.body[-1]
        assert isinstance(last, Let)
        return block(Let(counter, first, loc=loc), *wide.body), spread(last.var, mask.width)

    def _at_once(self, test: Term, bits: Buffer, first: Expr, mask: Mask) -> Block:
        code, holds = self._widened(test, first, mask)
        found = MaskBits(mask.where(holds))
        return block(*code.body, Store(bits, (), found, loc=test.loop.loc))

    def _one_by_one(self, test: Term, bits: Buffer, first: Expr, count: Expr) -> Block:
        """Return code that goes backwards, so that each bit is shifted in without a branch."""
        counter, left, loc = self._names.fresh("i"), self._names.fresh("left"), test.loop.loc
        code = self._copy(test, counter)
        last = code.body[-1]
        assert isinstance(last, Let)
        more = or_(shl(Load(bits), 1), cast(last.var, UINT64))
        place = Let(counter, sub(sub(add(first, count), 1), left), loc=loc)
        body = block(place, *code.body, Store(bits, (), more, loc=loc))
        return block(
            Store(bits, (), const(0, UINT64), loc=loc),
            For(left, Const(0), count, body, is_remainder=True, loc=loc),
        )

    def each_hit(self, loop: For, first: Expr, bits: Expr) -> Stmt:
        """Return code that runs the loop's body for the iterations whose bits are set."""
        loc, rest = loop.loc, Buffer("rest", UINT64)
        body = block(
            Let(loop.var, add(first, lowest_of(Load(rest))), loc=loc),
            Store(rest, (), and_(Load(rest), sub(Load(rest), 1)), loc=loc),
            *loop.body.body,
        )
        hits = For(
            self._names.fresh("hit"), Const(0), count_of(bits), body, is_remainder=True, loc=loc
        )
        visit = block(Allocate(rest, loc=loc), Store(rest, (), bits, loc=loc), hits)
        return If(lt(0, bits), visit, loc=loc)
