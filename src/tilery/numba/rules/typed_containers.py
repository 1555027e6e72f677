"""The typed containers in compiled code: a list or a dict, and casts of what goes in."""

from __future__ import annotations

import heapq
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tilery.dialect import PYTHON
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.iteration import for_each
from tilery.frontend.core.registry import call, implements, is_implemented
from tilery.frontend.core.values import Slice, Static, Tuple, Value, constant
from tilery.frontend.library.tables import dicts
from tilery.frontend.objects.forms import FIELD_FORMS
from tilery.frontend.objects.list_storage import new_list
from tilery.frontend.objects.models import Object, family_of, models
from tilery.frontend.objects.struct_construction import new_struct
from tilery.frontend.objects.structs import Tier
from tilery.numba.core import types
from tilery.numba.core.errors import TypingError
from tilery.numba.core.typeconv import unify
from tilery.numba.np.numpy_support import from_dtype
from tilery.numba.rules.object_types import DeclaredObject, Inference, declared_type
from tilery.numba.rules.results import boxed
from tilery.numba.rules.stored_values import stored
from tilery.numba.rules.value_types import type_of
from tilery.numba.stored_values import reader
from tilery.numba.typed import Dict, List, Set

_READERS_OF_LISTS = ("numpy", "_heapq", "heapq", "_bisect", "random")
_TYPES: dict[type, Callable[..., types.Type]] = {
    List: types.ListType,
    Dict: types.DictType,
    Set: types.SetType,
}
_MAY_BE_NONE = (types.NoneType, types.Optional)
_PUSHES = (heapq.heappush, heapq.heappushpop, heapq.heapreplace)


class TypedContainer(DeclaredObject):
    """Its field `_items` is the plain list or dict."""


FIELD_FORMS[TypedContainer] = FIELD_FORMS[Object]


def _items(b: Builder, container: Object) -> Value:
    container.get(b, "_type")  # So a call on another type is turned away before items are copied.
    return container.load(b, "_items")


def _wrap(b: Builder, cls: type, items: Value, type_: Any) -> Value:
    if type_ is None:
        unknown = types.Undefined(f"undefined#{b.site}")
        type_ = b.translation.facts(Inference).found.get(unknown, unknown)
    return new_struct(b, family_of(cls), _items=items, _type=Static(type_))


def _parts(type_: Any) -> tuple[types.Type, ...]:
    if isinstance(type_, types.SetType):
        return (type_.key_type,)
    return (type_.item_type,) if isinstance(type_, types.ListType) else type_.keyvalue_type.types


def _container_type(b: Builder, cls: type, parts: list[types.Type]) -> types.Type:
    make = next(make for base, make in _TYPES.items() if issubclass(cls, base))
    try:
        return make(*parts)
    except TypingError as error:
        b.refuse(error.message, "Declare the container's types.")


def _is_known(type_: types.Type) -> bool:
    if isinstance(type_, types.ListType | types.DictType | types.SetType):
        return all(map(_is_known, _parts(type_)))
    return not isinstance(type_, types.Undefined)


def _cast(b: Builder, container: Object, *values: Value) -> tuple[Value, ...]:
    """Return an item, or a key and a value, as the container keeps them."""
    inference, place = b.translation.facts(Inference), (b.site, b.loc)
    type_ = declared_type(b, container)
    if isinstance(type_, types.Undefined):
        given = list(map(type_of, values))
        if type_ is types.undefined:
            b.refuse("invalid operation on an untyped container", "Declare its types.")
        if not all(map(_is_known, given)):
            return values
        inference.stores[place] = type_
        type_ = inference.learn(b, type_, _container_type(b, container.cls, given))
    if (unknown := inference.stores.get(place)) and inference.found[unknown] == type_:
        # A loop may have widened a number since this store was first seen.
        pairs = zip(_parts(type_), map(type_of, values), strict=True)
        wider = [unify(*pair) if isinstance(pair[1], types.Number) else None for pair in pairs]
        parts = [old if new is None else new for old, new in zip(_parts(type_), wider, strict=True)]
        if (widened := _container_type(b, container.cls, parts)) != type_:
            type_ = inference.learn(b, unknown, widened)
    return tuple(map(partial(stored, b), values, _parts(type_)))


