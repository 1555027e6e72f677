"""The root of Numba's types, and the abstract classes by which overloads sort their arguments."""

from __future__ import annotations

import typing
from abc import ABCMeta
from functools import cached_property
from weakref import WeakValueDictionary

from tilery.numba.core.errors import LiteralTypingError
from tilery.types import Declared

if typing.TYPE_CHECKING:
    from tilery.numba.core.types.npytypes import Array

_T = typing.TypeVar("_T", bound="Type")
_INSTANCES: WeakValueDictionary[object, typing.Any] = WeakValueDictionary()


def _interned(type_: _T) -> _T:
    """Return the one instance that equals this one, since programs compare types by `is`."""
    return typing.cast(_T, _INSTANCES.setdefault((type(type_), type_.key), type_))


def _restore(cls: type[_T], state: dict[str, typing.Any]) -> _T:
    type_ = object.__new__(cls)
    vars(type_).update(state)
    return _interned(type_)


class _Interning(ABCMeta):
    def __call__(cls, *args: typing.Any, **keywords: typing.Any) -> typing.Any:
        return _interned(super().__call__(*args, **keywords))


class Type(Declared, metaclass=_Interning):
    """Two types are equal if their classes and keys are."""

    mutable = False
    reflected = False

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def key(self) -> object:
        return self.name

    def __repr__(self) -> str:
        return self.name

    def __str__(self) -> str:
        return self.name

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Type) and type(self) is type(other) and self.key == other.key

    def __reduce__(self) -> tuple[typing.Any, ...]:
        return _restore, (type(self), vars(self))

    def __call__(self, *params: typing.Any) -> typing.Any:
        """Return a signature with this result, or convert the one value that is given."""
        from tilery.numba.core.typing.templates import Signature

        if len(params) == 1 and not isinstance(params[0], Type):
            return self.cast_python_value(params[0])
        return Signature(self, params)

    def __getitem__(self, axes: typing.Any) -> Array:
        """Return an array of this type: `[:, ::1]` is in C order, and `[::1, :]` in Fortran's."""
        from tilery.numba.core.types.npytypes import Array

        slices = axes if isinstance(axes, tuple | list) else (axes,)
        if not all(isinstance(axis, slice) for axis in slices):
            raise KeyError(f"an array type has ':' or '::1' for each axis, as in {self}[:, ::1]")
        is_c, is_f = (bool(slices) and slices[end].step == 1 for end in (-1, 0))
        return Array(self, len(slices), "F" if is_f and slices[1:] else "C" if is_c else "A")

    def cast_python_value(self, value: typing.Any) -> typing.Any:
        raise NotImplementedError(f"a Python value cannot be converted to {self}")

    def is_precise(self) -> bool:
        return True


class Dummy(Type):
    """Its values have no contents at run time."""


class Opaque(Dummy):
    """Its values can only be passed on."""


class Hashable(Type):
    pass


class Number(Hashable):
    """An integer, a float or a complex number, but no boolean."""

    bitwidth: int


class Callable(Type):
    pass


class DTypeSpec(Type):
    """Its values serve as a `dtype=`."""

    dtype: Type


class IterableType(Type):
    pass


class IteratorType(IterableType):
    yield_type: Type


class SimpleIterableType(IterableType):
    def __init__(self, name: str, iterator_type: IteratorType) -> None:
        self.iterator_type = iterator_type
        super().__init__(name)


class SimpleIteratorType(IteratorType):
    def __init__(self, name: str, yield_type: Type) -> None:
        self.yield_type = yield_type
        super().__init__(name)


class Sized(Type):
    pass


class ConstSized(Sized):
    """Its length is a part of the type."""


class Container(Sized, IterableType):
    pass


class Sequence(Container):
    pass


class MutableSequence(Sequence):
    mutable = True


class ArrayCompatible(Type):
    dtype: Type
    ndim: int
    layout: str


class Literal(Type):
    """The type of one constant."""

    literal_value: typing.Any

    def __init__(self, value: typing.Any) -> None:
        self.literal_value = value
        self.name = f"Literal[{type(value).__name__}]({value})"

    @cached_property
    def literal_type(self) -> Type:
        """The type of other values of its kind."""
        from tilery.numba.core.typing.typeof import typeof

        try:
            return typeof(self.literal_value)
        except ValueError as error:
            raise LiteralTypingError(str(error)) from None


class TypeRef(Dummy):
    """The type of a type that is used as a value."""

    def __init__(self, instance_type: typing.Any) -> None:
        self.instance_type = instance_type
        super().__init__(f"typeref[{instance_type}]")

    @property
    def key(self) -> object:
        return self.instance_type


def unliteral(type_: Type) -> Type:
    """Return the type without the constants that it knows."""
    if isinstance(type_, Literal):
        return type_.literal_type
    own = getattr(type_, "__unliteral__", None)
    return own() if own else type_
