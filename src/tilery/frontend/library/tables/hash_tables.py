"""A dict's hash table. The entries lie in the order of insertion, and an index finds them.

An entry's mark is its key's tag, or 0 once it is deleted. The index has twice as many slots, and is
probed linearly. A slot has an entry's tag above its position, so most misses touch no entry.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from tilery.errors import UnsupportedValueError
from tilery.frontend.library.arrays.definitions import NEVER, operation
from tilery.frontend.library.tables.mappings import MISSING, Mapping
from tilery.frontend.library.tables.views import KEYS, VALUES
from tilery.frontend.objects.hashing import TAG_BITS, same_key, tag_of
from tilery.frontend.objects.rows import Rows

_LEAST_CAPACITY = 8
_MAX_CAPACITY = 1 << (TAG_BITS - 1)
_POSITION_BITS = 32
_POSITION = (1 << _POSITION_BITS) - 1
_ZERO, _NOWHERE = np.int64(0), np.int64(-1)  # Arithmetic on these needs no checks.


class HashTable(Mapping):
    def __init__(self) -> None:
        self.index = Rows(2 * _LEAST_CAPACITY)
        self.entries = Rows(_LEAST_CAPACITY)
        # The live entries lie in `range(first, end)`, whose first and last are among them.
        self.first = self.end = self.size = self.removals = _ZERO

    def _find(self, key: Any, tag: Any) -> tuple[Any, Any]:
        """Return the key's slot and its entry's position; or else a free slot, and -1."""
        index = self.index
        slot = _home(index, tag)
        while word := index.mark[slot]:
            if word >> _POSITION_BITS == tag and same_key(self.entries.key[word & _POSITION], key):
                return slot, word & _POSITION
            slot = _after(index, slot)
        return slot, _NOWHERE

    def _append(self, key: Any, tag: Any, slot: Any) -> Any:
        """Add an entry for a key that `_find` has missed, and return its position."""
        if self.end == self.entries.count:
            slot = self._grow(tag)
        position, entries = self.end, self.entries
        entries.mark[position] = tag
        entries.key[position] = key
        self.index.mark[slot] = tag << _POSITION_BITS | position
        self.end = position + 1
        self.size += 1
        return position

    @operation(inlined_up_to=NEVER)
    def _grow(self, tag: Any) -> Any:
        """Make room at the end, and return a free slot for the tag."""
        self._rebuild(self, _ZERO)
        return _free_slot(self.index, tag)

    def _rebuild(self, source: HashTable, first: Any) -> None:
        """Take new rows with the source's live entries, from this position on."""
        capacity = np.int64(_LEAST_CAPACITY)
        while capacity < 2 * source.size + first:
            capacity *= 2
        if capacity > _MAX_CAPACITY:
            raise UnsupportedValueError("a dict cannot grow so large in compiled code")
        old, position, end = source.entries, source.first, first
        index, entries = self.index.like(2 * capacity), old.like(capacity)
        while position < source.end:
            if tag := old.mark[position]:
                entries.copy_row(end, old, position)
                index.mark[_free_slot(index, tag)] = tag << _POSITION_BITS | end
                end += 1
            position += 1
        self.index, self.entries = index, entries
        self.first, self.end, self.size = first, end, source.size

    @operation(inlined_up_to=NEVER)
    def _remove(self, position: Any) -> None:
        """Delete an entry. The slots behind its own close the gap, so the index keeps no trace."""
        index, entries = self.index, self.entries
        gap = _home(index, entries.mark[position])
        while index.mark[gap] & _POSITION != position:
            gap = _after(index, gap)
        slot, mask = _after(index, gap), index.count - 1
        while word := index.mark[slot]:
            if (slot - _home(index, word >> _POSITION_BITS)) & mask >= (slot - gap) & mask:
                index.mark[gap], gap = word, slot
            slot = _after(index, slot)
        index.mark[gap] = _ZERO
        entries.clear_row(position)
        self.size -= 1
        self.removals += 1
        while self.first < self.end and not entries.mark[self.end - 1]:
            self.end -= 1
        while self.first < self.end and not entries.mark[self.first]:
            self.first += 1

    @operation(inlined_up_to=NEVER)
    def _move(self, position: Any, to_end: bool) -> None:
        """Move an entry behind the last or ahead of the first. There must be another one."""
        tag = self.entries.mark[position]
        held = self.entries.like(1)
        held.copy_row(_ZERO, self.entries, position)
        self._remove(position)
        if self.end == self.entries.count if to_end else self.first == 0:
            self._rebuild(self, _ZERO if to_end else self.size)
        if to_end:
            position, self.end = self.end, self.end + 1
        else:
            position = self.first = self.first - 1
        self.entries.copy_row(position, held, _ZERO)
        self.index.mark[_free_slot(self.index, tag)] = tag << _POSITION_BITS | position
        self.size += 1

    def _position(self, key: Any) -> Any:
        return self._find(key, tag_of(key))[1]

    def _missing(self, key: Any) -> Any:
        raise KeyError(key)

    def __len__(self) -> int:
        return int(self.size)

    def __contains__(self, key: Any) -> Any:
        return self._position(key) >= 0

    def __getitem__(self, key: Any) -> Any:
        position = self._position(key)
        return self.entries.value[position] if position >= 0 else self._missing(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        tag = tag_of(key)
        slot, position = self._find(key, tag)
        if position < 0:
            position = self._append(key, tag, slot)
        self.entries.value[position] = value

    def __delitem__(self, key: Any) -> None:
        position = self._position(key)
        if position < 0:
            raise KeyError(key)
        self._remove(position)

    def get(self, key: Any, default: Any = None, /) -> Any:
        position = self._position(key)
        return self.entries.value[position] if position >= 0 else default

    def setdefault(self, key: Any, default: Any = None) -> Any:
        tag = tag_of(key)
        slot, position = self._find(key, tag)
        if position >= 0:
            return self.entries.value[position]
        position = self._append(key, tag, slot)
        self.entries.value[position] = default
        return default

    def pop(self, key: Any, default: Any = MISSING) -> Any:
        position = self._position(key)
        if position >= 0:
            value = self.entries.value[position]
            self._remove(position)
            return value
        if default is MISSING:
            raise KeyError(key)
        return default

    def popitem(self) -> tuple[Any, Any]:
        if not self.size:
            raise KeyError("popitem(): dictionary is empty")
        return self._pop_at(self.end - 1)

    def _pop_at(self, position: Any) -> tuple[Any, Any]:
        item = self.entries.key[position], self.entries.value[position]
        self._remove(position)
        return item

    def clear(self) -> None:
        self.index, self.entries = (
            self.index.like(2 * _LEAST_CAPACITY),
            self.entries.like(_LEAST_CAPACITY),
        )
        self.first = self.end = self.size = _ZERO
        self.removals += 1

    def _empty(self) -> Any:
        """Return an empty table of the same class."""
        raise NotImplementedError

    def copy(self) -> Any:
        result = self._empty()
        result._copy_from(self)
        return result

    def _copy_from(self, source: HashTable) -> None:
        self._rebuild(source, _ZERO)

    def __or__(self, other: Any) -> Any:
        if not isinstance(other, dict):
            return NotImplemented
        result = self.copy()
        Mapping._update(result, other)
        return result

    def __ror__(self, other: Any) -> Any:
        if not isinstance(other, dict):
            return NotImplemented
        result = self._empty()
        Mapping._update(result, other)
        Mapping._update(result, self)
        return result

    def _walk(self, part: int, backwards: bool) -> Iterator[Any]:
        span = range(self.end - 1, self.first - 1, -1) if backwards else range(self.first, self.end)
        return self._visit(part, span, self.size, self.removals)

    def _visit(self, part: int, span: range, size: Any, removals: Any) -> Iterator[Any]:
        for position in span:
            self._check_unchanged(size, removals, False)
            if self.entries.mark[position]:
                yield self._part(part, position)
        self._check_unchanged(size, removals, True)

    def _part(self, part: int, position: Any) -> Any:
        entries = self.entries
        if part == KEYS:
            return entries.key[position]
        value = entries.value[position]
        return value if part == VALUES else (entries.key[position], value)

    def _check_unchanged(self, size: Any, removals: Any, is_over: bool) -> None:
        if self.size != size:
            raise RuntimeError("dictionary changed size during iteration")
        if self.removals != removals:  # What CPython then does depends on when its table grows.
            raise UnsupportedValueError("a dict's keys were replaced during iteration")


def _home(index: Rows, tag: Any) -> Any:
    """Return the first slot to try. It comes from the tag's high bits, which are the best mixed."""
    return tag * index.count >> TAG_BITS


def _after(index: Rows, slot: Any) -> Any:
    return (slot + 1) & (index.count - 1)


def _free_slot(index: Rows, tag: Any) -> Any:
    slot = _home(index, tag)
    while index.mark[slot]:
        slot = _after(index, slot)
    return slot
