"""The views of a dict. Their operators build sets in CPython's steps, and so in its order."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tilery.frontend.objects.hashing import is_or_equals
from tilery.frontend.objects.models import models

# Unlike numbers, these stay known at compile time in an iterator that keeps its state.
KEYS, VALUES, ITEMS = object(), object(), object()


class _View:
    part = KEYS

    def __init__(self, mapping: Any) -> None:
        self.source = mapping

    def __len__(self) -> int:
        return len(self.source)

    def __iter__(self) -> Any:
        return self.source._walk(self.part, False)

    def __reversed__(self) -> Any:
        return self.source._walk(self.part, True)


class _SetView(_View):
    def __contains__(self, item: Any) -> bool:
        raise NotImplementedError

    def isdisjoint(self, other: Iterable[Any], /) -> bool:
        return not any(item in self for item in other)

    def __eq__(self, other: Any) -> bool:
        return _is_like_set(other) and len(self) == len(other) and _are_in(self, other)

    def __le__(self, other: Any) -> Any:
        if not _is_like_set(other):
            return NotImplemented
        return len(self) <= len(other) and _are_in(self, other)

    def __lt__(self, other: Any) -> Any:
        if not _is_like_set(other):
            return NotImplemented
        return len(self) < len(other) and _are_in(self, other)

    def __ge__(self, other: Any) -> Any:
        if not _is_like_set(other):
            return NotImplemented
        return len(self) >= len(other) and _are_in(other, self)

    def __gt__(self, other: Any) -> Any:
        if not _is_like_set(other):
            return NotImplemented
        return len(self) > len(other) and _are_in(other, self)

    def __and__(self, other: Any) -> Any:
        if isinstance(other, set) and len(self) <= len(other):
            return other.intersection(self)
        if isinstance(other, _SetView) and len(other) > len(self):
            return {item for item in self if item in other}
        return {item for item in other if item in self}

    def __rand__(self, other: Any) -> Any:
        return self & other

    def __or__(self, other: Any) -> Any:
        return _combined(self, set.update, other)

    def __ror__(self, other: Any) -> Any:
        return _combined(other, set.update, self)

    def __sub__(self, other: Any) -> Any:
        return _combined(self, set.difference_update, other)

    def __rsub__(self, other: Any) -> Any:
        return _combined(other, set.difference_update, self)

    def __xor__(self, other: Any) -> Any:
        return _combined(self, set.symmetric_difference_update, other)

    def __rxor__(self, other: Any) -> Any:
        return _combined(other, set.symmetric_difference_update, self)


@models(type({}.keys()), constructs=False)
class KeysView(_SetView):
    def __contains__(self, key: Any) -> bool:
        return key in self.source


@models(type({}.values()), constructs=False)
class ValuesView(_View):
    part = VALUES


@models(type({}.items()), constructs=False)
class ItemsView(_SetView):
    part = ITEMS

    def __contains__(self, item: Any) -> bool:
        if not (isinstance(item, tuple) and len(item) == 2 and item[0] in self.source):
            return False
        return bool(is_or_equals(self.source[item[0]], item[1]))

    def __xor__(self, other: Any) -> Any:
        if not isinstance(other, ItemsView):
            return _combined(self, set.symmetric_difference_update, other)
        result = {item for item in other if item not in self}
        result.update(item for item in self if item not in other)
        return result


def _is_like_set(value: Any) -> bool:
    return isinstance(value, (set, frozenset, _SetView))


def _are_in(items: Iterable[Any], container: Any) -> bool:
    return all(item in container for item in items)


def _combined(first: Any, change: Any, second: Any) -> set[Any]:
    result = set(first.source if isinstance(first, KeysView) else first)
    change(result, second)
    return result
