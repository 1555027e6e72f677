"""Provides a dictionary whose entries last until the end of the block that made them."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Generic, Self, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Scope(Generic[K, V]):
    """Setting a key shadows its old value. Every operation takes constant time at any depth."""

    def __init__(self) -> None:
        self._values: dict[K, V] = {}
        self._shadowed: list[tuple[K, V] | tuple[K]] = []  # A key that was absent stands alone.
        self._marks: list[int] = []
        self.get: Callable[[K], V | None] = self._values.get

    def __contains__(self, key: K) -> bool:
        return key in self._values

    def __getitem__(self, key: K) -> V:
        return self._values[key]

    def __setitem__(self, key: K, value: V) -> None:
        values = self._values
        self._shadowed.append((key, values[key]) if key in values else (key,))
        values[key] = value

    def nested(self) -> Self:
        """Return a context manager. Whatever is set inside it is undone on leaving."""
        return self

    def __enter__(self) -> None:
        self._marks.append(len(self._shadowed))

    def __exit__(self, *exception: object) -> None:
        mark, values = self._marks.pop(), self._values
        for entry in reversed(self._shadowed[mark:]):
            if len(entry) == 2:
                values[entry[0]] = entry[1]
            else:
                del values[entry[0]]
        del self._shadowed[mark:]
