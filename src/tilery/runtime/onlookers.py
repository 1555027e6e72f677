"""Tells whether a file or a logger runs code of the user's that can reach a call's objects.

Those are out of date until the call ends, so Python must then make it.
"""

from __future__ import annotations

import ctypes
import gc
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator
from functools import partial
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

from tilery.abi.crossing import OuterVariable
from tilery.abi.native.language import OFFSETS
from tilery.location import is_installed, is_ours
from tilery.runtime import callbacks, logs, printing

_HOLDERS = (
    *(list, tuple, dict, set, frozenset, deque, defaultdict, OrderedDict, SimpleNamespace),
    *(CellType, MethodType, BuiltinMethodType, partial, property, classmethod, staticmethod),
)


def find_onlooker(values: tuple[tuple[Any, ...]], graph: int) -> bool:
    """Take the recipe of a print or a log, and the address of the call's `Graph`."""
    function, recipes, names = values[0]
    if function is logs.log:
        file = callbacks.evaluate(recipes[0])
    else:
        given = dict(zip(names, recipes[len(recipes) - len(names) :], strict=True)).get("file")
        file = callbacks.evaluate(given) if given else None
        file = sys.stdout if file is None else file
    if printing.has_written_to(file):
        return False
    parts = _parts_of_logger(file) if function is logs.log else [file]
    starts = [x for part in parts for x in (part, *_hooks_of(part)) if _is_transparent(x)]
    if not starts:
        return False
    reached, named = _reach(starts)
    return any(
        x[1] in named if type(x) is OuterVariable else id(x) in reached for x in _changing(graph)
    )


def _parts_of_logger(logger: Any) -> Iterator[object]:
    yield from logger.filters
    while logger:
        for handler in logger.handlers:
            yield from (handler, handler.formatter, getattr(handler, "stream", None))
            yield from handler.filters
        logger = logger.propagate and logger.parent


def _hooks_of(part: object) -> list[object]:
    """Return the methods that have been assigned to an object, which may be a library's."""
    return list(filter(callable, getattr(part, "__dict__", {}).values()))


def _is_transparent(value: Any) -> bool:
    """Return whether it is the user's, or a plain container of other objects."""
    cls = type(value)
    if cls is FunctionType:
        return _is_users(value.__code__.co_filename)
    is_scope = issubclass(cls, ModuleType | type)
    return cls in _HOLDERS or _is_from_users_file(value if is_scope else cls)


def _reach(pending: list[Any]) -> tuple[dict[int, object], set[str]]:
    """Return what these lead to, short of libraries, and the names that their functions use."""
    reached: dict[int, object] = {}
    named: set[str] = set()
    while pending:
        if id(value := pending.pop()) in reached:
            continue
        reached[id(value)], cls = value, type(value)
        if not _is_transparent(value):
            continue
        if cls is FunctionType:
            names = set(_names_in(value.__code__))
            named |= names
            pending += (value.__globals__.get(name) for name in names)
            pending += (value.__closure__, value.__defaults__, value.__kwdefaults__)
        elif issubclass(cls, ModuleType | type):
            pending += (x for name, x in list(vars(value).items()) if name != "__builtins__")
            pending += value.__bases__ if issubclass(cls, type) else ()
        else:
            pending += gc.get_referents(value)
    return reached, named


def _names_in(code: CodeType) -> Iterator[str]:
    yield from (*code.co_names, *code.co_freevars)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def _is_users(file: str) -> bool:
    return not (is_installed(file) or is_ours(file) or file.startswith("<frozen"))


def _is_from_users_file(value: Any) -> bool:
    module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
    scope = getattr(module, "__dict__", {})
    file = scope.get("__file__")
    return _is_users(file) if file else scope.get("__name__") == "__main__"


def _changing(graph: int) -> Iterator[Any]:
    """Yield the originals that the call may change, or through which it may still load such."""

    def word(record: int, name: str) -> int:
        return ctypes.c_int64.from_address(record + OFFSETS[name]).value

    shadow = word(graph, "first_shadow")
    while shadow:
        if word(word(shadow, "node"), "is_written") or word(word(shadow, "node"), "is_lazy"):
            yield ctypes.py_object.from_address(shadow + OFFSETS["original"]).value
        shadow = word(shadow, "next_shadow")
