"""Cuts a loop's range into strips: a head that aligns the stores, whole vectors, and a tail."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, reduce

from tilery.analysis.aliasing import Declarations
from tilery.analysis.cost import cost
from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import is_at_most
from tilery.analysis.integers.linear import Linear
from tilery.analysis.strides import byte_strides
from tilery.ir.build import add, and_, cast, floordiv, le, max_, mod, mul, neg, select, sub
from tilery.ir.expressions import AddressOf, Const, Expr, Load, Var
from tilery.ir.statements import Bind, For, Stmt, Store, While
from tilery.ir.types import INDEX
from tilery.ir.visit import free_vars, statements, substitute, walk
from tilery.passes.vector.vectorise.obstacles import accumulators
from tilery.passes.vector.vectorise.temporaries import Temporaries
from tilery.targets.cpu import Cpu

LIGHT_COST = 100  # A costlier body hardly notices masks, and is not worth many copies.
MAX_SCALAR_TAIL = 4  # The tail of a vector with more lanes is better masked, even slowly.
MIN_NARROW_LANES = 32  # A mask for so many takes longer than a pixel's few elements do.
MAX_HALVED_WIDTH = 32  # Each halving of a tail takes a copy of the body.
MIN_ALIGNED_VECTORS = 16  # A shorter loop does not repay its head.
MIN_ALIGNED_UPDATES = 8  # An update in place gains twice, since it aligns its loads too.


class Remainder(Enum):
    """Says what to do if the width does not divide the count."""

    EXACT = auto()  # There is no remainder.
    MASKED = auto()
    OVERLAPPING = auto()  # The last vector moves back, and repeats some iterations.


@dataclass(frozen=True)
class Strip:
    """Stands for `count` iterations from `start`, `width` at a time."""

    start: Expr
    count: Expr
    width: int
    remainder: Remainder = Remainder.EXACT
    once: bool = False  # The count is at most the width.


class StripPlanner:
    """Appends to `out` what the strips' bounds need."""

    def __init__(self, out: list[Stmt], loop: For, cpu: Cpu, names: Temporaries) -> None:
        self._out, self._loop, self._cpu, self._names = out, loop, cpu, names
        self._lanes, self._wide = loop.lanes, loop.lanes * loop.copies
        found = effects(loop.body)
        shared = found.outer(found.uses)
        written = [buffer for buffer in shared if buffer in found.writes]
        self._light = not found.has_loop and cost(loop.body) <= LIGHT_COST
        self._repeatable = not any(buffer in found.reads for buffer in written)
        self._updates_arrays = any(buffer.rank and buffer in found.reads for buffer in written)
        self._updates_rows = any(buffer.rank > 1 and buffer in found.reads for buffer in written)
        # AVX masks only elements of 32 bits or more, and stores them slowly.
        narrow = any(buffer.rank and buffer.type.bits < 32 for buffer in shared)
        avoidable = self._repeatable or self._lanes <= MAX_SCALAR_TAIL
        slow = cpu.vector_bytes < 32 or (avoidable and any(buffer.rank for buffer in written))
        self._masks = cpu.fast_masks or not (narrow or (self._light and slow))

    @cached_property
    def _halves_tail(self) -> bool:
        """Whether the tail is done by ever narrower vectors, which need no mask.

        A mask would reach into the next row, whose loads would then wait for this row's stores.
        """
        if not (self._updates_rows and self._light and self._cpu.fast_masks):
            return False
        return self._wide <= MAX_HALVED_WIDTH and not _crosses_rows(self._loop)

    def is_better_scalar(self, declarations: Declarations) -> Expr | None:
        """Return the test for a run that is too short to repay a mask, if any is.

        After an update in place, the next run's loads would overlap the masked store, and wait
        until it is in the cache. A gather or a scatter takes as long for idle lanes as for others.
        """
        loop, lanes = self._loop, self._lanes
        length = Linear.of(loop.stop) - Linear.of(loop.start)
        if not (self._masks and length.terms) or is_at_most(length, lanes):
            return None
        if _searches_at_each_step(loop, declarations):
            return le(length.expr(), lanes // 2)
        if lanes <= MAX_SCALAR_TAIL:
            return None
        if not self._light:
            return le(length.expr(), lanes // 2) if _waits_for_rows(loop, declarations) else None
        if _has_open_stride(loop.var, loop.body, declarations):
            return le(length.expr(), lanes // 2)
        if self._halves_tail:
            return None
        is_wasteful = self._updates_arrays or lanes >= MIN_NARROW_LANES
        return le(length.expr(), MAX_SCALAR_TAIL) if is_wasteful else None

    def strips(self, declarations: Declarations) -> list[Strip]:
        loop, lanes = self._loop, self._lanes
        start = self._let("start", loop.start)
        length = Linear.of(loop.stop) - Linear.of(loop.start)
        if not length.terms:
            return self._constant(start, max(length.constant, 0))
        count = self._let("count", sub(max_(loop.stop, start), start))
        if self._masks and is_at_most(length, lanes):
            return [Strip(start, count, lanes, Remainder.MASKED, once=True)]
        expensive = loop.copies == 1 and cost(loop.body) > LIGHT_COST
        if expensive and self._cpu.fast_masks and not _crosses_rows(loop):
            return [Strip(start, count, lanes, Remainder.MASKED)]
        strips = self._head(start, count, declarations)
        for head in strips:
            start = self._let("start", add(start, head.count))
            count = self._let("count", sub(count, head.count))
        whole = self._let("whole", sub(count, mod(count, self._wide)))
        tail = self._tail(add(start, whole), sub(count, whole), count)
        return [*strips, Strip(start, whole, self._wide), *tail]

    def _let(self, stem: str, value: Expr) -> Expr:
        return self._names.let(self._out, stem, value, self._loop.loc)

    def _constant(self, start: Expr, count: int) -> list[Strip]:
        rest = count % self._wide
        whole = count - rest
        strips = [Strip(start, Const(whole), self._wide, once=whole == self._wide)]
        start = add(start, whole)
        if rest.bit_count() == 1 and self._wide % rest == 0:
            strips.append(Strip(start, Const(rest), rest, once=True))
        elif self._masks:
            strips.append(
                Strip(start, Const(rest), self._lanes, Remainder.MASKED, rest <= self._lanes)
            )
        else:
            even = rest - rest % self._lanes
            strips.append(Strip(start, Const(even), self._lanes, once=even == self._lanes))
            strips.append(Strip(add(start, even), Const(rest - even), 1))
        return [strip for strip in strips if strip.count != Const(0)]

    def _tail(self, start: Expr, rest: Expr, count: Expr) -> list[Strip]:
        lanes, once = self._lanes, self._wide == self._lanes
        if self._halves_tail:
            strips, width = [], self._wide
            while width := width // 2:
                part = self._let("rest", and_(rest, width))
                strips.append(Strip(start, part, width, once=True))
                start = add(start, part)
            return strips
        if self._cpu.fast_masks and self._light and self._wide == 2 * lanes:
            # Short rows would notice a loop that works out a mask for each of two vectors.
            full = self._let("rest", and_(rest, lanes))
            last = Strip(add(start, full), sub(rest, full), lanes, Remainder.MASKED, once=True)
            return [Strip(start, full, lanes, once=True), last]
        if self._masks:
            return [Strip(start, rest, lanes, Remainder.MASKED, once)]
        if self._repeatable and self._light:
            vectors = self._let("rest", select(le(lanes, count), rest, 0))
            last = Strip(start, vectors, lanes, Remainder.OVERLAPPING, once)
            return [last, Strip(start, sub(rest, vectors), 1)]
        if once or not self._light:
            return [Strip(start, rest, 1)]
        even = self._let("rest", sub(rest, mod(rest, lanes)))
        return [Strip(start, even, lanes), Strip(add(start, even), sub(rest, even), 1)]

    def _head(self, start: Expr, count: Expr, declarations: Declarations) -> list[Strip]:
        """Return a strip that aligns the stores, if that pays.

        A store that straddles two cache lines costs as much as two. With 64-byte vectors every
        unaligned one does. Narrower ones do not repay the head.
        """
        worth_it = self._light and self._cpu.fast_masks
        if not worth_it or not (found := self._first_stored(start, declarations)):
            return []
        address, size = found
        to_boundary = and_(floordiv(neg(address), size), self._lanes - 1)
        fewest = MIN_ALIGNED_UPDATES if self._halves_tail else MIN_ALIGNED_VECTORS
        is_long = le(fewest * self._lanes, count)
        head = self._let("head", select(is_long, to_boundary, 0))
        return [Strip(start, head, self._lanes, Remainder.MASKED, once=True)]

    def _first_stored(self, start: Expr, declarations: Declarations) -> tuple[Expr, int] | None:
        """Return the address and size of the element at which a stream of stores begins."""
        loop = self._loop
        if accumulators(loop.body):  # The order of a sum must not depend on an address.
            return None
        for stmt in loop.body.body:
            if not isinstance(stmt, Store) or not stmt.indices:
                continue
            view, size = declarations.get(stmt.buffer), stmt.buffer.type.size
            if not view or effects(view, *stmt.indices).reads:
                continue
            if effects(loop.body).binds & effects(*stmt.indices).names:
                continue
            offset = reduce(add, map(mul, stmt.indices, byte_strides(view)))
            if Linear.of(offset).coefficient(loop.var) == size:
                first = substitute(offset, {loop.var.name: start})
                base: Expr = AddressOf(view.buffer)
                # A buffer that the address names may have been freed since.
                if isinstance(view, Bind) and not effects(view.address).escapes:
                    base = view.address
                return add(cast(base, INDEX), first), size
        return None


def _crosses_rows(loop: For) -> bool:
    """Return whether a mask would take gathers, which are slower than a load for each lane."""
    accesses = (node for node in walk(loop.body) if isinstance(node, Load | Store))
    return any(loop.var.name in free_vars(*access.indices[:-1]) for access in accesses)


def _waits_for_rows(loop: For, declarations: Declarations) -> bool:
    """Return whether an inner loop does little but gather from a row for each lane."""
    inner = (x.body for x in statements(loop.body) if isinstance(x, For))
    return any(
        cost(body) <= LIGHT_COST and _has_open_stride(loop.var, body, declarations)
        for body in inner
        if not effects(body).has_loop
    )


def _searches_at_each_step(loop: For, declarations: Declarations) -> bool:
    """Return whether an inner loop walks a row for each lane, around a `while` that gathers."""
    return any(
        isinstance(search, While) and any(x.rank for x in effects(search).reads)
        for inner in statements(loop.body)
        if isinstance(inner, For) and _has_open_stride(loop.var, inner.body, declarations)
        for search in statements(inner.body)
    )


def _has_open_stride(counter: Var, body: Stmt, declarations: Declarations) -> bool:
    """Return whether the counter moves along an axis whose stride is known only at run time."""
    return any(
        counter.name in free_vars(index) and not isinstance(stride, Const)
        for access in walk(body)
        if isinstance(access, Load | Store)
        and isinstance(view := declarations.get(access.buffer), Bind)
        for index, stride in zip(access.indices, view.strides, strict=True)
    )
