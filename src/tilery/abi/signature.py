"""How Python values cross into and out of compiled code.

A `Sig` describes a value as far as compiled code is specialised on it. The value travels as a flat
run of machine scalars, whose types `slots` gives.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import Any, Literal

import numpy as np

from tilery.ir.types import ADDRESS, INDEX, OWNER, Type, of_dtype

MAX_EXTENT = 1 << 48  # no array has more elements, along an axis or in all


@dataclass(frozen=True)
class ScalarSig:
    """One slot; a complex number has two."""

    dtype: np.dtype[Any]
    python: bool = False  # bool, int, float or complex itself, not NumPy's scalar


@dataclass(frozen=True)
class ArraySig:
    """Slots: owner, address of the first element, the extents, then the strides in bytes."""

    dtype: np.dtype[Any]  # with its byte order
    order: tuple[int, ...]  # the axes by falling absolute stride; C order wherever it fits
    unit_stride: bool  # along the last axis of `order`, elements are adjacent (or at most one)
    writeable: bool = True
    short_axes: tuple[int, ...] | None = None  # just these have length 1; None leaves that open

    @property
    def rank(self) -> int:
        return len(self.order)


@dataclass(frozen=True)
class TupleSig:
    """The slots of each item in turn."""

    items: tuple[Sig, ...]
    cls: type = tuple  # or a named tuple's class


@dataclass(frozen=True, eq=False)
class ConstantSig:
    """A value that is compiled in: None, a string, a function, a module, a dtype. No slots."""

    value: object

    def _key(self) -> object:
        by_value = isinstance(self.value, str | int | np.dtype)
        return (type(self.value), self.value) if by_value else id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ConstantSig) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


@dataclass(frozen=True)
class ChoiceSig:
    """A result whose type is known only at run time: an index, then the slots of every option."""

    options: tuple[Sig, ...]


@dataclass(frozen=True)
class ListSig:
    """A result. Slots: two owners, the address of a table, and its number of rows.

    A row has a word for each slot of an item. The owners keep the table and the items alive.
    """

    item: Sig


Sig = ScalarSig | ArraySig | TupleSig | ConstantSig | ChoiceSig | ListSig


@dataclass(frozen=True, eq=False)
class Question:
    """A call that tells the compiler something about objects that it knows."""

    function: Callable[..., object]
    arguments: tuple[object, ...]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Question) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> object:
        return _identity((self.function, self.arguments))


def _identity(value: object) -> object:
    """The compiler makes tuples and numbers anew whenever it needs them."""
    if type(value) is tuple or (isinstance(value, tuple) and hasattr(value, "_fields")):
        return type(value), *map(_identity, value)
    if type(value) in (float, complex, range, slice) or isinstance(value, np.generic):
        return type(value), repr(value)
    return ConstantSig(value)


@dataclass(frozen=True)
class Reference:
    """Where a function finds a value that is not one of its arguments."""

    source: FunctionType | Question
    # "global" falls back to the builtins; "default" is that of parameter `name`; "code" is the
    # function's code object, which reloaders replace; "answer" is that to a question.
    kind: Literal["global", "cell", "default", "code", "answer"]
    name: str = ""
    attributes: tuple[str, ...] = ()  # followed in turn, as in `settings.DT`


@dataclass(frozen=True)
class Capture:
    """A hidden argument. It is read anew, and must still match `sig`, at each call."""

    reference: Reference
    sig: Sig


def slots(sig: Sig) -> tuple[Type, ...]:
    match sig:
        case ScalarSig(dtype):
            return (of_dtype(dtype),) * (2 if dtype.kind == "c" else 1)
        case ArraySig():
            return (OWNER, ADDRESS) + (INDEX,) * (2 * sig.rank)
        case TupleSig(items):
            return tuple(slot for item in items for slot in slots(item))
        case ConstantSig():
            return ()
        case ListSig():
            return (OWNER, OWNER, ADDRESS, INDEX)
        case ChoiceSig(options):
            return (INDEX, *slots(TupleSig(options)))
