"""The routines of the run-time library that reshape hash tables. Each is a foreign `Call`."""

from __future__ import annotations

from enum import StrEnum, auto


class TableRoutine(StrEnum):
    """Each takes the owner of a table's header, then others or words, and gives a word."""

    OPEN_TABLE = auto()
    EMPTY_TABLE = auto()

    ADD_ENTRY = auto()
    COPY_ENTRIES = auto()
    MOVE_ENTRY = auto()
    REMOVE_ENTRY = auto()

    ADD_KEY = auto()
    COPY_KEYS = auto()
    EXPECT_KEYS = auto()
    NEXT_KEY = auto()
    PLACE_KEY = auto()
    POP_FROM = auto()
    REMOVE_KEY = auto()
    SHED_DELETED = auto()
    TAKE_KEYS = auto()
