"""`collections.deque`, on a list, which grows and shrinks at both ends in constant time."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import Tuple, Value
from tilery.frontend.core.wording import message_of
from tilery.frontend.objects.attributes import get_attribute
from tilery.frontend.objects.forms import ITEM_FORMS, ItemForm, Reference
from tilery.frontend.objects.list_storage import List
from tilery.frontend.objects.models import models
from tilery.frontend.objects.sequences import (
    are_equal,
    are_ordered,
    contains,
    count_of,
    position_for,
)
from tilery.ir.expressions import Expr

_NOT_FOUND, _NOT_REMOVED = message_of(deque().index, None), message_of(deque().remove, None)


@models(deque)
class Deque:
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, iterable: Iterable[Any] = (), maxlen: int | None = None) -> None:
        if maxlen is not None and operator.index(maxlen) < 0:
            raise ValueError("maxlen must be non-negative")
        self._maxlen = None if maxlen is None else operator.index(maxlen)
        self._items: list[Any] = []
        self._changes = np.int64(0)  # An iterator fails once this has moved on.
        self.extend(iterable)

    @property
    def maxlen(self) -> int | None:
        return self._maxlen

    def _is_over(self) -> bool:
        return self._maxlen is not None and len(self._items) > self._maxlen

    def append(self, item: Any, /) -> None:
        self._changes += 1
        self._items.append(item)
        if self._is_over():
            self._items.pop(0)

    def appendleft(self, item: Any, /) -> None:
        self._changes += 1
        self._items.insert(0, item)
        if self._is_over():
            self._items.pop()

    def _take(self, index: int) -> Any:
        if not self._items:
            raise IndexError("pop from an empty deque")
        self._changes += 1
        return self._items.pop(index)

    def pop(self) -> Any:
        return self._take(-1)

    def popleft(self) -> Any:
        return self._take(0)

    def extend(self, iterable: Iterable[Any], /) -> None:
        for item in list(iterable) if isinstance(iterable, deque) else iterable:
            self.append(item)

    def extendleft(self, iterable: Iterable[Any], /) -> None:
        for item in list(iterable) if isinstance(iterable, deque) else iterable:
            self.appendleft(item)

    def insert(self, index: int, item: Any, /) -> None:
        if self._maxlen is not None and len(self._items) == self._maxlen:
            raise IndexError("deque already at its maximum size")
        self._items.insert(index, item)
        self._changes += 1

    def remove(self, item: Any, /) -> None:
        del self[position_for(_NOT_REMOVED, self._items, item)]

    def clear(self) -> None:
        self._changes += len(self._items)
        self._items.clear()

    def copy(self) -> Any:
        return deque(self._items, self._maxlen)

    __copy__ = copy

    def rotate(self, n: int = 1, /) -> None:
        n, length = operator.index(n), len(self._items)
        if length <= 1:
            return
        self._changes += 1
        n %= length
        if n <= length >> 1:
            for _ in range(n):
                self._items.insert(0, self._items.pop())
        else:
            for _ in range(length - n):
                self._items.append(self._items.pop(0))

    def reverse(self) -> None:
        self._changes += 1
        self._items.reverse()

    def count(self, item: Any, /) -> int:
        return count_of(self._items, item)

    def index(self, item: Any, /, *bounds: int) -> int:
        return position_for(_NOT_FOUND, self._items, item, *bounds)

    def _position(self, index: Any) -> int:
        position = operator.index(index)
        if not -len(self._items) <= position < len(self._items):
            raise IndexError("deque index out of range")
        return position

    def __getitem__(self, index: int) -> Any:
        return self._items[self._position(index)]

    def __setitem__(self, index: int, item: Any) -> None:
        self._items[self._position(index)] = item

    def __delitem__(self, index: int) -> None:
        del self._items[self._position(index)]
        self._changes += 1

    def __len__(self) -> int:
        return len(self._items)

    def __contains__(self, item: Any) -> bool:
        return contains(self._items, item)

    def __iter__(self) -> Iterator[Any]:
        return self._walk(range(len(self._items)), self._changes)

    def __reversed__(self) -> Iterator[Any]:
        return self._walk(range(len(self._items) - 1, -1, -1), self._changes)

    def _walk(self, positions: range, changes: Any) -> Iterator[Any]:
        for position in positions:
            self._check_unchanged(changes)
            yield self._items[position]
        if positions.step > 0:  # CPython's reversed iterator stops before it looks.
            self._check_unchanged(changes)

    def _check_unchanged(self, changes: Any) -> None:
        if self._changes != changes:
            raise RuntimeError("deque mutated during iteration")

    def __eq__(self, other: Any) -> Any:
        return isinstance(other, Deque) and are_equal(self._items, other._items)

    def _compare(self, relation: Any, other: Any) -> Any:
        if not isinstance(other, Deque):
            return NotImplemented
        return are_ordered(relation, self._items, other._items)

    def __lt__(self, other: Any) -> Any:
        return self._compare(operator.lt, other)

    def __le__(self, other: Any) -> Any:
        return self._compare(operator.le, other)

    def __gt__(self, other: Any) -> Any:
        return self._compare(operator.gt, other)

    def __ge__(self, other: Any) -> Any:
        return self._compare(operator.ge, other)

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, Deque):
            return NotImplemented
        return deque(self._items + other._items, self._maxlen)

    def __iadd__(self, iterable: Any) -> Deque:
        self.extend(iterable)
        return self

    def __mul__(self, count: int) -> Any:
        return deque(self._items * operator.index(count), self._maxlen)

    __rmul__ = __mul__

    def __imul__(self, count: int) -> Deque:
        if operator.index(count) < 1:
            self.clear()
        else:
            self.extend(self._items * (operator.index(count) - 1))
        return self


class _DequeForm(ItemForm):
    def names(self, type_: Reference) -> Sequence[str | int]:
        return "maxlen", 0

    def make(self, b: Builder, count: Expr, settings: Sequence[Value]) -> Value:
        return call(b, Deque, Tuple(()), *settings)

    def put(self, b: Builder, container: Value, position: Expr, item: Sequence[Value]) -> None:
        _items_of(b, container).append(b, *item)

    def empty(self, b: Builder, container: Value, settings: Sequence[Value]) -> None:
        call(b, get_attribute(b, container, "clear"))

    def settings(self, b: Builder, container: Value) -> dict[str, Value]:
        return {"maxlen": get_attribute(b, container, "maxlen")}

    def items(self, b: Builder, container: Value) -> Value:
        return ITEM_FORMS[list].items(b, _items_of(b, container))


def _items_of(b: Builder, queue: Value) -> List:
    items = get_attribute(b, queue, "_items", is_library=True)
    assert isinstance(items, List)
    return items


ITEM_FORMS[deque] = _DequeForm()
