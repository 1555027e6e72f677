"""Runs a recorded case in CPython and in a kernel. Its operands are the kernel's arguments."""

import bisect
import collections
import heapq
import pickle
from collections.abc import Iterator, MappingView
from enum import Enum
from functools import cache

import tilery
from fuzz.cpython.recording import COLLECTIONS, MAPPINGS
from tilery.api.specialise import library
from tilery.errors import LimitError

_GLOBALS = {**vars(collections), "__name__": __name__, "bisect": bisect, "heapq": heapq}
# A function may return an iterator, but a kernel may not.
_LAZY = (Iterator, MappingView)


class Verdict(Enum):
    AGREES = "agree"
    REFUSED = "refused"
    LIMIT = "meet a limit"
    DIFFERS = "differ"


def type_of(value):
    """Return what a kernel is likely to be specialised on."""
    cls = type(value)
    if cls is tuple:
        return tuple(map(type_of, value))
    if cls is slice:
        return cls, type_of((value.start, value.stop, value.step))
    if cls in COLLECTIONS:
        return cls, frozenset(map(type_of, value.items() if cls in MAPPINGS else value))
    return cls


def judge(case):
    """Return the verdict, and what shows it."""
    count = len(pickle.loads(case.operands))
    function = _function(case.statement, count, "result")
    if isinstance(_outcome(function, pickle.loads(case.operands)), _LAZY):
        function = _function(case.statement, count, "list(result)")
    leaked, given, copies = library().leaked_blocks, *map(pickle.loads, [case.operands] * 2)
    actual, expected = _outcome(_kernel(function), given), _outcome(function, copies)
    if isinstance(actual, tilery.CompileError):
        return Verdict.REFUSED, actual.message
    if library().leaked_blocks != leaked:
        return Verdict.DIFFERS, "the call has leaked"
    if _state(actual, given) == _state(expected, copies):
        return Verdict.AGREES, ""
    if isinstance(actual, LimitError) or _is_too_wide(actual):
        return Verdict.LIMIT, str(actual)
    return Verdict.DIFFERS, f"{actual!a:.200} and {given!a:.200}, not {expected!a:.200}"


def _is_too_wide(outcome):
    """Under `njit`, the limit of an int is a plain OverflowError."""
    return isinstance(outcome, OverflowError) and "64 bits" in str(outcome)


@cache
def _function(statement, count, returned):
    names = [f"x{k}" for k in range(count)]
    text = f"def case({', '.join(names)}): result = None; {statement}; return {returned}"
    exec(text.format(*names), namespace := dict(_GLOBALS))
    return namespace["case"]


@cache
def _kernel(function):
    return tilery.njit(function, cache=False)


def _outcome(function, operands):
    try:
        return function(*operands)
    except Exception as error:
        return error


def _state(outcome, operands):
    is_mutable = type(outcome) in COLLECTIONS and not type(outcome).__hash__
    return _exact(outcome), _exact(operands), [is_mutable and outcome is x for x in operands]


def _exact(value, outer=()):
    """Return a form that is equal only for the same types, signs of zeros and order."""
    cls = type(value)
    if isinstance(value, Exception):
        return cls
    if id(value) in outer:
        return "cycle", outer.index(id(value))
    if cls in (set, frozenset):
        return cls, sorted(map(repr, map(_exact, value)))
    if cls in COLLECTIONS:
        items = value.items() if cls in MAPPINGS else value
        return cls, getattr(value, "maxlen", None), [_exact(x, (*outer, id(value))) for x in items]
    return cls, repr(value)