def _as_part(b: Builder, container: Object, value: Value, position: int) -> Value:
    type_ = declared_type(b, container)
    is_known = not isinstance(type_, types.Undefined)
    return stored(b, value, _parts(type_)[position]) if is_known else value


def _entry(container: Any, *values: Any) -> Any:
    """Return an item, or a key and a value, as a tuple of what the container keeps."""


def _sought(container: Any, value: Any) -> Any:
    """Return an item or a key to look for, as the container would have it."""


def _default(container: Any, value: Any) -> Any:
    """Return what stands in for a value of a dict, as the dict would have it."""


def _with_items(container: Any, items: Any) -> Any:
    """Return a container of the same type."""


def _item_type(container: Any) -> Any:
    """Return the type of a list's items."""


def _read(value: Any) -> Any:
    """Return what is taken out of a container, as the code at hand sees it."""


def _walked(container: Any) -> Any:
    """Return the plain list or dict, for the code at hand to iterate over."""


@implements(_read, unions=True)
def _as_read(b: Builder, value: Value) -> Value:
    return boxed(b, value) if b.mode.dialect == PYTHON else value


@implements(_walked)
def _items_to_walk(b: Builder, container: Object) -> Value:
    type_ = declared_type(b, container)
    if b.mode.dialect == PYTHON and _is_known(type_) and any(map(reader, _parts(type_))):
        b.refuse(
            f"a {type_} gives Python other types of number than it holds",
            "Subscript it, or iterate over it in a function of `tilery.numba`.",
        )
    return _items(b, container)


implements(_item_type)(lambda b, own: constant(_parts(type_of(own))[0]))
implements(_entry, unions=True)(lambda b, own, *values: Tuple(_cast(b, own, *values)))
implements(_sought, unions=True)(lambda b, own, value: _as_part(b, own, value, 0))
implements(_default, unions=True)(lambda b, own, value: _as_part(b, own, value, 1))
implements(_with_items)(lambda b, own, items: _wrap(b, own.cls, items, declared_type(b, own)))


def _declared(b: Builder, value: Value) -> types.Type:
    """Return the type that an argument names."""
    found = value.value if isinstance(value, Static) else None
    if isinstance(found, np.dtype) or (isinstance(found, type) and issubclass(found, np.generic)):
        return from_dtype(np.dtype(found))
    if not isinstance(found, types.Type):
        b.refuse(f"expected a Numba type, not a {value.describe()}", "Pass one such as int64.")
    return found


def _empty(cls: Any, *declared: Any) -> Any:
    """Return an empty container of a class, for these types."""


@implements(_empty)
def _emit_empty(b: Builder, cls: Static, *declared: Value) -> Value:
    type_ = _container_type(b, cls.value, [_declared(b, x) for x in declared])
    return _wrap(b, cls.value, new_list(b) if cls.value is List else call(b, dicts.Dict), type_)


@implements(Set)
def _new_set(b: Builder, /) -> Value:
    return _wrap(b, Set, call(b, dicts.Dict), None)


@implements(List)
def _new_list(b: Builder, iterable: Value | None = None, /) -> Value:
    if isinstance(iterable, TypedContainer) and iterable.cls is List:
        return call(b, _ListModel.copy, iterable)
    items, found = new_list(b), []
    if isinstance(iterable, Tuple) and iterable.items:
        if (common := unify(*map(type_of, iterable.items))) is None:
            b.refuse("List() needs items of one type", "Convert them first.")
        found.append(common)

    def add(item: Value) -> None:
        if not isinstance(iterable, Tuple):
            found[:] = [type_of(item)]
        items.append(b, stored(b, item, found[0]))

    if iterable:
        with b.within("items"):
            for_each(b, iterable, add)
    is_known = found and _is_known(found[0])
    return _wrap(b, List, items, _container_type(b, List, found) if is_known else None)


