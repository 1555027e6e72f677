"""`a.flags`, of which the contiguity and the right to write can be read."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from functools import partial

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import SEE_DOCS, attribute, implements
from tilery.frontend.core.values import Static, Value, boolean, constant
from tilery.frontend.library.arrays.reshaping import is_contiguous
from tilery.frontend.objects.array import Array

_NAMES = ("c_contiguous", "contiguous", "f_contiguous", "fortran", "writeable")


@dataclass(frozen=True)
class Flags(Value):
    precedence = 6

    array: Array

    @property
    def cls(self) -> type:
        return type(np.empty(0).flags)


def _flag(name: str, b: Builder, flags: Flags) -> Value:
    array = flags.array
    if name == "writeable":
        return constant(array.writeable)
    axes = tuple(range(array.rank))
    return boolean(is_contiguous(b, array, axes[::-1] if name[0] == "f" else axes))


attribute(Array, "flags")(lambda b, array: Flags(array))
for _name in _NAMES:
    attribute(Flags, _name)(partial(_flag, _name))


@implements(operator.getitem, on=Flags, first=True)
def _get(b: Builder, flags: Flags, key: Value, /) -> Value:
    for name in _NAMES:
        if key == Static(name.upper()):
            return _flag(name, b, flags)
    b.refuse("this flag of an array cannot be compiled", SEE_DOCS)


@implements(operator.eq, operator.ne, on=Flags)
def _compare(b: Builder, x: Value, y: Value, /) -> Value:
    b.refuse("the flags of arrays cannot be compared", "Compare one flag at a time.")
