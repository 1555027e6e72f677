"""Takes a call's arguments as Numba does, and finds the signature that they fit."""

from __future__ import annotations

from collections.abc import Sequence
from types import FunctionType

import numpy as np

from tilery.abi.models.arrays import ARRAY_CLASSES
from tilery.numba.core import types
from tilery.numba.core.errors import TypingError, UnsupportedError
from tilery.numba.core.typeconv import best_signatures
from tilery.numba.core.typing.results import type_or_object
from tilery.numba.core.typing.templates import Signature
from tilery.numba.np.numpy_support import NUMBER_CLASSES
from tilery.numba.unsupported import MODELLED

Types = tuple[types.Type, ...]


class WithDefaults(tuple[object, ...]):
    """The values of a call that has left out the arguments at some positions."""

    omitted: Sequence[int]

    def __new__(cls, values: tuple[object, ...], omitted: Sequence[int]) -> WithDefaults:
        made = super().__new__(cls, values)
        made.omitted = omitted
        return made


def as_typed(value: object) -> object:
    """Return an argument as the plain array or the uint64 for which Numba takes it."""
    if type(value) is int and 1 << 63 <= value < 1 << 64:
        return np.uint64(value)
    if isinstance(value, np.ndarray) and type(value) not in (*ARRAY_CLASSES, np.recarray):
        if type_or_object(value) is types.pyobject:
            raise TypingError(f"Unsupported array type: {type(value).__name__} of {value.dtype}")
        return value.view(np.ndarray)
    return value


def refuse_data_models(args: Types) -> None:
    __tracebackhide__ = True
    if own := next((x for x in args if isinstance(x, tuple(MODELLED))), None):
        hint = "Pass its arrays and numbers instead."
        raise UnsupportedError(f"the data model of {own} needs Numba's compiler", hint=hint)


def choose_signature(
    function: FunctionType, declared: Sequence[Signature], args: Types
) -> Signature:
    """Return the signature that fits best. Raise TypeError if none fits, or if several tie."""
    __tracebackhide__ = True
    if found := best_signatures(declared, args):
        if all(_differ_in_numbers(found[0], x) for x in found[1:]) and found[1:]:
            listed = "\n".join(map(str, found))
            raise TypeError(f"Ambiguous overloading for {function} {args}:\n{listed}")
        return found[0]
    raise TypeError(f"No matching definition for argument type(s) {', '.join(map(str, args))}")


def _differ_in_numbers(first: Signature, second: Signature) -> bool:
    """Return whether they differ only in numbers, whose conversions are ranked just as in Numba."""
    pairs = zip(first.args, second.args, strict=True)
    return all(isinstance(x, NUMBER_CLASSES) for pair in pairs if pair[0] != pair[1] for x in pair)
