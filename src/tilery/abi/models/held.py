"""Objects of SciPy's that compiled code only holds, such as a sparse matrix or an interpolator.

The one slot is an owner, whose `array` is the object. SciPy itself performs each operation.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cache, partial
from types import BuiltinMethodType
from typing import Any

import numpy as np

import tilery.abi.models.constants  # noqa: F401  # It takes any other callable, so it goes first.
from tilery.abi.native.language import Words, c, machine, runtime_function
from tilery.abi.native.records import Converter, Holdings, Object, Owner
from tilery.abi.native.writer import RecordWriter
from tilery.abi.scipy_members import is_scipys, scipy_version
from tilery.abi.signature import Sig, describes
from tilery.ir.types import OWNER, Type


class Group(Enum):
    """The objects of one group have the same operations."""

    SPARSE = auto()
    FACTORS = auto()  # It is a `SuperLU`.
    SOLVER = auto()  # It is the bound `solve` of one, which `factorized` gives.
    TREE = auto()
    INTERPOLATOR = auto()
    DISTRIBUTION = auto()
    # These are held only if SciPy has returned them to compiled code.
    MATRIX = auto()  # It is an `np.matrix`.
    RESULT = auto()  # It is a dict, or a tuple that has further attributes.


_BY_BASE = {
    "_spbase": Group.SPARSE,
    "cKDTree": Group.TREE,
    **dict.fromkeys(("rv_generic", "rv_frozen", "gaussian_kde"), Group.DISTRIBUTION),
    **dict.fromkeys(("multi_rv_generic", "multi_rv_frozen"), Group.DISTRIBUTION),
}
_NUMBERS = (int, float, complex, np.number)


class HeldConverter(Converter):
    holder_slot: int  # This is where `match` builds the object's `Owner`.


@dataclass(frozen=True)
class HeldSig(Sig):
    group: Group
    cls: type
    traits: tuple[Any, ...] = ()  # With the class, these decide the types of operations' results.
    # This gives such an object for trials, or None. It keeps none of the user's alive.
    specimen: Callable[[], object] = field(default=type(None), compare=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        has_name = self.group not in (Group.FACTORS, Group.SOLVER)
        return _restored, (self.group, self.cls if has_name else None, self.traits)

    @property
    def slots(self) -> tuple[Type, ...]:
        return (OWNER,)

    def key(self, identify: Callable[[object], object]) -> object:
        return identify(self.cls), self.traits, scipy_version()

    def converter(self, writer: RecordWriter, slot: int) -> int:
        return writer.record(
            HeldConverter,
            match=match_held,
            box=box_held,
            slot=slot,
            cls=writer.object(self.cls),
            constant=writer.object(partial(_has_traits, self.group, self.traits)),
            holder_slot=writer.scratch(Owner.WORDS),
        )


def _restored(group: Group, cls: type | None, traits: tuple[Any, ...]) -> HeldSig:
    unnamed = _factors_class() if group is Group.FACTORS else BuiltinMethodType
    return HeldSig(group, cls or unnamed, traits)


def _factors_class() -> Any:
    return getattr(sys.modules.get("scipy.sparse.linalg"), "SuperLU", None)


def group_of(value: Any) -> Group | None:
    cls: Any = type(value)
    if cls is BuiltinMethodType:
        return Group.SOLVER if type(value.__self__) is _factors_class() else None
    if cls is _factors_class():
        return Group.FACTORS
    if cls is dict or cls is np.matrix:
        return Group.RESULT if cls is dict else Group.MATRIX
    return _group_of_class(cls) if is_scipys(cls.__module__) else None


@cache
def _group_of_class(cls: type) -> Group | None:
    if hasattr(cls, "_extra_fields"):
        return Group.RESULT
    if cls.__module__.startswith("scipy.interpolate.") and "__call__" in dir(cls):
        return Group.INTERPOLATOR
    return next((_BY_BASE[x.__name__] for x in cls.__mro__ if x.__name__ in _BY_BASE), None)


def traits_of(group: Group, value: Any) -> tuple[Any, ...]:
    match group:
        case Group.SPARSE | Group.MATRIX:
            return value.dtype.str, value.ndim
        case Group.FACTORS | Group.SOLVER:
            factors = getattr(value, "__self__", value)
            return (factors.solve(np.empty((factors.shape[0], 0), bool)).dtype.str,)
        case Group.TREE:
            return ()
    return tuple(
        (part.dtype.str, part.ndim) if isinstance(part, np.ndarray) else type(part).__name__
        for part in parts_of(value)
    )


def parts_of(value: object, depth: int = 2) -> Iterator[Any]:
    """Yield the arrays and numbers that an object has in its attributes, or in their items."""
    if isinstance(value, (np.ndarray, *_NUMBERS)):
        yield value
    elif depth and isinstance(value, tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from parts_of(item, depth - 1)
    elif depth and is_scipys(type(value).__module__):
        for item in getattr(value, "__dict__", {}).values():
            yield from parts_of(item, depth - 1)


def _has_traits(group: Group, traits: tuple[Any, ...], value: object) -> bool:
    return group_of(value) is group and traits_of(group, value) == traits


def held_sig(value: object, specimen: Callable[[], object]) -> HeldSig | None:
    group = group_of(value)
    return group and HeldSig(group, type(value), traits_of(group, value), specimen)


@describes(object, BuiltinMethodType)
def _describe(value: object) -> Sig | None:
    if group_of(value) in (None, Group.MATRIX, Group.RESULT):
        return None
    return held_sig(value, weakref.ref(value) if type(value).__weakrefoffset__ else type(None))


@runtime_function
def match_held(converter: HeldConverter, value: Object, slots: Words, kept: Holdings) -> int:
    if value.ob_type != converter.cls:
        return False
    answer = c.PyObject_CallOneArg(converter.constant, value)
    if not answer:
        c.PyErr_Clear()
        return False
    matches: int = machine.int32(c.PyObject_IsTrue(answer))
    c.Py_DecRef(answer)
    owner = Owner(machine.address(slots[converter.holder_slot]))
    owner.references = -1
    owner.array = value  # type: ignore[assignment]
    slots[converter.slot] = owner
    return matches


@runtime_function
def box_held(converter: Converter, slots: Words, stage: int) -> Any:
    held = Owner(slots[converter.slot]).array
    c.Py_IncRef(held)
    return held
