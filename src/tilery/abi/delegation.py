"""Calls a library's own function for compiled code, and hands its result over without a copy.

Each array, number or held object in the result is a *leaf*. Its owner is an empty block that the
caller has allocated, and that is given the object to hold. The *report* is a row of words: the
number of the result's form, and then the address, the extents and the strides of each leaf.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from tilery.abi.models.held import Group, HeldSig, group_of, parts_of, traits_of
from tilery.abi.models.scalars import fits_64_bits
from tilery.abi.native.language import OFFSETS, WORD

# These stand in the report instead of a form's number.
OTHER_FORM, FLOAT_ERROR, OTHER_EXCEPTION = -1, -2, -3
# A handler in compiled code can be given these, if all that they hold is a message.
DELIVERED = (
    ValueError,
    np.linalg.LinAlgError,
    TypeError,
    IndexError,
    ZeroDivisionError,
    OverflowError,
    RuntimeError,
    KeyboardInterrupt,
)

_hold = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))
# Item k is the word at `(k + 1) * WORD`. This is far quicker than an object for each address.
_MEMORY = ctypes.cast(WORD, ctypes.POINTER(ctypes.c_int64))
_DATA = object.__basicsize__  # This is where NumPy's array keeps its address.


class Sharing(Enum):
    """What memory a call's result has in common with its arguments."""

    NONE = auto()
    KEEPS = auto()  # It is an object that may go on using the arrays that it was given.
    SHOWS = auto()  # Its arrays may be those of an object that it was given.
    ANY = auto()  # It runs the user's code, which may keep, write or return any array.


class Form(NamedTuple):
    """One type of result that code was compiled for."""

    number: int
    unit_axes: tuple[int | None, ...]  # Each leaf's elements are adjacent along its axis here.


class Raised(NamedTuple):
    """What stands for the result of a call whose exception a handler will see."""

    position: int  # This is that of its class in `DELIVERED`.
    message: Any  # It is an array of UTF-8.

    @staticmethod
    def of(error: BaseException) -> Raised | None:
        expected = [] if isinstance(error, KeyboardInterrupt) else [str]
        if type(error) not in DELIVERED or list(map(type, error.args)) != expected:
            return None
        text = bytearray(str(error), "utf-8", "backslashreplace")
        return Raised(DELIVERED.index(type(error)), np.array(text, np.uint8))


