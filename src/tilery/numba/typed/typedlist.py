"""`typed.List` as Python sees it. `rules.typed_containers` has it for compiled code."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, MutableSequence
from functools import partialmethod
from typing import Any, TypeVar

from tilery.numba.core import config, types
from tilery.numba.core.specimens import specimen
from tilery.numba.core.typing.typeof import typeof
from tilery.numba.stored_values import read, usual_items, writer
from tilery.numba.typed.container import TypedContainer

T = TypeVar("T")


class List(TypedContainer, MutableSequence[T]):
    """A list whose items are cast to one type: the declared one, or else that of the first."""

    __slots__ = ("__weakref__", "_type")
    _items: list[Any]
    _TYPE_CLASS = types.ListType

    def __new__(cls, *args: Any, **options: Any) -> Any:
        return list(*args) if config.DISABLE_JIT else object.__new__(cls)

    def __init__(self, *args: Any, lsttype: Any = None, allocated: int = 0) -> None:
        if len(args) > 1:
            raise TypeError(f"List() expected at most 1 argument, got {len(args)}")
        if not (lsttype is None or isinstance(lsttype, types.ListType)):
            raise TypeError("*lsttype* must be a ListType")
        if allocated < 0:
            raise RuntimeError("expecting *allocated* to be >= 0")
        self._items, self._type = [], lsttype
        self._note_change()
        for source in args:
            try:
                items = [source.item()] if getattr(source, "ndim", None) == 0 else iter(source)
            except TypeError:
                raise TypeError("List() argument must be iterable") from None
            self.extend(items)

    @classmethod
    def empty_list(cls, item_type: Any, allocated: int = 0) -> Any:
        """Return an empty list for items of this type."""
        return cls(lsttype=types.ListType(item_type), allocated=allocated)

    @property
    def _list_type(self) -> Any:
        return self._known_type

    @property
    def _numba_type_(self) -> Any:
        if not self._typed:
            raise TypeError("invalid operation on untyped list")
        return self._type

    @property
    def _dtype(self) -> Any:
        if not self._typed:
            raise RuntimeError("invalid operation on untyped list")
        return self._type.item_type

    def _usual_fields(self) -> dict[str, object]:
        return {"_items": usual_items(self._type)} if self._typed and not self._items else {}

    def _stored(self, item: object) -> Any:
        if not self._typed:
            self._type = types.ListType(typeof(item))
        return writer(self._type.item_type)(item)

    def _sought(self, item: object) -> Any:
        return self._stored(item) if self._typed else item

    def _read(self, item: object) -> Any:
        return read(self._type.item_type, item)

    def _with_items(self, items: list[Any]) -> Any:
        return List._from_items(self._list_type, items)

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        found = self._items[index]
        return self._with_items(found) if isinstance(index, slice) else self._read(found)

    def getitem_unchecked(self, i: int) -> Any:
        return self._read(self._items[i])

    def __setitem__(self, index: Any, item: Any) -> None:
        is_slice = isinstance(index, slice)
        self._items[index] = list(map(self._stored, item)) if is_slice else self._stored(item)
        self._note_change()

    def __delitem__(self, index: Any) -> None:
        del self._items[index]
        self._note_change()

    def __iter__(self) -> Iterator[T]:
        return map(self._read, self._items)

    def __contains__(self, item: object) -> bool:
        return self._sought(item) in self._items

    def append(self, item: T) -> None:
        self._items.append(self._stored(item))
        self._note_change()

    def insert(self, i: int, item: T) -> None:
        self._items.insert(i, self._stored(item))
        self._note_change()

    def extend(self, iterable: Iterable[T]) -> None:
        self._items += list(map(self._stored, iterable))
        self._note_change()

    def pop(self, i: int = -1) -> Any:
        item = self._items.pop(i)
        self._note_change()
        return self._read(item)

    def remove(self, item: T) -> None:
        self._items.remove(self._sought(item))
        self._note_change()

    def count(self, item: T) -> int:
        return self._items.count(self._sought(item))

    def index(self, item: T, start: int | None = None, stop: int | None = None) -> int:
        return self._items.index(self._sought(item), *slice(start, stop).indices(len(self))[:2])

    def clear(self) -> None:
        self._items.clear()
        self._note_change()

    def reverse(self) -> None:
        self._items.reverse()
        self._note_change()

    def copy(self) -> Any:
        return self._with_items(self._items.copy())

    __copy__ = copy

    def sort(self, key: Callable[[T], Any] | None = None, reverse: bool = False) -> None:
        try:
            self._items.sort(key=key and (lambda item: key(self._read(item))), reverse=reverse)
        finally:
            self._note_change()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, List) and list(self) == list(other)

    def _compare(self, relation: Callable[[Any, Any], bool], other: object) -> Any:
        return relation(list(self), list(other)) if isinstance(other, List) else NotImplemented

    __lt__ = partialmethod(_compare, operator.lt)
    __le__ = partialmethod(_compare, operator.le)
    __gt__ = partialmethod(_compare, operator.gt)
    __ge__ = partialmethod(_compare, operator.ge)
    __hash__ = None  # type: ignore[assignment]

    def __str__(self) -> str:
        return f"[{', '.join(map(format, self))}]"

    def __repr__(self) -> str:
        return f"{self._type if self._typed else 'ListType[Undefined]'}({self})"


@specimen.register
def _specimen(type_: types.ListType) -> Any:
    return List._from_items(type_, [])
