"""Writes, from Python, the records that the run-time library reads."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable

from tilery.abi.native.language import OFFSETS, WORD, Record

RuntimeFunction = Callable[..., object]


class RecordWriter:
    """Each method returns an address, which is valid for as long as the writer lives."""

    def __init__(self, address_of: Callable[[RuntimeFunction], int]) -> None:
        self.routine = address_of
        self.row_words = 0  # the size of the run of slots at hand, with its scratch space
        self._kept: list[object] = []

    def object(self, value: object) -> int:
        self._kept.append(value)
        return id(value)

    def words(self, words: Iterable[int]) -> int:
        values = list(words)
        array = (ctypes.c_int64 * len(values))(*values)
        self._kept.append(array)
        return ctypes.addressof(array)

    def record(self, cls: type[Record], /, **fields: int | RuntimeFunction) -> int:
        """A field may be given as a routine of the library. Those that are left out are 0."""
        words = [0] * cls.WORDS
        for name, value in fields.items():
            words[OFFSETS[name] // WORD] = value if isinstance(value, int) else self.routine(value)
        return self.words(words)

    def scratch(self, words: int) -> int:
        """Reserves words after the slots, for `match` to use, and returns the first's position."""
        self.row_words += words
        return self.row_words - words
