"""Passes operators and library functions on to the items of a typed container."""

from __future__ import annotations

import heapq
import operator
from functools import partial
from typing import Any

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call, implements, is_implemented
from tilery.frontend.core.values import Slice, Static, Value
from tilery.frontend.objects.models import Object
from tilery.numba.rules.typed_containers.primitives import (
    as_entry,
    as_read,
    items_to_walk,
    with_items,
)
from tilery.numba.rules.typed_containers.storage import (
    TypedContainer,
    as_part,
    cast_entry,
    items_of,
)
from tilery.numba.typed import Dict, List, Set

_READERS_OF_LISTS = ("numpy", "_heapq", "heapq", "_bisect", "random")
_PUSHES = (heapq.heappush, heapq.heappushpop, heapq.heapreplace)


def _forward(function: object, b: Builder, container: Object, /) -> Value:
    items = items_to_walk if function in (iter, reversed) else items_of
    return call(b, function, items(b, container))


for _function in (len, iter, reversed, operator.truth):
    implements(_function, on=TypedContainer, first=True)(partial(_forward, _function))


@implements(operator.contains, on=TypedContainer, first=True)
def _contains(b: Builder, container: Object, item: Value, /) -> Value:
    return call(b, operator.contains, items_of(b, container), as_part(b, container, item, 0))


def _subscript(b: Builder, container: Object, key: Value) -> Value:
    if issubclass(container.cls, Set):
        b.fail(TypeError, "'Set' object is not subscriptable")
    return as_part(b, container, key, 0) if issubclass(container.cls, Dict) else key


@implements(operator.getitem, on=TypedContainer, first=True)
def _get(b: Builder, container: Object, key: Value, /) -> Value:
    found = call(b, operator.getitem, items_of(b, container), _subscript(b, container, key))
    return call(b, with_items, container, found) if isinstance(key, Slice) else as_read(b, found)


@implements(operator.delitem, on=TypedContainer, first=True)
def _delete(b: Builder, container: Object, key: Value, /) -> None:
    call(b, operator.delitem, items_of(b, container), _subscript(b, container, key))


@implements(operator.setitem, on=TypedContainer, first=True, unions=True)
def _set(b: Builder, container: Object, key: Value, value: Value, /) -> None:
    if issubclass(container.cls, Set):
        b.fail(TypeError, "'Set' object does not support item assignment")
    if issubclass(container.cls, Dict):
        key, value = cast_entry(b, container, key, value)
    elif isinstance(key, Slice):
        value = call(b, _entries, container, value)
    else:
        (value,) = cast_entry(b, container, value)
    call(b, operator.setitem, items_of(b, container), key, value)


def _entries(container: Any, items: Any) -> list[Any]:
    return [as_entry(container, item)[0] for item in items]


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
    plain = [items_of(b, x) if isinstance(x, Object) and is_list(x) else x for x in args]
    if function in _PUSHES and isinstance(args[0], TypedContainer) and len(args) == 2:
        plain[1:] = cast_entry(b, args[0], args[1])
    return call(b, Static(function), *plain, **kwargs)