@implements(Dict)
def _new_dict(b: Builder, iterable: Value | None = None, /) -> Value:
    made = _wrap(b, Dict, call(b, dicts.Dict), None)
    if iterable:
        call(b, _DictModel.update, made, iterable)
    return made


def dict_of(b: Builder, pairs: dicts.Pairs) -> Value | None:
    """Return what a display makes, or None if its keys or values have no one type."""
    columns = [unify(*map(type_of, column)) for column in zip(*pairs, strict=True)]
    parts = [x for x in columns if x is not None and _is_known(x)]
    if len(parts) < len(columns) or any(isinstance(x, _MAY_BE_NONE) for x in parts):
        return None
    made = _wrap(b, Dict, call(b, dicts.Dict), _container_type(b, Dict, parts) if pairs else None)
    if pairs:
        entries = [Tuple(tuple(map(partial(stored, b), pair, parts))) for pair in pairs]
        call(b, _DictModel.update, made, dicts.rolled(b, entries))
    return made


def _forward(function: object, b: Builder, container: Object, /) -> Value:
    items = _items_to_walk if function in (iter, reversed) else _items
    return call(b, function, items(b, container))


for _function in (len, iter, reversed, operator.truth):
    implements(_function, on=TypedContainer, first=True)(partial(_forward, _function))


@implements(operator.contains, on=TypedContainer, first=True)
def _contains(b: Builder, container: Object, item: Value, /) -> Value:
    return call(b, operator.contains, _items(b, container), _as_part(b, container, item, 0))


def _subscript(b: Builder, container: Object, key: Value) -> Value:
    if issubclass(container.cls, Set):
        b.fail(TypeError, "'Set' object is not subscriptable")
    return _as_part(b, container, key, 0) if issubclass(container.cls, Dict) else key


@implements(operator.getitem, on=TypedContainer, first=True)
def _get(b: Builder, container: Object, key: Value, /) -> Value:
    found = call(b, operator.getitem, _items(b, container), _subscript(b, container, key))
    return call(b, _with_items, container, found) if isinstance(key, Slice) else _as_read(b, found)


@implements(operator.delitem, on=TypedContainer, first=True)
def _delete(b: Builder, container: Object, key: Value, /) -> None:
    call(b, operator.delitem, _items(b, container), _subscript(b, container, key))


@implements(operator.setitem, on=TypedContainer, first=True, unions=True)
def _set(b: Builder, container: Object, key: Value, value: Value, /) -> None:
    if issubclass(container.cls, Set):
        b.fail(TypeError, "'Set' object does not support item assignment")
    if issubclass(container.cls, Dict):
        key, value = _cast(b, container, key, value)
    elif isinstance(key, Slice):
        value = call(b, _entries, container, value)
    else:
        (value,) = _cast(b, container, value)
    call(b, operator.setitem, _items(b, container), key, value)


def _entries(container: Any, items: Any) -> list[Any]:
    return [_entry(container, item)[0] for item in items]


def call_on_items(
    b: Builder, function: object, args: tuple[Value, ...], kwargs: dict[str, Value]
) -> Value | None:
    """Give NumPy, `heapq` and the like the plain list in a typed one, or else return None."""

    def is_list(value: Value) -> bool:
        return isinstance(value, TypedContainer) and issubclass(value.cls, List)

    if not any(map(is_list, args)) or not is_implemented(function):
        return None
    package = str(getattr(function, "__module__", None) or "random").partition(".")[0]
    if package not in _READERS_OF_LISTS:
        return None
    plain = [_items(b, x) if isinstance(x, Object) and is_list(x) else x for x in args]
    if function in _PUSHES and isinstance(args[0], TypedContainer) and len(args) == 2:
        plain[1:] = _cast(b, args[0], args[1])
    return call(b, Static(function), *plain, **kwargs)


class _Container:
    _items: Any
    __hash__ = None  # type: ignore[assignment]

    def clear(self) -> None:
        self._items.clear()

    def copy(self) -> Any:
        return _with_items(self, self._items.copy())

    def __len__(self) -> int:
        return len(self._items)


