"""Proves that two code objects do the same, by walking their graphs in step (a bisimulation).

The order of blocks, and how often CPython has copied one, make no difference.
"""

from __future__ import annotations

import inspect
import struct
from types import CodeType

from tilery.syntax.bytecode.graph import Node
from tilery.syntax.bytecode.reader import read

_KIND = (
    inspect.CO_VARARGS
    | inspect.CO_VARKEYWORDS
    | inspect.CO_GENERATOR
    | inspect.CO_COROUTINE
    | inspect.CO_ASYNC_GENERATOR
)
# These raise nothing, so their handlers do not matter.
_SAFE = {"LOAD_CONST", "RETURN_VALUE", "POP_TOP", "SWAP", "KEEP"}


def are_equivalent(first: CodeType, second: CodeType) -> bool:
    if _interface(first) != _interface(second):
        return False
    pairs = [(read(first), read(second))]
    seen = set(pairs)
    for a, b in pairs:
        if a.op != b.op or not _have_same_argument(a, b):
            return False
        edges = [(a.next, b.next), (a.jump, b.jump)]
        for x, y in edges if a.op in _SAFE else [*edges, (a.handler, b.handler)]:
            if x is None or y is None:
                if x is not y:
                    return False
            elif (x, y) not in seen:
                seen.add((x, y))
                pairs.append((x, y))
    return True


def parameter_names(code: CodeType) -> tuple[str, ...]:
    """Return the positional parameters, the keyword-only ones, and then the starred ones."""
    starred = code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred.bit_count()]


def _interface(code: CodeType) -> object:
    counts = code.co_posonlyargcount, code.co_argcount, code.co_kwonlyargcount
    cells = set(code.co_freevars), set(code.co_cellvars)
    return code.co_name, code.co_flags & _KIND, counts, parameter_names(code), cells


def _have_same_argument(a: Node, b: Node) -> bool:
    if isinstance(a.arg, CodeType) and isinstance(b.arg, CodeType):
        return are_equivalent(a.arg, b.arg)
    if type(a.arg) is type(b.arg) is frozenset and a.following.op == "CONTAINS_OP":
        # Nothing can see the order of its items.
        return set(map(constant_key, a.arg)) == set(map(constant_key, b.arg))
    return constant_key(a.arg) == constant_key(b.arg)


def constant_key(value: object) -> object:
    """Return what tells constants apart: 1 from 1.0 and True, and 0.0 from -0.0."""
    match value:
        case float() | complex():
            return type(value), struct.pack("dd", value.real, value.imag)
        case tuple() | frozenset():
            return type(value), *map(constant_key, value)
        case slice():
            return slice, constant_key((value.start, value.stop, value.step))
        case int() | str() | bytes():
            return type(value), value
    return id(value)
