"""What sets and frozen sets share. Each step is CPython's, so that the keys lie in its order.

A slot's mark is the complement of its key's hash, 0 if it is free, or `_DELETED`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tilery.frontend.library.arrays.definitions import NEVER, operation
from tilery.frontend.objects.hashing import key_hash, same_key
from tilery.frontend.objects.rows import Rows

LEAST_SLOTS = 8
_NEIGHBOURS = 9  # So many slots behind a taken one are tried before a jump.
_JUMP_SHIFT = 5
_LARGE = 50_000  # From so many keys on, a table grows more slowly.
_DELETED = np.int64(-(2**63))
ZERO = np.int64(0)  # Arithmetic on this needs no checks.


def mark_of(key: Any) -> Any:
    return max(~np.int64(key_hash(key)), _DELETED + 1)


def is_live(mark: Any) -> Any:
    return (mark != 0) & (mark != _DELETED)


def _next_try(slots: Rows, slot: Any, start: Any, unused_bits: Any) -> tuple[Any, Any, Any]:
    """Go on to the next neighbour, or else jump by more of the hash's bits."""
    if slot < start + _NEIGHBOURS < slots.count:
        return slot + 1, start, unused_bits
    unused_bits = (unused_bits >> _JUMP_SHIFT) & ((1 << 64 - _JUMP_SHIFT) - 1)
    start = (5 * start + 1 + unused_bits) & (slots.count - 1)
    return start, start, unused_bits


def _free_slot(slots: Rows, mark: Any) -> Any:
    bits = ~mark
    slot = start = bits & (slots.count - 1)
    while slots.mark[slot]:
        slot, start, bits = _next_try(slots, slot, start, bits)
    return slot


def is_set(value: Any) -> bool:
    return isinstance(value, SetTable)


