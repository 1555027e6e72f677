"""Compute the elements of a temporary array where they are read, so that it is never built.

t = allocate(n)               for i in range(n):
for i in range(n):                y[i] = (a[i] + b[i]) * c[i]
    t[i] = a[i] + b[i]   ->
for i in range(n):
    y[i] = t[i] * c[i]
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from enum import Enum
from itertools import product
from typing import Any

from tilery.analysis.aliasing import Aliasing, LocalAliasing
from tilery.analysis.cost import EXPENSIVE
from tilery.analysis.effects import Subscripts, effects, reads_memory
from tilery.analysis.integers.linear import Linear
from tilery.analysis.pairwise import is_pairwise
from tilery.analysis.reductions import as_reduction
from tilery.ir.build import TRUE
from tilery.ir.expressions import Buffer, Expr, Load
from tilery.ir.names import Names
from tilery.ir.statements import (
    Allocate,
    Block,
    For,
    Free,
    Function,
    If,
    Let,
    Stmt,
    Store,
    While,
)
from tilery.ir.types import BOOL
from tilery.ir.variables import drop_stale_variables
from tilery.ir.visit import children, map_children, statements, walk
from tilery.passes.arrays.fusion.live_ranges import LiveRanges
from tilery.passes.arrays.fusion.loop_shapes import (
    follows,
    has_contraction,
    is_fixed,
    lies_outside,
    perfect_loops,
    slicing_axis,
)
from tilery.passes.arrays.fusion.operand_copies import with_operands_copied
from tilery.passes.arrays.fusion.overlap_tests import inline_behind_tests, with_views_named
from tilery.passes.arrays.fusion.producers import Part, Producer
from tilery.passes.versions import behind_guard, rewrite_fast_blocks
from tilery.remarks import Remark, Topic

# Writing an element to memory and reading it back costs about this many vector additions.
_RECOMPUTATION_BUDGET = 40
# Each inlining rewrites its reader. Past this size, one more trip through memory hardly shows.
_MAX_READER_NODES = 1000
_WIDE_OPERAND_BYTES = 4  # Reading so many again costs more than to store and read a bool.

_Loops = tuple[For | While, ...]


class _Obstacle(Enum):
    """Each value completes "the temporary array is built, because"."""

    CHANGED = "its operands change before it is read"
    OVERWRITTEN = "its operands are overwritten while it is read"
    PRODUCT = "a matrix product is faster on its own"
    PARTS = "it is read across its parts"
    REPEATED = "a loop reads its elements again and again"
    SEQUENTIAL = "its elements are expensive, and are read by a sequential loop"
    COSTLY = "computing it for each of its reads would cost more"
    MASK = "a selection reads it several times, and it is smaller than its operands"
    LONG = "the loop that reads it is very long already"


class _Refused(Exception):
    def __init__(self, obstacle: _Obstacle) -> None:
        self.obstacle = obstacle


_Outcomes = dict[Buffer, _Obstacle | None]  # None stands for an array that is inlined.


def inline_producers(
    function: Function, remarks: list[Remark], nests_sums: bool = False, tests_views: bool = False
) -> Function:
    """Compute cheap elements as often as they are read, and expensive ones only once.

    With `nests_sums`, loops may move into a pairwise sum, as saved schedules expect. Unless it
    `tests_views`, the only guard is that around the whole function.
    """
    if not effects(function.body).allocates:
        return function
    named = with_views_named(function) if tests_views else function
    inliner = _Inliner(Aliasing(named), Names(named), remarks, nests_sums)
    inliner.local = LocalAliasing(named) if tests_views else None
    fast = rewrite_fast_blocks(named, inliner.inline_all, inner_first=True)
    if fast is named:
        return function
    return behind_guard(drop_stale_variables(fast), function, inliner.aliasing.conditions)


class _Inliner:
    def __init__(
        self, aliasing: Aliasing, names: Names, remarks: list[Remark], nests_sums: bool
    ) -> None:
        self._nests_sums = nests_sums
        self.aliasing = aliasing
        self.local: LocalAliasing | None = None
        self._names = names
        self._remarks = remarks

    def inline_all(self, body: Sequence[Stmt]) -> Sequence[Stmt]:
        if not (arrays := {array.buffer: array for array in self._temporaries(body)}):
            return body
        best, outcomes = self._inline_each(body, in_place=True)
        if list(outcomes.values()).count(_Obstacle.OVERWRITTEN) > 1:
            # The update took in the expression that joins several stencil terms, and so stranded
            # each of them. One array for that whole expression may be less.
            joined, first = self._inline_each(body, in_place=False)
            other, second = self._inline_each(joined, in_place=True)
            if len(self._temporaries(other)) < len(self._temporaries(best)):
                best, outcomes = other, first | second
        stranded = [arrays[x] for x, why in outcomes.items() if why is _Obstacle.OVERWRITTEN]
        if stranded and self.local:
            tester = _Inliner(self.local, self._names, self._remarks, self._nests_sums)
            best, inlined = inline_behind_tests(best, stranded, self.local, tester.into_reader)
            outcomes |= dict.fromkeys(inlined)
        for buffer, obstacle in outcomes.items():
            what = f"built, because {obstacle.value}" if obstacle else "computed where it is read"
            message = f"the temporary array is {what}"
            self._remarks.append(Remark(Topic.INLINING, not obstacle, arrays[buffer].loc, message))
        return best

    def into_reader(self, reader: Stmt, array: Allocate, nest: Stmt) -> Stmt | None:
        """Return the one reader of an array with the array's elements computed in it, or None."""
        found = effects(nest)
        if producer := Producer.of(nest, array, found):
            with suppress(_Refused):
                inputs = found.outer(found.reads)
                code = self._substitute_last(reader, array.buffer, producer, inputs)
                return None if code[1:] else code[0]
        return None

    def _temporaries(self, body: Sequence[Stmt]) -> list[Allocate]:
        private = self.aliasing.private
        return [x for x in body if isinstance(x, Allocate) and x.shape and x.buffer in private]

    def _inline_each(self, body: Sequence[Stmt], *, in_place: bool) -> tuple[list[Stmt], _Outcomes]:
        """Inline the last array first, so that each sees how often it is really read."""
        outcomes: _Outcomes = {}
        ranges = LiveRanges(body)
        for array in reversed(self._temporaries(body)):
            live = ranges.of(array)
            found = self._producer(live, array)
            if not found or (not in_place and self._feeds_an_update(ranges.body, array.buffer)):
                continue
            try:
                ranges.remove(array, self._inline_or_copy(live, array, *found))
            except _Refused as refusal:
                self.aliasing.reject()
                outcomes[array.buffer] = refusal.obstacle
            else:
                self.aliasing.accept()
                outcomes[array.buffer] = None
        return ranges.body, outcomes

    def _feeds_an_update(self, body: Sequence[Stmt], buffer: Buffer) -> bool:
        """Return whether a statement that reads it overwrites an array that was read before."""
        read: set[Buffer] = set()
        for found in map(effects, body):
            if buffer in found.reads and not read.isdisjoint(found.writes):
                return True
            read.update(found.reads)
        return False

    def _producer(self, body: Sequence[Stmt], array: Allocate) -> tuple[int, Producer] | None:
        summaries = [effects(stmt) for stmt in body]
        users = [i for i, found in enumerate(summaries) if array.buffer in found.uses]
        if [i for i in users if array.buffer in summaries[i].writes] != users[:1] or not users[1:]:
            return None
        producer = Producer.of(body[users[0]], array, summaries[users[0]])
        return (users[0], producer) if producer else None

    def _inline_or_copy(
        self, body: Sequence[Stmt], array: Allocate, position: int, producer: Producer
    ) -> list[Stmt]:
        """Inline it, if need be after copying the small operands that its reader overwrites."""
        try:
            return self._inline(body, array, position, producer)
        except _Refused as refusal:
            written = effects(body[-1]).writes
            is_overwritten = refusal.obstacle is _Obstacle.OVERWRITTEN
            code = is_overwritten and with_operands_copied(body[position], written, self._names)
            if not code:
                raise
        self.aliasing.reject()
        body = [*body[:position], *code, *body[position + 1 :]]
        found = self._producer(body, array)
        assert found
        return self._inline(body, array, *found)

    def _inline(
        self, body: Sequence[Stmt], array: Allocate, position: int, producer: Producer
    ) -> list[Stmt]:
        buffer = array.buffer
        nest, later = body[position], body[position + 1 :]
        consumers = [stmt for stmt in later if buffer in effects(stmt).reads]
        self._require_profit(nest, producer, buffer, consumers)
        inputs = effects(nest).outer(effects(nest).reads)
        result = [stmt for stmt in body[:position] if stmt is not array]
        frees: list[Stmt] = []  # They wait, since the operands now live longer.
        remaining = len(consumers)
        for stmt in later:
            found = effects(stmt)
            if isinstance(stmt, Free):
                frees.append(stmt)
                continue
            is_consumer = buffer in found.reads
            remaining -= is_consumer
            if remaining and self._clobbers(stmt, inputs):
                raise _Refused(_Obstacle.CHANGED)
            if not is_consumer:
                result.append(stmt)
            elif remaining:
                result += self._substitute(Block((stmt,)), buffer, producer).body
            else:
                result += self._substitute_last(stmt, buffer, producer, inputs)
        return result + frees if effects(later[-1]).falls_through else result

    def _clobbers(self, stmt: Stmt, inputs: Sequence[Buffer]) -> bool:
        return self.aliasing.may_change(effects(stmt), inputs)

    def _require_profit(
        self, nest: Stmt, producer: Producer, buffer: Buffer, consumers: Sequence[Stmt]
    ) -> None:
        if has_contraction(nest, self.aliasing.definitions):
            raise _Refused(_Obstacle.PRODUCT)
        if (
            buffer.type == BOOL
            and consumers[1:]
            and self._selects_by_wide_data(nest, consumers[-1])
        ):
            raise _Refused(_Obstacle.MASK)
        elements = set()
        for consumer in consumers:
            varying = effects(consumer).binds
            for subscripts, loops in self._reads(consumer, buffer, ()):
                if producer.part(subscripts) not in producer.stores:
                    raise _Refused(_Obstacle.PARTS)
                if loops and loops[-1].node_count > _MAX_READER_NODES:
                    raise _Refused(_Obstacle.LONG)
                is_trivial = producer.cost < EXPENSIVE and not effects(nest).reads
                if not is_trivial and not _reads_each_once(subscripts, loops, varying):
                    raise _Refused(_Obstacle.REPEATED)
                if producer.cost >= EXPENSIVE and loops and not self._suits(loops[-1], producer):
                    raise _Refused(_Obstacle.SEQUENTIAL)
                elements.add((*map(id, loops), producer.element(subscripts)))
        if len(elements) > 1 and (len(elements) - 1) * producer.cost > _RECOMPUTATION_BUDGET:
            raise _Refused(_Obstacle.COSTLY)

    def _selects_by_wide_data(self, nest: Stmt, consumer: Stmt) -> bool:
        """Return whether a loop numbers what a mask picks, and needs its wide operands no more."""
        found = effects(consumer)
        operands = (x for x in effects(nest).reads if x.rank and x not in found.reads)
        if sum(x.type.size for x in operands) < _WIDE_OPERAND_BYTES:
            return False
        lets = (stmt for stmt in statements(consumer) if isinstance(stmt, Let))
        counters = found.outer(cell for cell in found.writes if not cell.rank)
        numbers = {let.var for let in lets for cell in counters if let.value == Load(cell)}
        return any(
            index in numbers for stores in found.writes.values() for at in stores for index in at
        )

    def _reads(
        self, stmt: Stmt, buffer: Buffer, loops: _Loops
    ) -> Iterator[tuple[Subscripts, _Loops]]:
        if buffer not in effects(stmt).reads:
            return
        for child in children(stmt):
            if isinstance(child, Stmt):
                inner = (*loops, stmt) if isinstance(stmt, For | While) else loops
                yield from self._reads(child, buffer, inner)
            else:
                loads = (x for x in walk(child) if isinstance(x, Load) and x.buffer is buffer)
                yield from ((load.indices, loops) for load in loads)

    def _suits(self, loop: For | While, producer: Producer) -> bool:
        """Return whether the producer's work would still get lanes in this loop."""
        if isinstance(loop, For) and is_pairwise(loop):  # No loop inside one is scheduled.
            is_plain = loop.in_order_if == TRUE or self._nests_sums
            return is_plain or not effects(*producer.body).has_loop
        return self._is_vectorisable(loop)

    def _is_vectorisable(self, loop: For | While) -> bool:
        found = effects(loop)
        if isinstance(loop, While) or found.is_barrier:
            return False
        stores = [stmt for stmt in statements(loop) if isinstance(stmt, Store)]
        return all(
            store.buffer in found.declares
            or as_reduction(store)
            or slicing_axis(found.accesses(store.buffer), loop.var, found.binds) is not None
            for store in stores
        )

    def _substitute(self, block: Block, buffer: Buffer, producer: Producer) -> Block:
        """Compute each element just before the first statement of its block that reads it."""
        output: list[Stmt] = []
        known: dict[object, dict[Part, Expr]] = {}

        def visit(node: Any) -> Any:
            if isinstance(node, Stmt) and buffer not in effects(node).reads:
                return node
            if isinstance(node, Block):
                return self._substitute(node, buffer, producer)
            node = map_children(node, visit)
            if not isinstance(node, Load) or node.buffer is not buffer:
                return node
            element = producer.element(node.indices)
            if reads_memory(*node.indices) or element not in known:
                code, known[element] = producer.instantiate(node.indices, self._names)
                output.extend(code)
            return known[element][producer.part(node.indices)]

        for stmt in block.body:
            output.append(visit(stmt))
        return replace(block, body=tuple(output))

    def _substitute_last(
        self, consumer: Stmt, buffer: Buffer, producer: Producer, inputs: Sequence[Buffer]
    ) -> Sequence[Stmt]:
        """Rewrite the last consumer, which may overwrite the operands as `u += f(u)` does."""
        pairs = product(effects(consumer).writes, inputs)
        may_be_update = any(a is b or self.aliasing.could_be_one_argument(a, b) for a, b in pairs)
        if may_be_update and (update := self._substitute_in_place(consumer, buffer, producer)):
            return update.body
        if self._clobbers(consumer, inputs):
            raise _Refused(_Obstacle.OVERWRITTEN)
        return self._substitute(Block((consumer,)), buffer, producer).body

    def _substitute_in_place(
        self, consumer: Stmt, buffer: Buffer, producer: Producer
    ) -> Block | None:
        """Return an update in place, or None.

        It is safe if an iteration reads first, and reads nothing that another one writes.
        """
        loops, found = perfect_loops(consumer), effects(consumer)
        is_conditional = any(isinstance(stmt, If) for stmt in statements(consumer))
        if not loops or found.checks or found.is_barrier or is_conditional:
            return None
        reads = list(self._reads(consumer, buffer, ()))
        locals_ = found.binds - {loop.var.name for loop in loops}
        if any(len(around) != len(loops) or not is_fixed(at, locals_) for at, around in reads):
            return None
        # Reading every element up front makes the later reads share those values.
        first = [Let(self._names.fresh("t", buffer.type), Load(buffer, at)) for at, _ in reads]
        added = effects(self._substitute(Block(tuple(first)), buffer, producer))
        varying, aliasing = found.binds | added.binds, self.aliasing
        for written, read in product(found.writes, added.outer(added.reads)):
            loaded = added.reads[read]
            if written is read:
                stored = found.writes[written]
                loaded = [x for x in loaded if not all(lies_outside(x, y, loops) for y in stored)]
            accesses = [*found.writes[written], *loaded]
            is_own_element = (
                written.rank == read.rank
                and all(slicing_axis(accesses, loop.var, varying) is not None for loop in loops)
                and aliasing.apart_or_same(written, read)
                and aliasing.has_distinct_elements(written)
            )
            if not is_own_element and aliasing.may_overlap(written, read):
                return None
        body = self._substitute(Block((*first, *loops[-1].body.body)), buffer, producer)
        for loop in reversed(loops):
            body = Block((replace(loop, body=body),))
        return body


def _reads_each_once(subscripts: Subscripts, loops: _Loops, varying: set[str]) -> bool:
    """Return whether every iteration of the loops reads another element."""
    for loop, inner in zip(loops, (*loops[1:], None), strict=False):
        if isinstance(loop, While):
            return False
        is_strip = isinstance(inner, For) and _is_strip_of(inner, loop)
        if not is_strip and not any(follows(index, loop.var, varying) for index in subscripts):
            return False
    return True


def _is_strip_of(inner: For, outer: For) -> bool:
    """Return whether the outer loop only cuts the inner one's range into blocks."""
    return Linear.of(inner.start).coefficient(outer.var) * outer.step > 1
