"""Finds how far a thread's stack may grow, and how deeply calls may nest."""

from __future__ import annotations

from typing import Any

from tilery.abi.native.language import WORD, c, machine
from tilery.runtime.native.heap import LINUX
from tilery.runtime.native.records import (
    NEVER_HELD,
    Thread,
)
from tilery.runtime.native.state import settings

STACK_RESERVE = 192 << 10  # This is for the last frame, and for Python to make the exception.
PTHREAD_ATTR_WORDS = 16
MAX_DEPTH = 1 << 40  # Only the stack limits a call from C.


def prepare_calls(thread: Thread) -> int:
    """Limit the stack, and return how deeply calls may nest."""
    limit_stack(thread)
    if thread.call.released_gil == NEVER_HELD:
        return MAX_DEPTH
    return machine.int32(c.Py_GetRecursionLimit())


def limit_stack(thread: Thread) -> None:
    """Record how far this thread's stack may grow."""
    thread.stack_floor = _stack_floor()


def stack_room() -> Any:
    """Return how many bytes are left of this thread's stack."""
    return machine.stack(1) - _stack_floor() + STACK_RESERVE


def _stack_floor() -> Any:
    key = settings().stack_key
    floor = c.pthread_getspecific(key)
    if not floor:
        floor = _stack_end() + STACK_RESERVE
        c.pthread_setspecific(key, floor)
    return floor


def _stack_end() -> Any:
    this = c.pthread_self()
    if LINUX:
        attributes = machine.stack(PTHREAD_ATTR_WORDS)
        found = machine.stack(2)
        if machine.int32(c.pthread_getattr_np(this, attributes)):
            return found - 2 * STACK_RESERVE
        c.pthread_attr_getstack(attributes, found, found + WORD)
        c.pthread_attr_destroy(attributes)
        return found[0]
    else:
        return c.pthread_get_stackaddr_np(this) - c.pthread_get_stacksize_np(this)
