"""The language of the run-time library.

Every value is a signed 64-bit word. A function may use assignments, `if`, `while`, `for` over a
`range`, `return`, integer operators, constants of its module, and calls. One that ends without a
value returns 0. A test of a constant is decided at compile time.

A coroutine keeps its variables in a frame, ahead of those of the coroutines that it awaits. An
`await` must be the first thing that its expression computes, or follow only `and` and `or`.
"""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeVar

WORD = 8
COROUTINE_WORDS = 32  # This is the size of a frame.
# This gives each field's offset in bytes, whichever record has the field.
OFFSETS: dict[str, int] = {}

# These are the functions that are marked `runtime_function`.
ROUTINES: dict[str, Callable[..., object]] = {}

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., object])


def runtime_function(function: F) -> F:
    """Add a function from outside `runtime.native` to the library. Its name must be unique."""
    known = ROUTINES.get(function.__name__, function)  # An interrupted import is run again.
    assert known.__module__ == function.__module__, f"two functions are named {function.__name__}"
    ROUTINES[function.__name__] = function
    return function


class Record(int):
    """The address of a structure that has a word for each annotation. Calling the class casts."""

    WORDS = 0

    def __init_subclass__(cls) -> None:
        for name in cls.__annotations__:
            offset = OFFSETS.setdefault(name, cls.WORDS * WORD)
            assert offset == cls.WORDS * WORD, f"two records have a field '{name}'"
            cls.WORDS += 1


class Words(int):
    """The address of an array of words."""

    def __getitem__(self, index: int) -> Any: ...

    def __setitem__(self, index: int, value: int) -> None: ...


class Primitives(Protocol):
    """What `machine` offers. Atomic operations take a field, and are sequentially consistent."""

    def address(self, field: int) -> int: ...

    def stack(self, words: int) -> Words:
        """Return uninitialised memory that lasts until the function returns."""

    def static(self, words: int) -> Words:
        """Return zeroed memory, aligned to a cache line. Each call site has its own for good."""

    def load(self, field: T) -> T: ...

    def store(self, field: int, value: int) -> None: ...

    def add(self, field: int, amount: int) -> int:
        """Add the amount and return the old value. `swap` returns the old value too."""

    def swap(self, field: int, value: int) -> int: ...

    def replace(self, field: int, expected: int, value: int) -> bool: ...

    def int32(self, word: int) -> int:
        """Return the low half, as a C `int`."""

    def double(self, word: int) -> float:
        """Return the same bits, as an argument for a C function."""

    def resume(self, call: Coroutine[Any, Any, object], frames: int) -> int:
        """Run a coroutine in these frames, which start as zeros. Return whether it is suspended."""

    async def suspend(self) -> None: ...

    def pause(self) -> None:
        """Tell the processor that this is a spin loop."""


machine: Primitives = NotImplemented
c: Any = NotImplemented  # Its attributes are the functions of C, CPython and NumPy.


def symbol(name: str) -> str:
    """Return the name under which a function of the library, or one of NumPy's, is linked."""
    return f"tilery_{name}"
