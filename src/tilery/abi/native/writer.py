"""Writes, from Python, the records that the run-time library reads."""

from __future__ import annotations

import ctypes
import inspect
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from tilery.abi.native.language import OFFSETS, WORD, Record

RuntimeFunction = Callable[..., object]


@cache
def fields_of(cls: type[Record]) -> Any:
    """Return a ctypes structure through which Python reads and writes a record's own fields."""
    names = {name for base in cls.__mro__ for name in inspect.get_annotations(base)}
    by_offset = {OFFSETS[name]: name for name in names}
    fields = [(by_offset.get(n * WORD, f"_{n}"), ctypes.c_int64) for n in range(cls.WORDS)]
    return type(cls.__name__, (ctypes.Structure,), {"_fields_": fields})


class RecordWriter:
    """Each method returns an address, which is valid for as long as the writer lives."""

    def __init__(self, address_of: Callable[[RuntimeFunction], int]) -> None:
        self.routine = address_of
        self.row_words = 0  # This is the size of the run of slots at hand, with its scratch space.
        self.unowned: set[int] = set()  # It does not keep the objects at these addresses alive.
        # It writes the converter of a `Sig` that refers to a mutable object, given its slot.
        self.reference: Callable[[Any, int], int] = NotImplemented
        self.moves_arrays = 0  # If this points to a word that is set, any array may be moved.
        self._kept: list[object] = []

    def object(self, value: object) -> int:
        if id(value) not in self.unowned:
            self._kept.append(value)
        return id(value)

    def words(self, words: Iterable[int]) -> int:
        values = list(words)
        array = (ctypes.c_int64 * len(values))(*values)
        self._kept.append(array)
        return ctypes.addressof(array)

    def record(self, cls: type[Record], /, **fields: int | RuntimeFunction) -> int:
        """Write a record. A field may be a function of the library, and is 0 if it is left out."""
        words = [0] * cls.WORDS
        for name, value in fields.items():
            words[OFFSETS[name] // WORD] = value if isinstance(value, int) else self.routine(value)
        return self.words(words)

    def scratch(self, words: int) -> int:
        """Reserve words after the slots, for `match` to use, and return the first's position."""
        self.row_words += words
        return self.row_words - words
