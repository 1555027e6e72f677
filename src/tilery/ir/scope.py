"""A dictionary whose entries last until the end of the block that made them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Scope(Generic[K, V]):
    """Setting a key shadows its old value. Every operation takes constant time at any depth."""

    def __init__(self) -> None:
        self._values: dict[K, list[V]] = {}
        self._log: list[K] = []

    def __contains__(self, key: K) -> bool:
        return key in self._values

    def __getitem__(self, key: K) -> V:
        return self._values[key][-1]

    def __setitem__(self, key: K, value: V) -> None:
        self._values.setdefault(key, []).append(value)
        self._log.append(key)

    def get(self, key: K) -> V | None:
        values = self._values.get(key)
        return values[-1] if values else None

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Whatever is set inside is undone on leaving."""
        mark = len(self._log)
        try:
            yield
        finally:
            while len(self._log) > mark:
                key = self._log.pop()
                values = self._values[key]
                values.pop()
                if not values:
                    del self._values[key]
