"""Send decorated functions to other processes, by `pickle` or by `cloudpickle`."""

from __future__ import annotations

import io
import linecache
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from operator import attrgetter
from types import CodeType, FunctionType
from typing import Any

from tilery.abi.decorated import Decorated

_MAIN = ("__main__", "__mp_main__")


class Picklable(Decorated):
    """Like a function, it is pickled by name where that is enough, and otherwise by value.

    By value it takes its source with it, since the other process may have no such file.
    """

    def decorator(self) -> Callable[[FunctionType], Picklable]:
        """Return a picklable decorator that makes it again from its function."""
        raise NotImplementedError

    def __reduce__(self) -> str | tuple[Any, ...]:
        function = self.py_func
        name = function.__qualname__
        has_the_name = _find(function.__module__, name) is self
        if has_the_name and function.__module__ not in _MAIN:
            return name
        sent = self._renamed_copy if has_the_name else self._sent_function
        found = _pickled_with(function)
        files = {_identity(f.__code__): f.__code__.co_filename for f in found}
        texts = {f.__code__.co_filename: _text(f.__code__.co_filename, f) for f in found}
        return _restore, (self.decorator(), sent, name, files, texts)

    @property
    def _sent_function(self) -> object:
        """What is unpickled as its function."""
        return self.py_func

    @cached_property
    def _renamed_copy(self) -> FunctionType:
        """A copy of the function under a name that leads to it; its own leads to this object.

        `pickle` sends that name, and `cloudpickle` sends the value of anything in `__main__`.
        """
        f = self.py_func
        copy = FunctionType(f.__code__, f.__globals__, f.__name__, f.__defaults__, f.__closure__)
        copy.__kwdefaults__, copy.__qualname__ = f.__kwdefaults__, f"{f.__qualname__}._renamed_copy"
        return copy


def _restore(
    decorator: Callable[[FunctionType], Picklable],
    function: FunctionType,
    name: str,
    files: dict[object, str],
    texts: dict[str, str],
) -> Picklable:
    original = _find(function.__module__, name)
    copy: object = original._renamed_copy if isinstance(original, Picklable) else None
    if isinstance(original, Picklable) and copy is function:
        return original
    for f in _pickled_with(function):
        if not (file := files.get(_identity(f.__code__))):
            continue
        if f.__code__.co_filename == "<dynamic-code>":  # This is cloudpickle's name for every file.
            f.__code__ = f.__code__.replace(co_filename=file)
        if (text := texts[file]) and f.__code__.co_filename == file and _text(file, f) != text:
            linecache.cache[file] = (len(text), None, io.StringIO(text).readlines(), file)
    function.__qualname__ = name
    return decorator(function)


def _find(module: str, name: str) -> object:
    with suppress(KeyError, AttributeError):
        return attrgetter(name)(sys.modules[module])
    return None


def _identity(code: CodeType) -> object:
    return code.co_qualname, code.co_firstlineno, code.co_code, code.co_names, code.co_linetable


def _text(file: str, function: FunctionType) -> str:
    return "".join(linecache.getlines(file, function.__globals__))


def _pickled_with(root: FunctionType) -> list[FunctionType]:
    """Return the function, and those that it uses and that cannot be imported."""
    found = [root]
    for function in found:
        for value in _mentioned(function):
            if isinstance(value, FunctionType) and value not in found:
                is_local = value.__module__ in _MAIN or "<" in value.__qualname__
                found += [value] * is_local
    return found


def _mentioned(function: FunctionType) -> Iterator[object]:
    """Yield the values of the function's defaults, cells and globals."""
    values = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The cell may be empty.
            values.append(cell.cell_contents)
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        values += [function.__globals__.get(name) for name in code.co_names]
    for value in values:
        values += value if isinstance(value, tuple) else ()
        yield value
