"""What the compiler needs to know of a decorated function."""

from __future__ import annotations

from dataclasses import dataclass
from functools import update_wrapper
from types import FunctionType
from typing import Any, cast

from tilery.options import Options
from tilery.types import CoreDimensions


@dataclass(frozen=True)
class OpenLayout(CoreDimensions):
    """That of a ufunc whose operands are cast to no signature: other types get another loop."""


@dataclass(frozen=True)
class InnerLayout(CoreDimensions):
    """That of a ufunc's inner loop, which runs in order along the first axis of its operands.

    One that is the same at each step lacks that axis. NumPy has cast them, and only lends them.
    """

    python_inputs: tuple[int, ...] = ()  # The function gets these as Python's numbers.


class Decorated:
    """A kernel, as far as the compiler needs to know it."""

    # A ufunc has one, and a call applies `py_func` to each element or block.
    layout: CoreDimensions | None = None

    def __init__(self, function: FunctionType, options: Options) -> None:
        update_wrapper(cast(Any, self), function)
        self.py_func = function
        self.options = options

    # `inspect` needs these to tell, for one, that it is a coroutine function.
    __code__ = property(lambda self: self.py_func.__code__)
    __defaults__ = property(lambda self: self.py_func.__defaults__)
    __kwdefaults__ = property(lambda self: self.py_func.__kwdefaults__)
