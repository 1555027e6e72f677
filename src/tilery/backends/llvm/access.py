"""Emits loads and stores of the elements that a scalar or vector subscript names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from tilery.backends.llvm.arithmetic import from_memory, reduce, to_memory
from tilery.backends.llvm.ssa import NULL, SsaValue, listed, memory_type, overload, vector_of, word
from tilery.backends.llvm.writer import FunctionWriter
from tilery.ir.expressions import Op
from tilery.ir.types import BOOL, Type
from tilery.targets.cpu import MAX_SHUFFLED_STEP, Cpu

_MANY_LANES = 16  # Loading so many one by one costs far more than a test of their step.


@dataclass(frozen=True)
class BufferLayout:
    """Says where a buffer lies."""

    address: SsaValue
    strides: tuple[SsaValue, ...] = ()  # They are in bytes.
    owner: SsaValue = NULL
    alias_class: str = "shared"  # Memory of two classes never overlaps.
    # Such a cell holds its value in the register type, so that LLVM can promote it.
    is_register: bool = False


class LaneIndex(NamedTuple):
    """A subscript that is `base + n * step` in lane n. If `base` is a vector, `step` is 0."""

    base: SsaValue
    step: SsaValue = word(0)


class _Address(NamedTuple):
    pointer: SsaValue
    step: SsaValue  # It is the number of bytes from lane to lane.
    # These vector indices add to the address, each times its stride.
    scattered: list[tuple[SsaValue, SsaValue]]


def lane_numbers(element: str, lanes: int) -> SsaValue:
    return SsaValue(
        vector_of(element, lanes), f"<{listed([f'{element} {n}' for n in range(lanes)])}>"
    )


def alias_tag(b: FunctionWriter, alias_class: str) -> str:
    """Return the suffix that tells LLVM which class of memory an instruction touches."""
    root = b.module.metadata('!"tilery"')
    kind = b.module.metadata(f'!"{alias_class}", {root}, i64 0')
    return f", !tbaa {b.module.metadata(f'{kind}, {kind}, i64 0')}"


class MemoryOperation:
    """Emits one load, store or prefetch."""

    def __init__(
        self,
        b: FunctionWriter,
        cpu: Cpu,
        memory: BufferLayout,
        indices: Sequence[LaneIndex],
        element: Type,
    ) -> None:
        self._b = b
        self._cpu = cpu
        self._memory = memory
        self._element = element
        self._place = self._locate(indices)
        self._tag = alias_tag(b, memory.alias_class)

    def load(self, type_: Type, mask: SsaValue | None) -> SsaValue:
        return from_memory(self._b, self._load(memory_type(type_), mask), type_)

    def store(self, type_: Type, value: SsaValue, mask: SsaValue | None) -> None:
        self._store(to_memory(self._b, value, type_), mask)

    def prefetch(self) -> None:
        """Prefetch into the second-level cache, so as not to evict what is in use."""
        reading, level, data = (SsaValue("i32", n) for n in "021")
        self._b.call("void", "llvm.prefetch.p0", self._place.pointer, reading, level, data)

    def scalar_pointer(self) -> SsaValue:
        return self._place.pointer

    def _locate(self, indices: Sequence[LaneIndex]) -> _Address:
        b, pointer = self._b, self._memory.address
        step, scattered = word(self._element.scalar.size if self._element.lanes > 1 else 0), []
        axes = list(zip(indices, self._memory.strides, strict=True))
        # The adjacent axis comes last, so that the rest can leave the innermost loop.
        for index, stride in sorted(axes, key=lambda axis: axis[1].literal == self._element.size):
            if index.base.lanes > 1:
                scattered.append((index.base, stride))
            else:
                pointer = b.offset(pointer, b.mul(index.base, stride))
                step = b.add(step, b.mul(index.step, stride))
        return _Address(pointer, step, scattered)

    def _direction(self) -> int | None:
        """Return 1 or -1 if lanes are adjacent, 0 if they are one element, and otherwise None."""
        size, step = self._element.scalar.size, self._place.step.literal
        return (
            None
            if self._place.scattered or step is None or step not in (size, -size, 0)
            else step // size
        )

    def _load(self, type_: str, mask: SsaValue | None) -> SsaValue:
        b, pointer, zero = self._b, self._place.pointer, _zero(type_)
        lanes, direction = zero.lanes, self._direction()
        if lanes == 1 or direction == 0:
            if mask:
                pointer = b.select(reduce(b, Op.OR, BOOL, mask), pointer, self._dummy())
            value = b.splat(self._plain_load(zero.element, pointer), lanes)
            return b.select(mask, value, zero) if mask else value
        if direction:
            pointer = self._lowest(lanes, direction)
            if not mask:
                return self._ordered(self._plain_load(type_, pointer), direction)
            return self._ordered(
                self._masked("load", pointer, self._ordered(mask, direction), zero), direction
            )
        may_shuffle = not (self._place.scattered or (mask and not self._cpu.fast_masks))
        if may_shuffle and (step := self._short_step(lanes)):
            return self._every_nth(type_, lanes, step, mask)
        if mask and self._has_gathers():
            return self._masked("gather", self._pointer_vector(lanes), mask, zero)
        is_narrow = self._element.bits <= 16 and lanes >= _MANY_LANES
        if may_shuffle and is_narrow and self._place.step.literal is None:
            return self._by_any_step(type_, lanes, mask)
        return self._one_by_one(zero, mask)

    def _one_by_one(self, zero: SsaValue, mask: SsaValue | None) -> SsaValue:
        pointers = self._pointers(zero.lanes, mask)
        value = self._b.pack([self._plain_load(zero.element, at) for at in pointers])
        return self._b.select(mask, value, zero) if mask else value

    def _by_any_step(self, type_: str, lanes: int, mask: SsaValue | None) -> SsaValue:
        """Test at run time for the short steps that the channels of an image or a sound have."""
        b, size = self._b, self._element.scalar.size
        result, end = b.alloca(type_, lanes * size), b.label()
        for step in range(2, MAX_SHUFFLED_STEP + 1):
            other = b.label()
            b.leave_unless(b.compare("eq", self._place.step, word(step * size)), other)
            b.store(self._every_nth(type_, lanes, step, mask), result)
            b.jump(end)
            b.start(other)
        with b.conditional():
            b.store(self._one_by_one(_zero(type_), mask), result)
        b.start(end)
        return b.load(type_, result)

    def _short_step(self, lanes: int) -> int:
        """Return the step in elements, if whole vectors are then cheaper to load, or else 0."""
        step, rest = divmod(self._place.step.literal or 0, self._element.scalar.size)
        return step if 1 < step <= min(MAX_SHUFFLED_STEP, lanes // 2) and not rest else 0

    def _every_nth(self, type_: str, lanes: int, step: int, mask: SsaValue | None) -> SsaValue:
        """Load whole vectors and shuffle them. The last moves back, so as to read no further."""
        b, size, last = self._b, self._element.scalar.size, (lanes - 1) * (step - 1)
        result = _zero(type_)
        for start in (*range(0, last, lanes), last):
            pointer = b.offset(self._place.pointer, start * size)
            if mask:
                owners = (divmod(start + at, step) for at in range(lanes))
                wanted = [lanes if between else lane for lane, between in owners]
                spread = b.shuffle(mask, _zero(mask.type), wanted)
                part = self._masked("load", pointer, spread, _zero(type_))
            else:
                part = self._plain_load(type_, pointer)
            places = [lane * step - start for lane in range(lanes)]
            picks = [lanes + at if 0 <= at < lanes else lane for lane, at in enumerate(places)]
            result = b.shuffle(result, part, picks)
        return result

    def _store(self, value: SsaValue, mask: SsaValue | None) -> None:
        b, lanes = self._b, value.lanes
        if lanes > 1 and (direction := self._direction()):
            pointer, value = self._lowest(lanes, direction), self._ordered(value, direction)
            if mask:
                self._masked("store", pointer, self._ordered(mask, direction), value)
            else:
                b.store(value, pointer, f", align 1{self._tag}")
        elif lanes > 1 and mask and self._has_gathers():
            self._masked("scatter", self._pointer_vector(lanes), mask, value)
        else:
            for lane, pointer in enumerate(self._pointers(lanes, mask)):
                b.store(b.lane(value, lane), pointer, f", align 1{self._tag}")

    def _plain_load(self, type_: str, pointer: SsaValue) -> SsaValue:
        return self._b.load(type_, pointer, f", align 1{self._tag}")

    def _masked(self, name: str, pointer: SsaValue, mask: SsaValue, data: SsaValue) -> SsaValue:
        """Call a masked intrinsic, in the form with an alignment, which newer LLVMs still read."""
        name = f"llvm.masked.{name}.{overload(data.type)}.{overload(pointer.type)}"
        place = (pointer, SsaValue("i32", "1"), mask)
        if ".load." in name or ".gather." in name:
            return self._b.call(data.type, name, *place, data, suffix=self._tag)
        return self._b.call("void", name, data, *place, suffix=self._tag)

    def _has_gathers(self) -> bool:
        return self._cpu.fast_masks and self._element.bits >= 32

    def _lowest(self, lanes: int, direction: int) -> SsaValue:
        below = (lanes - 1) * self._element.scalar.size if direction < 0 else 0
        return self._b.offset(self._place.pointer, -below)

    def _ordered(self, vector: SsaValue, direction: int) -> SsaValue:
        if direction > 0:
            return vector
        return self._b.shuffle(vector, vector, range(vector.lanes)[::-1])

    def _pointers(self, lanes: int, mask: SsaValue | None) -> list[SsaValue]:
        """Return each lane's address. Those masked off go to a dummy, which saves a branch."""
        b, (first, step, scattered) = self._b, self._place
        if mask:
            wanted = self._pointer_vector(lanes) if lanes > 1 else first
            chosen = b.select(mask, wanted, b.splat(self._dummy(), lanes))
            return [b.lane(chosen, lane) for lane in range(lanes)]
        if step.literal is None and not scattered and lanes >= _MANY_LANES:
            # So many multiples of the step would not fit the registers.
            return list(accumulate([step] * (lanes - 1), b.offset, initial=first))
        pointers = []
        for lane in range(lanes):
            pointer = b.offset(first, b.mul(step, word(lane)))
            for index, stride in scattered:
                pointer = b.offset(pointer, b.mul(b.lane(index, lane), stride))
            pointers.append(pointer)
        return pointers

    def _pointer_vector(self, lanes: int) -> SsaValue:
        b, (first, step, scattered) = self._b, self._place
        offsets = b.mul(lane_numbers("i64", lanes), b.splat(step, lanes))
        for index, stride in scattered:
            offsets = b.add(offsets, b.mul(index, b.splat(stride, lanes)))
        return b.offset(first, offsets)

    def _dummy(self) -> SsaValue:
        return self._b.shared_alloca("i64")


def _zero(type_: str) -> SsaValue:
    return SsaValue(type_, "zeroinitializer")
