"""Reads and writes the state of a `random.Random`, as if its parts were fields."""

from __future__ import annotations

from typing import Any

from tilery.abi.native.language import c, machine

POSITION = object.__basicsize__  # It is an int32, and the words follow it.
WORDS, WORD_BYTES = POSITION + 4, 624 * 4


def read_position(twister: int, _: int) -> Any:
    position = machine.stack(1)
    position[0] = 0
    c.memcpy(position, twister + POSITION, 4)
    return c.PyLong_FromLongLong(position[0])


def write_position(twister: int, _: int, value: int) -> int:
    position = machine.stack(1)
    position[0] = c.PyLong_AsLongLong(value)
    c.memcpy(twister + POSITION, position, 4)
    return 0


def read_words(twister: int, _: int) -> Any:
    return c.PyBytes_FromStringAndSize(twister + WORDS, WORD_BYTES)


def write_words(twister: int, _: int, value: int) -> int:
    c.memcpy(twister + WORDS, c.PyBytes_AsString(value), WORD_BYTES)
    return 0