class SetTable:
    def __init__(self) -> None:
        self.slots = Rows(LEAST_SLOTS)
        self.size = self.taken = ZERO  # The deleted slots count as taken.

    def _empty(self) -> Any:
        """Return an empty set of the same class."""
        raise NotImplementedError

    def _find(self, key: Any, mark: Any) -> tuple[bool, Any]:
        """Return whether the key is there, and the slot that it has or would get."""
        slots, bits, deleted = self.slots, ~mark, ZERO - 1
        slot = start = bits & (slots.count - 1)
        while found := slots.mark[slot]:
            if found == mark and same_key(slots.key[slot], key):
                return True, slot
            deleted = slot if found == _DELETED else deleted
            slot, start, bits = _next_try(slots, slot, start, bits)
        return False, slot if deleted < 0 else deleted

    def _add(self, key: Any, mark: Any) -> None:
        is_there, slot = self._find(key, mark)
        if not is_there:
            is_fresh = self.slots.mark[slot] == 0
            self._place(slot, key, mark)
            if is_fresh:
                self.taken += 1
                if 5 * self.taken >= 3 * (self.slots.count - 1):
                    self._resize_for_growth()

    def _place(self, slot: Any, key: Any, mark: Any) -> None:
        slots = self.slots
        slots.mark[slot] = mark
        slots.key[slot] = key
        self.size += 1

    def _discard(self, key: Any, mark: Any) -> bool:
        is_there, slot = self._find(key, mark)
        if is_there:
            self._vacate(slot)
        return is_there

    def _vacate(self, slot: Any) -> None:
        self.slots.clear_row(slot)
        self.slots.mark[slot] = _DELETED
        self.size -= 1

    def _clear(self) -> None:
        self.slots = self.slots.like(LEAST_SLOTS)
        self.size = self.taken = ZERO

    def _resize_for_growth(self) -> None:
        self._resize(self.size * (2 if self.size > _LARGE else 4))

    def _make_room(self, more: Any) -> None:
        if 5 * (self.taken + more) >= 3 * (self.slots.count - 1):
            self._resize(2 * (self.size + more))

    @operation(inlined_up_to=NEVER)
    def _resize(self, fewest: Any) -> None:
        """Move the keys to a table that has more slots than this."""
        count = np.int64(LEAST_SLOTS)
        while count <= fewest:
            count *= 2
        if count > LEAST_SLOTS or self.slots.count > LEAST_SLOTS or self.taken > self.size:
            self._fill_from(self, self.slots.like(count), False)

    def _fill_from(self, source: SetTable, slots: Rows, in_place: Any) -> None:
        """Take some empty slots, with the source's keys, each in its old place or in a new one."""
        old, slot = source.slots, ZERO
        while slot < old.count:
            if is_live(mark := old.mark[slot]):
                slots.copy_row(slot if in_place else _free_slot(slots, mark), old, slot)
            slot += 1
        self.slots, self.size, self.taken = slots, source.size, source.size

    def _marked(self, size: Any) -> Iterator[tuple[Any, Any]]:
        """Yield each key with its mark. The table may change meanwhile, if the size does not."""
        slot = ZERO
        while self.size == size:
            if slot >= self.slots.count:
                return
            if is_live(mark := self.slots.mark[slot]):
                yield self.slots.key[slot], mark
            slot += 1
        raise RuntimeError("Set changed size during iteration")

    def _update(self, source: Any) -> None:
        if is_set(source):
            if source is self or not source.size:
                return
            self._make_room(source.size)
            if not self.taken:
                is_alike = self.slots.count == source.slots.count and source.taken == source.size
                self._fill_from(source, self.slots, is_alike)
                return
        elif type(source) is dict:
            self._make_room(len(source))
        for key, mark in marked(source):
            self._add(key, mark)

    def _remove_all(self, other: Any) -> None:
        if other is self:
            self._clear()
            return
        for key, mark in marked(other):
            self._discard(key, mark)
        if self.taken - self.size > (self.slots.count - 1) >> 2:
            self._resize_for_growth()

    def _toggle_all(self, other: Any) -> None:
        if other is self:
            self._clear()
            return
        keys = other if is_set(other) or type(other) is dict else self._made_of(other)
        for key, mark in marked(keys):
            if not self._discard(key, mark):
                self._add(key, mark)

    def _made_of(self, source: Any) -> Any:
        result = self._empty()
        result._update(source)
        return result

    def _intersection(self, other: Any) -> Any:
        if other is self:
            return self._made_of(self)
        result = self._empty()
        if is_set(other) and other.size > self.size:
            result._add_common(self, other, other.size)
        else:
            result._add_common(other, self, self.size)
        return result

    def _add_common(self, keys: Any, table: SetTable, most: Any) -> None:
        for key, mark in marked(keys):
            if table._find(key, mark)[0]:
                self._add(key, mark)
                if self.size >= most:
                    return

    def _difference(self, other: Any) -> Any:
        if (is_set(other) or type(other) is dict) and self.size >> 2 <= len(other):
            result = self._empty()
            for key, mark in marked(self):
                if not (other._find(key, mark)[0] if is_set(other) else key in other):
                    result._add(key, mark)
        else:
            result = self._made_of(self)
            result._remove_all(other)
        return result

    def __len__(self) -> int:
        return int(self.size)

    def __contains__(self, key: Any) -> bool:
        key = as_key(key)
        return self._find(key, mark_of(key))[0]

    def __iter__(self) -> Iterator[Any]:
        return (key for key, _ in marked(self))

    def union(self, *others: Any) -> Any:
        result = self._made_of(self)
        for other in others:
            if other is not self:
                result._update(other)
        return result

    def intersection(self, *others: Any) -> Any:
        result = self if others else self._made_of(self)
        for other in others:
            result = result._intersection(other)
        return result

    def difference(self, *others: Any) -> Any:
        result = self._difference(others[0]) if others else self._made_of(self)
        for other in others[1:]:
            result._remove_all(other)
        return result

    def symmetric_difference(self, other: Any, /) -> Any:
        result = self._made_of(other)
        result._toggle_all(self)
        return result

    def isdisjoint(self, other: Any, /) -> bool:
        if is_set(other) and other.size > self.size:
            return not _any_is(True, self, other)
        return not _any_is(True, other, self)

    def issubset(self, other: Any, /) -> bool:
        table = other if is_set(other) else self._made_of(other)
        return bool(self.size <= table.size) and not _any_is(False, self, table)

    def issuperset(self, other: Any, /) -> bool:
        return not _any_is(False, other, self)

    def __or__(self, other: Any) -> Any:
        return self.union(other) if is_set(other) else NotImplemented

    def __and__(self, other: Any) -> Any:
        return self._intersection(other) if is_set(other) else NotImplemented

    def __sub__(self, other: Any) -> Any:
        return self._difference(other) if is_set(other) else NotImplemented

    def __xor__(self, other: Any) -> Any:
        return self.symmetric_difference(other) if is_set(other) else NotImplemented

    def __eq__(self, other: Any) -> Any:
        if is_set(other):
            return len(self) == len(other) and self.issubset(other)
        return NotImplemented if isinstance(other, _SET_VIEWS) else False

    def __le__(self, other: Any) -> Any:
        return self.issubset(other) if is_set(other) else NotImplemented

    def __lt__(self, other: Any) -> Any:
        return len(self) < len(other) and self.issubset(other) if is_set(other) else NotImplemented

    def __ge__(self, other: Any) -> Any:
        return other <= self if is_set(other) else NotImplemented

    def __gt__(self, other: Any) -> Any:
        return other < self if is_set(other) else NotImplemented


_SET_VIEWS: tuple[type, type] = type({}.keys()), type({}.items())


def marked(keys: Any) -> Iterable[tuple[Any, Any]]:
    """Return an iterator over some keys, each with its mark."""
    if isinstance(keys, SetTable):
        return keys._marked(keys.size)
    return ((key, mark_of(key)) for key in keys)


def as_key(key: Any) -> Any:
    """Return what a set looks for: a frozen set in place of another set."""
    return frozenset(key) if isinstance(key, set) else key


def _any_is(present: bool, keys: Any, table: SetTable) -> bool:
    return any(table._find(key, mark)[0] == present for key, mark in marked(keys))
