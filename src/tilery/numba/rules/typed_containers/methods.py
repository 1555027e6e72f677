"""The methods of typed containers, in the compiled subset."""

from __future__ import annotations

from typing import Any

from tilery.frontend.objects.models import models
from tilery.frontend.objects.structs import Tier
from tilery.numba.rules.typed_containers.primitives import (
    as_default,
    as_entry,
    as_sought,
    item_type_of,
    new_empty,
    taken_out,
    walked,
    with_items,
)
from tilery.numba.rules.typed_containers.storage import (
    TypedContainer,
)
from tilery.numba.typed import Dict, List, Set


class _Container:
    _items: Any
    __hash__ = None  # type: ignore[assignment]

    def clear(self) -> None:
        self._items.clear()

    def copy(self) -> Any:
        return with_items(self, self._items.copy())

    def __len__(self) -> int:
        return len(self._items)


@models(List, kind=TypedContainer, first_tier=Tier.VALUE, constructs=False)
class ListModel(_Container):
    @staticmethod
    def empty_list(item_type: Any, allocated: int = 0) -> Any:
        if allocated < 0:
            raise RuntimeError("expecting *allocated* to be >= 0")
        return new_empty(List, item_type)

    @property
    def _dtype(self) -> Any:
        return item_type_of(self)

    def getitem_unchecked(self, index: int) -> Any:
        return self._items[index]

    def append(self, item: Any) -> None:
        self._items.append(as_entry(self, item)[0])

    def insert(self, index: int, item: Any) -> None:
        self._items.insert(index, as_entry(self, item)[0])

    def extend(self, iterable: Any) -> None:
        if isinstance(iterable, ListModel):
            for k in range(len(iterable)):  # It may be the same list.
                self.append(iterable._items[k])
        else:
            for item in iterable:
                self.append(item)

    def pop(self, index: int = -1) -> Any:
        return taken_out(self._items.pop(index))

    def remove(self, item: Any) -> None:
        self._items.remove(as_sought(self, item))

    def count(self, item: Any) -> Any:
        return self._items.count(as_sought(self, item))

    def index(self, item: Any, start: Any = None, end: Any = None) -> Any:
        first, last = 0 if start is None else start, len(self._items) if end is None else end
        return self._items.index(as_sought(self, item), first, last)

    def reverse(self) -> None:
        self._items.reverse()

    def sort(self, key: Any = None, reverse: bool = False) -> None:
        (self._items if key is None else walked(self)).sort(key=key, reverse=reverse)

    def __eq__(self, other: Any) -> Any:
        return isinstance(other, ListModel) and self._items == other._items

    def __lt__(self, other: Any) -> Any:
        return self._items < other._items if isinstance(other, ListModel) else NotImplemented

    def __le__(self, other: Any) -> Any:
        return self._items <= other._items if isinstance(other, ListModel) else NotImplemented


@models(Dict, kind=TypedContainer, first_tier=Tier.HEAP, constructs=False)
class DictModel(_Container):
    @staticmethod
    def empty(key_type: Any, value_type: Any, n_keys: int = 0) -> Any:
        if n_keys < 0:
            raise RuntimeError("expecting *n_keys* to be >= 0")
        return new_empty(Dict, key_type, value_type)

    def keys(self) -> Any:
        return walked(self).keys()

    def values(self) -> Any:
        return walked(self).values()

    def items(self) -> Any:
        return walked(self).items()

    def get(self, key: Any, default: Any = None) -> Any:
        other = None if default is None else as_default(self, default)
        return taken_out(self._items.get(as_sought(self, key), other))

    def pop(self, key: Any, default: Any = None) -> Any:
        if default is None:
            return taken_out(self._items.pop(as_sought(self, key)))
        return taken_out(self._items.pop(as_sought(self, key), as_default(self, default)))

    def popitem(self) -> Any:
        return taken_out(self._items.popitem())

    def setdefault(self, key: Any, default: Any) -> Any:
        key, default = as_entry(self, key, default)
        return taken_out(self._items.setdefault(key, default))

    def update(self: Any, other: Any) -> None:
        for key, value in other.items() if isinstance(other, (dict, DictModel)) else other:
            self[key] = value

    def __eq__(self, other: Any) -> Any:
        return self._items == (other._items if isinstance(other, DictModel) else other)


@models(Set, kind=TypedContainer, first_tier=Tier.HEAP, constructs=False)
class SetModel(_Container):
    @staticmethod
    def empty(key_type: Any) -> Any:
        return new_empty(Set, key_type)

    def add(self, key: Any) -> None:
        self._items[as_entry(self, key)[0]] = True

    def discard(self, key: Any) -> None:
        self._items.pop(as_sought(self, key), False)

    def __eq__(self, other: Any) -> Any:
        return isinstance(other, SetModel) and self._items == other._items