@models(List, kind=TypedContainer, first_tier=Tier.VALUE, constructs=False)
class _ListModel(_Container):
    @staticmethod
    def empty_list(item_type: Any, allocated: int = 0) -> Any:
        if allocated < 0:
            raise RuntimeError("expecting *allocated* to be >= 0")
        return _empty(List, item_type)

    @property
    def _dtype(self) -> Any:
        return _item_type(self)

    def getitem_unchecked(self, index: int) -> Any:
        return self._items[index]

    def append(self, item: Any) -> None:
        self._items.append(_entry(self, item)[0])

    def insert(self, index: int, item: Any) -> None:
        self._items.insert(index, _entry(self, item)[0])

    def extend(self, iterable: Any) -> None:
        if isinstance(iterable, _ListModel):
            for k in range(len(iterable)):  # It may be the same list.
                self.append(iterable._items[k])
        else:
            for item in iterable:
                self.append(item)

    def pop(self, index: int = -1) -> Any:
        return _read(self._items.pop(index))

    def remove(self, item: Any) -> None:
        self._items.remove(_sought(self, item))

    def count(self, item: Any) -> Any:
        return self._items.count(_sought(self, item))

    def index(self, item: Any, start: Any = None, end: Any = None) -> Any:
        first, last = 0 if start is None else start, len(self._items) if end is None else end
        return self._items.index(_sought(self, item), first, last)

    def reverse(self) -> None:
        self._items.reverse()

    def sort(self, key: Any = None, reverse: bool = False) -> None:
        (self._items if key is None else _walked(self)).sort(key=key, reverse=reverse)

    def __eq__(self, other: Any) -> Any:
        return isinstance(other, _ListModel) and self._items == other._items

    def __lt__(self, other: Any) -> Any:
        return self._items < other._items if isinstance(other, _ListModel) else NotImplemented

    def __le__(self, other: Any) -> Any:
        return self._items <= other._items if isinstance(other, _ListModel) else NotImplemented


@models(Dict, kind=TypedContainer, first_tier=Tier.HEAP, constructs=False)
class _DictModel(_Container):
    @staticmethod
    def empty(key_type: Any, value_type: Any, n_keys: int = 0) -> Any:
        if n_keys < 0:
            raise RuntimeError("expecting *n_keys* to be >= 0")
        return _empty(Dict, key_type, value_type)

    def keys(self) -> Any:
        return _walked(self).keys()

    def values(self) -> Any:
        return _walked(self).values()

    def items(self) -> Any:
        return _walked(self).items()

    def get(self, key: Any, default: Any = None) -> Any:
        other = None if default is None else _default(self, default)
        return _read(self._items.get(_sought(self, key), other))

    def pop(self, key: Any, default: Any = None) -> Any:
        if default is None:
            return _read(self._items.pop(_sought(self, key)))
        return _read(self._items.pop(_sought(self, key), _default(self, default)))

    def popitem(self) -> Any:
        return _read(self._items.popitem())

    def setdefault(self, key: Any, default: Any) -> Any:
        key, default = _entry(self, key, default)
        return _read(self._items.setdefault(key, default))

    def update(self: Any, other: Any) -> None:
        for key, value in other.items() if isinstance(other, (dict, _DictModel)) else other:
            self[key] = value

    def __eq__(self, other: Any) -> Any:
        return self._items == (other._items if isinstance(other, _DictModel) else other)


@models(Set, kind=TypedContainer, first_tier=Tier.HEAP, constructs=False)
class _SetModel(_Container):
    @staticmethod
    def empty(key_type: Any) -> Any:
        return _empty(Set, key_type)

    def add(self, key: Any) -> None:
        self._items[_entry(self, key)[0]] = True

    def discard(self, key: Any) -> None:
        self._items.pop(_sought(self, key), False)

    def __eq__(self, other: Any) -> Any:
        return isinstance(other, _SetModel) and self._items == other._items
