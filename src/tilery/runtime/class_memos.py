"""Keeps the answers that `native.class_queries` gives for as long as a class is unchanged."""

from __future__ import annotations

import ctypes
from functools import partial
from typing import Any

from tilery.abi.references import Query
from tilery.runtime.native.class_queries import VERSION_OFFSET

renewals = 0  # This counts the answers that a changed class has had to give again, in Python.


def memo(query: Query) -> list[object]:
    """Return what `look_up_answer` needs for a question that depends only on a class's members."""
    return [*_answer(query), partial(_renew, query)]


def _answer(query: Query) -> tuple[int, Any]:
    cls = query.arguments[0]
    hasattr(cls, "__slots__")  # A class gets its version when it is searched.
    version = ctypes.c_int32.from_address(id(cls) + VERSION_OFFSET).value
    return version, query.function(*query.arguments)


def _renew(query: Query, memo: list[object]) -> object:
    global renewals
    renewals += 1
    memo[:2] = _, answer = _answer(query)
    return answer
