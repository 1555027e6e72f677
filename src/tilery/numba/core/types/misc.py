"""The types of strings, pointers, None and other single objects."""

from __future__ import annotations

import typing
from types import ModuleType

from tilery import types as _declared
from tilery.numba.core.errors import LiteralTypingError
from tilery.numba.core.types.abstract import (
    Dummy,
    Hashable,
    IterableType,
    Literal,
    Opaque,
    Type,
    unliteral,
)
from tilery.numba.core.types.scalars import BooleanLiteral, Integer, IntegerLiteral


class PyObject(Dummy):
    """The type of any object of Python's."""


class Phantom(Dummy):
    pass


class Undefined(Dummy):
    """A type that is not yet known, such as that of an empty list's items."""

    def is_precise(self) -> bool:
        return False


class NoneType(Opaque):
    def plain(self) -> _declared.Void:
        return _declared.void


class EllipsisType(Opaque):
    pass


class RawPointer(Opaque):
    pass


class UnicodeType(IterableType, Hashable):
    pass


class StringLiteral(Literal, Dummy):
    pass


class Omitted(Opaque):
    """The type of an argument that was left to its default."""

    def __init__(self, value: object) -> None:
        self.value = value
        super().__init__(f"omitted(default={value!r})")

    @property
    def key(self) -> object:
        return type(self.value), self.name


class Optional(Type):
    """A value of some type, or None."""

    def __init__(self, typ: Type) -> None:
        self.type: Type = typ.type if isinstance(typ, Optional) else unliteral(typ)
        super().__init__(f"OptionalType({self.type})")

    @property
    def key(self) -> object:
        return self.type


class VarArg(Type):
    """Stands for any number of arguments, in the declaration of a lowering."""

    def __init__(self, dtype: object) -> None:
        self.dtype = dtype
        super().__init__(f"*{dtype}")


class CPointer(Type):
    mutable = True

    def __init__(self, dtype: Type) -> None:
        self.dtype = dtype
        super().__init__(f"{dtype}*")


class Module(Dummy):
    def __init__(self, pymod: ModuleType) -> None:
        self.pymod = pymod
        super().__init__(f"Module({pymod})")


class SliceType(Type):
    def __init__(self, name: str, members: int) -> None:
        self.members, self.has_step = members, members == 3
        super().__init__(name)


class SliceLiteral(Literal, SliceType):
    def __init__(self, value: slice) -> None:
        super().__init__(value)
        self.has_step = value.step is not None
        self.members = 2 + self.has_step


class RangeType(IterableType):
    def __init__(self, dtype: Integer) -> None:
        self.dtype = dtype
        super().__init__(f"range_state_{dtype}")


class DeferredType(Type):
    """Stands for a type that is defined later, so that a class can refer to itself."""

    def __init__(self) -> None:
        self._definition: Type | None = None
        super().__init__("DeferredType")

    @property
    def key(self) -> object:
        return id(self)

    def define(self, typ: Type) -> None:
        if self._definition is not None:
            raise TypeError("deferred type already defined")
        if not isinstance(typ, Type):
            raise TypeError(f"expected a type, not {typ!r}")
        self._definition = typ

    def get(self) -> Type:
        if self._definition is None:
            raise RuntimeError("deferred type not defined")
        return self._definition


_LITERALS: dict[type, type[Literal]] = {
    int: IntegerLiteral,
    bool: BooleanLiteral,
    str: StringLiteral,
    slice: SliceLiteral,
}


def maybe_literal(value: typing.Any) -> Literal | None:
    """Return the type of just this constant, if constants of its class have such types."""
    return _LITERALS[type(value)](value) if type(value) in _LITERALS else None


def literal(value: typing.Any) -> Literal:
    """Do as `maybe_literal`, but raise LiteralTypingError in place of returning None."""
    if (found := maybe_literal(value)) is None:
        raise LiteralTypingError(f"{type(value)} cannot be used as a literal")
    return found