@dataclass(frozen=True)
class Delegate:
    """The function of a `HostCall`. Its values are the arguments, the report and the owners.

    The run-time library calls `function`. It then calls this object only for an exception, or for a
    result that is not plainly new and of a simple form.
    """

    function: Callable[..., object]
    name: str
    keywords: tuple[str, ...]  # These name the last arguments.
    forms: Mapping[Hashable, Form] = field(hash=False)  # `take_apart` gives the keys.
    reports_float_errors: bool
    watched: tuple[type[BaseException], ...] = ()  # A handler may see these.
    sharing: Sharing = Sharing.NONE

    def __call__(self, outcome: object, arguments: object, report: int, *owners: int) -> None:
        if isinstance(outcome, FloatingPointError) and self.sharing is not Sharing.ANY:
            words = [FLOAT_ERROR]
        elif isinstance(outcome, BaseException):
            is_own = isinstance(outcome, Exception | KeyboardInterrupt)
            if not (is_own and isinstance(outcome, self.watched)):
                raise outcome
            raised = Raised.of(outcome)
            words = self._hand_over(raised, (), owners) if raised else [OTHER_EXCEPTION]
        else:
            words = self._hand_over(outcome, arguments, owners)
        for position, word in enumerate(words, report // WORD - 1):
            _MEMORY[position] = word

    def _hand_over(self, result: object, arguments: object, owners: Sequence[int]) -> list[int]:
        leaves: list[Any] = []
        is_new = self.sharing is not Sharing.ANY
        arguments = arguments if is_new else ()
        key = take_apart(result, arguments, leaves)
        if key not in self.forms or shares_memory(leaves, arguments):
            return [OTHER_FORM]
        if self.sharing is not Sharing.SHOWS and shares_with_held(leaves, arguments):
            return [OTHER_FORM]
        number, unit_axes = self.forms[key]
        words = [number]
        for n, axis in enumerate(unit_axes):
            if group_of(leaf := leaves[n]):
                _hold(leaf)
                _MEMORY[(owners[n] + OFFSETS["array"]) // WORD - 1] = id(leaf)
                continue
            earlier = [x for x in leaves[:n] if is_new and type(x) is np.ndarray]
            array = leaves[n] = _as_compiled(np.asarray(leaf), axis, earlier)
            if self.sharing is Sharing.SHOWS and type(leaf) is np.ndarray and array is not leaf:
                return [OTHER_FORM]
            address = _MEMORY[(id(array) + _DATA) // WORD - 1]
            _hold(array)
            _MEMORY[(owners[n] + OFFSETS["array"]) // WORD - 1] = id(array)
            _MEMORY[(owners[n] + OFFSETS["start"]) // WORD - 1] = address
            words += (address, *array.shape, *array.strides)
        return words


def apply(function: Callable[..., object], arguments: Sequence[Any], names: Sequence[str]) -> Any:
    """Call the function. The last arguments are keywords, and have these names."""
    if not names:
        return function(*arguments)
    count = len(arguments) - len(names)
    return function(*arguments[:count], **dict(zip(names, arguments[count:], strict=True)))


def call_method(name: str, receiver: object, /, *args: object, **kwargs: object) -> object:
    return getattr(receiver, name)(*args, **kwargs)


def indices_from(name: str, receiver: object, /, *args: object, **kwargs: object) -> object:
    """Call a method that gives a list of ints, and return them as an array."""
    found = call_method(name, receiver, *args, **kwargs)
    if type(found) is not list:
        raise TypeError("it must be for one point, and give a list")
    return np.array(found, np.intp)


def take_apart(result: Any, arguments: object, leaves: list[Any]) -> Any:
    """Add the result's leaves to the list, and return a key that results of one type share.

    An array that is an argument is no leaf, and its key is its position among those arrays.
    """
    if type(result) is not np.ndarray and (group := group_of(result)):
        leaves.append(result)
        # The traits of other objects may vary with their values, and each operation is checked.
        is_exact = group in (Group.SPARSE, Group.MATRIX)
        return HeldSig(group, type(result), traits_of(group, result) if is_exact else ())
    if isinstance(result, tuple | list):
        return type(result), tuple([take_apart(item, arguments, leaves) for item in result])
    if result is None:
        return None
    if type(result) is np.ndarray:
        for position, array in enumerate(arrays_in(arguments)):
            if array is result:
                return position
        leaves.append(result)
        return result.dtype.str, result.ndim
    leaves.append(result)
    if isinstance(result, np.generic):
        return result.dtype.str
    return type(result) if type(result) is not int or fits_64_bits(result) else object


def arrays_in(value: object, classes: tuple[type, ...] = (tuple,)) -> Iterator[Any]:
    """Yield the arrays in nested containers of these classes."""
    if isinstance(value, np.ndarray) and type(value) is not np.matrix:
        yield value
    elif isinstance(value, classes):
        for item in value:  # type: ignore[attr-defined]
            yield from arrays_in(item, classes)


def shares_memory(leaves: Sequence[Any], arguments: object) -> bool:
    """Return whether a leaf may be an argument's memory, and so is not new."""
    for leaf in leaves:
        if isinstance(leaf, np.ndarray):
            for given in arrays_in(arguments, (tuple, list)):
                if leaf is given or (leaf.base is not None and np.may_share_memory(leaf, given)):
                    return True
    return False


def shares_with_held(leaves: Sequence[Any], arguments: object) -> bool:
    """Return whether a leaf may be the memory of a held object among the arguments."""
    held = filter(group_of, arguments if isinstance(arguments, tuple) else ())
    parts = [part for one in held for part in parts_of(one) if isinstance(part, np.ndarray)]
    arrays = (leaf for leaf in leaves if type(leaf) is np.ndarray)
    return any(np.may_share_memory(array, part) for array in arrays for part in parts)


def _as_compiled(array: Any, unit_axis: int | None, earlier: Sequence[Any]) -> Any:
    """Return the array, or a copy if it lacks what code assumes of a new one."""
    if not array.flags.writeable or (
        earlier and any(np.may_share_memory(array, x) for x in earlier)
    ):
        array = array.copy("K")
    if unit_axis is None or array.strides[unit_axis] == array.itemsize:
        return array
    if array.shape[unit_axis] < 2 or not array.size:
        return array
    return np.moveaxis(np.moveaxis(array, unit_axis, -1).copy(), -1, unit_axis)
