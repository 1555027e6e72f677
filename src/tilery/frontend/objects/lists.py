"""The operations on lists. Most are written in the compiled subset, in terms of the others."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from functools import partial
from typing import Any

from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.iteration import Indexed, for_each
from tilery.frontend.core.registry import call, implements, method, method_alias
from tilery.frontend.core.values import Slice, Static, Tuple, Value, alternatives, boolean, extent
from tilery.frontend.core.wording import message_of
from tilery.frontend.objects.list_storage import List, new_list
from tilery.frontend.objects.on_demand import use_of_slice
from tilery.frontend.objects.sequences import (
    are_equal,
    are_ordered,
    count_of,
    index_of,
    is_left_to_numpy,
    position_for,
)
from tilery.frontend.objects.tuples import refuse_with_numpy
from tilery.ir.expressions import Const, Expr

_NOT_REMOVED = message_of([0].remove, None)


@implements(list)
def _list(b: Builder, iterable: Value | None = None, /) -> Value:
    iterable = iterable or Tuple(())
    if isinstance(iterable, Tuple) and iterable.items:
        result = new_list(b, *iterable.items, length=Const(len(iterable.items)))
        result.store(b, Const(0), *iterable.items)
        result.first_length[b.loop_depth] = len(iterable.items)
        return result
    result = new_list(b)
    for_each(b, iterable, lambda item: result.append(b, item))
    return result


@method(List, "append", unions=True)
def _append(b: Builder, items: List, value: Value, /) -> None:
    items.append(b, value)


def _position(b: Builder, items: List, subscript: Value, use: str = "list") -> Expr:
    length = items.length(b)
    index = b.let(expr_builders.wrap(convert.index(b, subscript), length))
    b.check(expr_builders.in_range(index, length), IndexError, f"{use} index out of range")
    return index


@implements(operator.getitem, on=List, first=True)
def _get(b: Builder, items: List, subscript: Value, /) -> Value:
    if isinstance(subscript, Slice):
        with b.translation.shadows.using_at_most(use_of_slice(b, subscript)):
            return call(b, _sliced, items, subscript)
    return items.load(b, _position(b, items, subscript))


@implements(operator.setitem, on=List, first=True)
def _set(b: Builder, items: List, subscript: Value, value: Value, /) -> None:
    if isinstance(subscript, Slice):
        call(b, _assign_slice, items, subscript, value)
    else:
        items.store(b, _position(b, items, subscript, "list assignment"), value)


@implements(operator.delitem, on=List, first=True)
def _delete(b: Builder, items: List, subscript: Value, /) -> None:
    call(b, _delete_slice if isinstance(subscript, Slice) else _pop, items, subscript)


@implements(iter, on=List)
def _iter(b: Builder, items: List, /) -> Value:
    return Indexed(
        items.length(b), lambda k: _get(b, items, extent(k)), current_stop=lambda k: items.length(b)
    )


implements(len, on=List)(lambda b, items: extent(items.length(b)))
implements(operator.truth, on=List)(lambda b, items: boolean(expr_builders.ne(items.length(b), 0)))


def _shorten(items: list[Any], length: int) -> None:
    """Drop the items from this length on."""


implements(_shorten)(lambda b, items, length: items.set_length(b, length.expr))


def _reserve(items: list[Any], count: int) -> None:
    """Make room for so many more items."""


def _prepend(items: list[Any], item: Any) -> None:
    """Put an item ahead of the first."""


def _drop_first(items: list[Any]) -> None:
    """Remove the first item of a list that has one."""


def _move(items: list[Any], source: int, target: int) -> None:
    """Move an item to another position that exists, and shift those between."""


implements(_move)(lambda b, items, *at: items.move(b, *(b.let(convert.index(b, x)) for x in at)))
implements(_reserve)(lambda b, items, count: items.reserve(b, b.let(convert.index(b, count))))
implements(_drop_first)(lambda b, items: items.drop_first(b))
implements(_prepend, unions=True)(lambda b, items, item: items.prepend(b, item))


def _sliced(items: list[Any], part: slice) -> list[Any]:
    return [items[k] for k in range(*part.indices(len(items)))]


def _assign_slice(items: list[Any], part: slice, iterable: Iterable[Any]) -> None:
    start, stop, step = part.indices(len(items))
    places, new = range(start, stop, step), list(iterable)
    if len(new) == len(places):
        for k, item in enumerate(new):
            items[places[k]] = item
    elif step == 1:
        rest = items[max(start, stop) :]
        _shorten(items, start)
        items.extend(new)
        items.extend(rest)
    else:
        raise ValueError(
            f"attempt to assign sequence of size {len(new)} to extended slice of size {len(places)}"
        )


def _delete_slice(items: list[Any], part: slice) -> None:
    places = range(*part.indices(len(items)))
    if not places:
        return
    doomed = kept = min(places[0], places[-1])
    last = max(places[0], places[-1])
    for k in range(kept, len(items)):
        if k == doomed <= last:
            doomed += min(abs(places.step), len(items))
        else:
            items[kept] = items[k]
            kept += 1
    _shorten(items, kept)


def _pop(items: list[Any], index: int = -1, /) -> Any:
    if not items:
        raise IndexError("pop from empty list")
    if not -len(items) <= operator.index(index) < len(items):
        raise IndexError("pop index out of range")
    item = items[index]
    if index == 0:
        _drop_first(items)
        return item
    if index != -1:
        _move(items, int(index) + len(items) if index < 0 else int(index), len(items) - 1)
    _shorten(items, len(items) - 1)
    return item


def _insert(items: list[Any], index: int, item: Any, /) -> None:
    index = operator.index(index)
    if index == 0:
        _prepend(items, item)
        return
    position = max(index + len(items), 0) if index < 0 else min(index, len(items))
    items.append(item)
    _move(items, len(items) - 1, position)


def _extend(items: list[Any], more: Iterable[Any], /) -> None:
    if isinstance(more, list):
        _reserve(items, len(more))
        for k in range(len(more)):  # It may be the same list.
            items.append(more[k])
    else:
        for item in more:
            items.append(item)


def _remove(items: list[Any], item: Any, /) -> None:
    del items[position_for(_NOT_REMOVED, items, item)]


def _clear(items: list[Any], /) -> None:
    _shorten(items, 0)


def _copy(items: list[Any], /) -> list[Any]:
    return list(items)


def _reverse(items: list[Any], /) -> None:
    for k in range(len(items) // 2):
        items[k], items[-1 - k] = items[-1 - k], items[k]


def _rank(items: list[Any], key: Any, item: Any) -> Any:
    """Return the key of an item of a list that is being sorted."""


@implements(_rank, unions=True)
def _emit_rank(b: Builder, items: Value, key: Value, item: Value) -> Value:
    outer, b.being_sorted = b.being_sorted, (*b.being_sorted, *alternatives(items))
    try:
        return call(b, key, item)
    finally:
        b.being_sorted = outer


def _sort(items: list[Any], /, *, key: Any = None, reverse: bool = False) -> None:
    rank = None if key is None else lambda item: _rank(items, key, item)
    for k, item in enumerate(sorted(items, key=rank, reverse=reverse)):
        items[k] = item


for _method in (_pop, _insert, _extend, _remove, _clear, _copy, _reverse, _sort):
    method_alias(List, _method.__name__.lstrip("_"), _method)
method_alias(List, "index", index_of)
method_alias(List, "count", count_of)
for _name in ("__getitem__", "__contains__"):  # These serve as keys and filters.
    method_alias(List, _name, getattr(operator, _name))


def _joined(x: list[Any], y: list[Any]) -> list[Any]:
    if not (isinstance(x, list) and isinstance(y, list)):
        raise TypeError("can only concatenate list to list")
    result = x.copy()
    result.extend(y)
    return result


def _repeated(x: Any, y: Any) -> list[Any]:
    items, count = (x, y) if isinstance(x, list) else (y, x)
    count = operator.index(count)
    result: list[Any] = []
    if items:
        _reserve(result, count)
        for _ in range(count):
            for item in items:
                result.append(item)
    return result


def _equal(x: list[Any], y: list[Any]) -> bool:
    return isinstance(x, list) and isinstance(y, list) and are_equal(x, y)


def _unequal(x: list[Any], y: list[Any]) -> bool:
    return not _equal(x, y)


def _extended(items: list[Any], more: Iterable[Any]) -> list[Any]:
    items.extend(more)
    return items


def _repeated_in_place(items: list[Any], count: int) -> list[Any]:
    repeats = items * count
    items.clear()
    return _extended(items, repeats)


def _register_operator(function: object, kernel: object) -> None:
    @implements(function, on=List)
    def operate(b: Builder, x: Value, y: Value, /) -> Value:
        if function is not operator.mul:
            refuse_with_numpy(b, x, y)
        return call(b, kernel, x, y)


_register_operator(operator.add, _joined)
_register_operator(operator.mul, _repeated)
_register_operator(operator.eq, _equal)
_register_operator(operator.ne, _unequal)


def _in_place(plain: object, kernel: object, b: Builder, x: Value, y: Value, /) -> Value:
    return call(b, plain if is_left_to_numpy(plain, y) else kernel, x, y)


implements(operator.iadd, on=List, first=True)(partial(_in_place, operator.add, _extended))
implements(operator.imul, on=List, first=True)(partial(_in_place, operator.mul, _repeated_in_place))


def _order(relation: object, b: Builder, x: Value, y: Value, /) -> Value:
    refuse_with_numpy(b, x, y)
    if not (isinstance(x, List) and isinstance(y, List)):
        b.fail(TypeError, f"'{x.describe()}' and '{y.describe()}' cannot be ordered")
    return call(b, are_ordered, Static(relation), x, y)


for _relation in (operator.lt, operator.le, operator.gt, operator.ge):
    implements(_relation, on=List)(partial(_order, _relation))
