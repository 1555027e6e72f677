"""Keeps apart a library's own members and those that a user has patched, as with `mock.patch`.

The user's code must see a patch of `math.sin`. The compiler, which uses the same modules, must not.
"""

from __future__ import annotations

import builtins
import cmath
import functools
import itertools
import math
import operator
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from tilery.abi.introspection import changeable_parts
from tilery.abi.models.constants import index_trick_name
from tilery.abi.originals import first_value

_ABSENT = object()
_NEVER_COMPILED = ("breakpoint", "exit", "help", "input", "open", "quit")


class _Patch(NamedTuple):
    scope: dict[str, Any]
    name: str
    original: object
    replacement: object


def _members(module: ModuleType) -> dict[str, object]:
    return {
        name: first_value(module, name, value)
        for name, value in vars(module).items()
        if (callable(value) or isinstance(value, float))
        and not (name.startswith("_") or name in _NEVER_COMPILED)
    }


_OF_PYTHON = (builtins, cmath, functools, itertools, math, operator, random)
_ORIGINALS = {module: _members(module) for module in (*_OF_PYTHON, np, np.fft, np.linalg)}
_hidden: list[_Patch] = []  # One thread compiles at a time.


def _patches() -> list[_Patch]:
    originals = _ORIGINALS.copy()
    # NumPy imports this package late, and takes its functions from `mtrand`.
    if (package := sys.modules.get("numpy.random")) and hasattr(package, "mtrand"):
        originals[package] = {n: getattr(package.mtrand, n) for n in package.mtrand.__all__}
    return [
        _Patch(module.__dict__, name, original, found)
        for module, members in originals.items()
        for name, original in members.items()
        if (found := module.__dict__.get(name, _ABSENT)) is not original
    ]


def _set_all(patches: list[_Patch], *, patched: bool) -> None:
    for scope, name, original, replacement in patches:
        if patched and replacement is _ABSENT:
            scope.pop(name, None)
        else:
            scope[name] = replacement if patched else original


@contextmanager
def without_patches() -> Iterator[None]:
    """Give the modules back their own members."""
    global _hidden
    patches, outer = _patches(), _hidden
    try:
        _hidden = outer + patches
        _set_all(patches, patched=False)
        yield
    finally:
        _hidden = outer
        _set_all(patches, patched=True)


@contextmanager
def with_patches() -> Iterator[None]:
    """Suspend `without_patches`, to look at the modules as the user's code does."""
    global _hidden
    patches = _hidden
    try:
        _hidden = []
        _set_all(patches, patched=True)
        yield
    finally:
        _hidden = patches
        _set_all(patches, patched=False)


def describe_member(module: str, name: str) -> str | None:
    """Return text that changes whenever a module's member is replaced, or None if it has none.

    For the library's own members, the text is the same in every process.
    """
    if (value := getattr(sys.modules.get(module), name, _ABSENT)) is _ABSENT:
        return None
    if isinstance(value, ModuleType):
        return f"module {value.__name__}"
    if value is None or isinstance(value, int | float | complex | str | tuple | np.generic):
        return f"{type(value).__name__} {value!r}"
    if trick := index_trick_name(value):
        return trick
    code = getattr(value, "__code__", None)  # A wrapper may have taken the original's name.
    place = getattr(code, "co_filename", ""), getattr(code, "co_firstlineno", 0)
    names = (getattr(value, part, None) for part in ("__module__", "__name__"))
    is_librarys = callable(value) and not any(True for _ in changeable_parts(value))
    return repr((type(value).__name__, *names, *place, is_librarys or id(value)))
