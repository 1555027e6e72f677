"""Sends decorated functions to other processes, by `pickle` or by `cloudpickle`."""

from __future__ import annotations

import linecache
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from operator import attrgetter
from types import CodeType, FunctionType
from typing import Any

from tilery.values import Decorated

_MAIN = ("__main__", "__mp_main__")


class Picklable(Decorated):
    """Like a function, it goes by name where that is enough, and otherwise by value.

    By value it takes its source with it, since the other process may have no such file.
    """

    def decorator(self) -> Callable[[FunctionType], Picklable]:
        """What makes it again from its function, in another process. This must pickle."""
        raise NotImplementedError

    def __reduce__(self) -> str | tuple[Any, ...]:
        function = self.py_func
        name = function.__qualname__
        has_the_name = _find(function.__module__, name) is self
        if has_the_name and function.__module__ not in _MAIN:
            return name
        sent = self._twin if has_the_name else function
        return _restore, (self.decorator(), sent, name, _sources(function))

    @cached_property
    def _twin(self) -> FunctionType:
        """The function under a name that leads to it, since its own leads to this object.

        `pickle` sends that name, and `cloudpickle` sends the value of anything in `__main__`.
        """
        f = self.py_func
        twin = FunctionType(f.__code__, f.__globals__, f.__name__, f.__defaults__, f.__closure__)
        twin.__kwdefaults__, twin.__qualname__ = f.__kwdefaults__, f"{f.__qualname__}._twin"
        return twin


def _restore(
    decorator: Callable[[FunctionType], Picklable],
    function: FunctionType,
    name: str,
    sources: dict[str, str],
) -> Picklable:
    original = _find(function.__module__, name)
    if isinstance(original, Picklable) and original._twin is function:
        return original
    for file, text in sources.items():
        if "".join(linecache.getlines(file)) != text:
            linecache.cache[file] = (len(text), None, [f"{x}\n" for x in text.split("\n")], file)
    function.__qualname__ = name
    return decorator(function)


def _find(module: str, name: str) -> object:
    with suppress(KeyError, AttributeError):
        return attrgetter(name)(sys.modules[module])
    return None


def _sources(root: FunctionType) -> dict[str, str]:
    """Of the function, and of the functions that it uses and that cannot be imported."""
    found, sources = [root], {}
    for function in found:
        file = function.__code__.co_filename
        if lines := linecache.getlines(file, function.__globals__):
            sources[file] = "".join(lines)
        for value in _mentioned(function):
            if isinstance(value, FunctionType) and value not in found:
                is_local = value.__module__ in _MAIN or "<" in value.__qualname__
                found += [value] * is_local
    return sources


def _mentioned(function: FunctionType) -> Iterator[object]:
    values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is empty
            values.append(cell.cell_contents)
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        values += [function.__globals__.get(name) for name in code.co_names]
    for value in values:
        values += value if isinstance(value, tuple) else ()
        yield value
