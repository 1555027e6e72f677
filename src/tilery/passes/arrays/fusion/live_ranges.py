"""Lets a pass work on just the statements in which a temporary array is alive."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from tilery.analysis.effects import effects
from tilery.ir.expressions import Buffer
from tilery.ir.statements import Allocate, Free, Stmt


class LiveRanges:
    """Holds a block's statements, and counts the users of each buffer among them."""

    def __init__(self, body: Sequence[Stmt]) -> None:
        self._body = list(body)
        self._ids = list(map(id, body))
        self._users = Counter(buffer for stmt in body for buffer in effects(stmt).uses)
        self._removed: set[Buffer] = set()

    @property
    def body(self) -> list[Stmt]:
        return [x for x in self._body if not (isinstance(x, Free) and x.buffer in self._removed)]

    def users(self, buffer: Buffer) -> int:
        """Return how many of the statements use the buffer."""
        return self._users[buffer]

    def of(self, array: Allocate) -> list[Stmt]:
        """Return the statements from the allocation to the last use."""
        return self._body[self._range(array)]

    def remove(self, array: Allocate, replacement: Sequence[Stmt]) -> None:
        """Replace an array's live range by statements that do without it. Its free goes too."""
        where = self._range(array)
        self._users.subtract(buffer for x in self._body[where] for buffer in effects(x).uses)
        self._users.update(buffer for x in replacement for buffer in effects(x).uses)
        self._body[where], self._ids[where] = replacement, map(id, replacement)
        self._removed.add(array.buffer)

    def _range(self, array: Allocate) -> slice:
        start = last = self._ids.index(id(array))
        remaining = self._users[array.buffer]
        while remaining:
            last += 1
            remaining -= array.buffer in effects(self._body[last]).uses
        return slice(start, last + 1)
