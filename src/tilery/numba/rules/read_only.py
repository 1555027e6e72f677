"""Refuses stores to read-only arrays. The array of a global or of a closure's variable is one."""

from __future__ import annotations

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.values import Tuple, Value
from tilery.frontend.objects.array import Array
from tilery.ir.expressions import Buffer
from tilery.numba.core.errors import TypingValueError


class _Frozen:
    def __init__(self) -> None:
        self.buffers: set[Buffer] = set()


def freeze(b: Builder, value: Value) -> None:
    """Note the arrays in a value that a function has read from outside itself."""
    if isinstance(value, Array):
        b.translation.facts(_Frozen).buffers.add(value.buffer)
    for item in value.items if isinstance(value, Tuple) else ():
        freeze(b, item)


def check_store(b: Builder, array: Array) -> None:
    if not array.writeable or array.buffer in b.translation.facts(_Frozen).buffers:
        b.fail(TypingValueError, f"Cannot modify a readonly {array.describe()}")
