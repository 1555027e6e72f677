"""The types of tuples, lists, sets and dicts."""

from __future__ import annotations

import typing

from tilery import types as _declared
from tilery.numba.core.errors import TypingError
from tilery.numba.core.types.abstract import (
    ConstSized,
    Container,
    Hashable,
    IterableType,
    Literal,
    MutableSequence,
    Sequence,
    Type,
    unliteral,
)
from tilery.numba.core.types.misc import NoneType, Optional
from tilery.numba.core.types.npytypes import Buffer


class BaseTuple(ConstSized, Hashable):
    types: tuple[Type, ...]
    count: int
    instance_class: type = tuple

    @staticmethod
    def from_types(types: typing.Iterable[Type], pyclass: type | None = None) -> BaseTuple:
        """Return the type of a plain or named tuple that has items of these types."""
        items = tuple(types)
        if pyclass is None or not hasattr(pyclass, "_fields"):
            return Tuple(items)
        if len(set(items)) == 1:
            return NamedUniTuple(items[0], len(items), pyclass)
        return NamedTuple(items, pyclass)

    def _hold(self, types: typing.Iterable[Type], cls: type, name: str) -> None:
        self.types, self.instance_class = tuple(types), cls
        self.count = len(self.types)
        if not all(isinstance(item, Type) for item in self.types):
            raise TypingError(f"the items of a tuple's type must be types, not {self.types}")
        if isinstance(self, _HomogeneousTuple):
            self.name = f"{name}({self.dtype} x {self.count})"
        else:
            self.name = f"{name}({', '.join(map(str, self.types))})"

    @property
    def key(self) -> object:
        return self.name, self.instance_class, self.types

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> typing.Iterator[Type]:
        return iter(self.types)

    def __getitem__(self, index: typing.Any) -> typing.Any:
        return self.types[index]

    def __unliteral__(self) -> BaseTuple:
        return self.from_types(map(unliteral, self.types), self.instance_class)

    def plain(self) -> _declared.Tuple:
        return _declared.Tuple(tuple(item.plain() for item in self.types))


class BaseAnonymousTuple(BaseTuple):
    pass


class BaseNamedTuple(BaseTuple):
    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(typing.cast(typing.Any, self.instance_class)._fields)


class _HomogeneousTuple(Sequence, BaseTuple):
    dtype: Type


class UniTuple(BaseAnonymousTuple, _HomogeneousTuple):
    def __init__(self, dtype: Type, count: int) -> None:
        self.dtype = dtype
        self._hold((dtype,) * count, tuple, type(self).__name__)

    def __repr__(self) -> str:
        return f"UniTuple({self.dtype!r}, {self.count})"


class Tuple(BaseAnonymousTuple):
    """Items that are all of one type make a `UniTuple` instead."""

    def __new__(cls, types: typing.Iterable[Type]) -> typing.Any:
        if not isinstance(types, typing.Iterable):
            raise TypingError("Argument 'types' is not iterable")
        items = tuple(types)
        if len(set(items)) == 1:
            return UniTuple(items[0], len(items))
        self = super().__new__(cls)
        self._hold(items, tuple, cls.__name__)
        return self

    def __init__(self, types: typing.Iterable[Type]) -> None:
        """`__new__` has used up the items."""

    def __repr__(self) -> str:
        return f"Tuple({self.types!r})"


class StarArgTuple(Tuple):
    """`*args` is a plain tuple here, so no value has this type."""


class StarArgUniTuple(UniTuple):
    """Nor has any value this type."""


class NamedUniTuple(_HomogeneousTuple, BaseNamedTuple):
    def __init__(self, dtype: Type, count: int, cls: type) -> None:
        self.dtype = dtype
        self._hold((dtype,) * count, cls, cls.__name__)


class NamedTuple(BaseNamedTuple):
    def __init__(self, types: typing.Iterable[Type], cls: type) -> None:
        self._hold(types, cls, cls.__name__)


class List(MutableSequence):
    """A plain list. It is `reflected` if it has come from Python."""

    initial_value = None

    def __init__(self, dtype: Type, reflected: bool = False) -> None:
        self.dtype, self.reflected = unliteral(dtype), reflected
        super().__init__(f"{'reflected ' * reflected}list({self.dtype})<iv=None>")

    @property
    def key(self) -> object:
        return self.dtype, self.reflected

    def copy(self, dtype: Type | None = None, reflected: bool | None = None) -> List:
        is_reflected = self.reflected if reflected is None else reflected
        return List(self.dtype if dtype is None else dtype, is_reflected)

    def __getitem__(self, index: typing.Any) -> typing.Any:
        return self.dtype

    def __repr__(self) -> str:
        return f"List({self.dtype!r}, {self.reflected})"


class Set(Container):
    mutable = True

    def __init__(self, dtype: Type, reflected: bool = False) -> None:
        self.dtype, self.reflected = dtype, reflected
        super().__init__(f"{'reflected ' * reflected}set({dtype})")

    def __repr__(self) -> str:
        return f"Set({self.dtype!r}, {self.reflected})"


class ListType(IterableType):
    """The type of a `typed.List`."""

    mutable = True

    def __init__(self, itemty: Type) -> None:
        self.item_type = self.dtype = _storable(itemty, "List.item_type", NoneType)
        super().__init__(f"ListType[{self.item_type}]")

    @property
    def key(self) -> object:
        return self.item_type

    def __repr__(self) -> str:
        return f"ListType({self.item_type!r})"


class DictType(IterableType):
    """The type of a `typed.Dict`, and of a dict that compiled code makes."""

    mutable = True
    initial_value = None

    def __init__(self, keyty: Type, valty: Type) -> None:
        self.key_type = _storable(keyty, "Dict.key_type", NoneType, Optional)
        self.value_type = _storable(valty, "Dict.value_type", NoneType, Optional)
        self.keyvalue_type = Tuple((self.key_type, self.value_type))
        super().__init__(f"DictType[{self.key_type},{self.value_type}]<iv=None>")

    @property
    def key(self) -> object:
        return self.key_type, self.value_type

    def __repr__(self) -> str:
        return f"DictType({self.key_type!r}, {self.value_type!r})"


class SetType(IterableType):
    """The type of a `typed.Set`."""

    mutable = True
    initial_value = None

    def __init__(self, keyty: Type) -> None:
        self.key_type = _storable(keyty, "Set.key_type", NoneType, Optional)
        super().__init__(f"SetType[{self.key_type}]<iv=None>")

    @property
    def key(self) -> object:
        return self.key_type

    def __repr__(self) -> str:
        return f"SetType({self.key_type!r})"


def _storable(type_: Type, role: str, *forbidden: type[Type]) -> Type:
    if not isinstance(type_, Type) or isinstance(type_, forbidden):
        raise TypingError(f"{role} cannot be of type {type_}")
    return unliteral(type_)


class LiteralList(Literal, ConstSized, Hashable):
    """No value has this type here, where a list may have items of several types."""


class LiteralStrKeyDict(Literal, ConstSized, Hashable):
    """No value has this type here, where a dict may have values of several types."""


class Bytes(Buffer):
    pass


class ByteArray(Buffer):
    pass


class MemoryView(Buffer):
    pass
