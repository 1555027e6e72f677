"""Lets plain `pickle` send a function that no name leads to, as Numba's dispatchers do."""

from __future__ import annotations

import marshal
import sys
from contextlib import suppress
from importlib import import_module
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any


class ByValue:
    """Is unpickled as a copy of a function.

    The copy has the globals of its module, or copies of those that it uses if that is a script.
    """

    def __init__(self, function: FunctionType, met: dict[int, ByValue] | None = None) -> None:
        self._function = function
        self._met = {} if met is None else met  # A function may refer to itself.
        self._met[id(function)] = self

    def __reduce__(self) -> tuple[Any, ...]:
        f = self._function
        module = sys.modules.get(f.__globals__.get("__name__", ""))
        home = module and module.__spec__ and vars(module) is f.__globals__ and module.__name__
        home = None if home in ("__main__", "__mp_main__") else home
        used = () if home else sorted(used_names(f.__code__) & f.__globals__.keys())
        cells = {}
        for position, cell in enumerate(f.__closure__ or ()):
            with suppress(ValueError):  # The cell may be empty.
                cells[position] = self._sent(cell.cell_contents)
        blank = marshal.dumps(f.__code__), home, f.__module__, f.__name__
        defaults = tuple(map(self._sent, f.__defaults__ or ())) or None
        state = {x: self._sent(f.__globals__[x]) for x in used}, cells, defaults, f.__kwdefaults__
        return _blank, blank, state, None, None, _fill

    def _sent(self, value: object) -> object:
        if isinstance(value, ModuleType):
            return _ByName(value)
        if isinstance(value, FunctionType) and is_anonymous(value):
            return self._met.get(id(value)) or ByValue(value, self._met)
        return value


class _ByName:
    def __init__(self, module: ModuleType) -> None:
        self._name = module.__name__

    def __reduce__(self) -> tuple[Any, ...]:
        return import_module, (self._name,)


def is_anonymous(function: FunctionType) -> bool:
    """Return whether it is a lambda, an inner function, or one that `exec` has made."""
    module = sys.modules.get(function.__module__)
    is_of_module = module is not None and vars(module) is function.__globals__
    return "<" in function.__code__.co_qualname or not is_of_module


def used_names(code: CodeType) -> set[str]:
    """Return the globals and attributes that code names, with those of its inner functions."""
    inner = (used_names(x) for x in code.co_consts if isinstance(x, CodeType))
    return set(code.co_names).union(*inner)


def _blank(data: bytes, home: str | None, module: str, name: str) -> FunctionType:
    code = marshal.loads(data)
    namespace = vars(import_module(home)) if home else {"__name__": module}
    cells = tuple(CellType() for _ in code.co_freevars)
    return FunctionType(code, namespace, name, None, cells)


def _fill(function: FunctionType, state: tuple[Any, ...]) -> None:
    used, cells, function.__defaults__, function.__kwdefaults__ = state
    function.__globals__.update(used)
    for position, cell in enumerate(function.__closure__ or ()):
        if position in cells:
            cell.cell_contents = cells[position]
