"""`collections.Counter`."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterator
from typing import Any

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call, method
from tilery.frontend.core.values import Value
from tilery.frontend.library.tables.dicts import TableValue, models_table
from tilery.frontend.library.tables.hash_tables import HashTable
from tilery.frontend.library.tables.mappings import Mapping, items_of


@models_table(Counter)
class CountingTable(HashTable):
    def __init__(self, source: Any = None, /) -> None:
        HashTable.__init__(self)
        if isinstance(source, dict):
            Mapping._update(self, source)
        else:
            self._update(source)

    @classmethod
    def fromkeys(cls, iterable: Any, v: Any = None) -> Any:
        raise NotImplementedError(
            "Counter.fromkeys() is undefined.  Use Counter(iterable) instead."
        )

    def _empty(self) -> CountingTable:
        return CountingTable()

    def _missing(self, key: Any) -> Any:
        return 0

    def __delitem__(self, key: Any) -> None:
        self.pop(key, None)

    def _update(self, source: Any, /) -> None:
        if isinstance(source, dict):
            adds = bool(self)
            for key, count in items_of(source):
                self[key] = count + self[key] if adds else count
        elif source is not None:
            for key in source:
                self[key] = self[key] + 1

    def total(self) -> Any:
        return sum(self.values())

    def most_common(self, n: Any = None) -> list[tuple[Any, Any]]:
        ranked = sorted(items_of(self), key=_count_of, reverse=True)
        return ranked if n is None else ranked[: max(n, 0)]

    def elements(self) -> Iterator[Any]:
        return (key for key, count in items_of(self) for _ in range(count))

    def _all(self, relation: Any, other: Any) -> Any:
        if not isinstance(other, Counter):
            return NotImplemented
        return all(relation(count, other[key]) for key, count in items_of(self)) and all(
            relation(self[key], count) for key, count in items_of(other)
        )

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, Counter):
            return self._all(operator.eq, other)
        return Mapping.__eq__(self, other)

    def __le__(self, other: Any) -> Any:
        return self._all(operator.le, other)

    def __ge__(self, other: Any) -> Any:
        return self._all(operator.ge, other)

    def __lt__(self, other: Any) -> Any:
        return self <= other and self != other

    def __gt__(self, other: Any) -> Any:
        return self >= other and self != other

    def _combined(self, combine: Any, other: Any) -> CountingTable:
        """Return the positive results for this one's keys."""
        result = CountingTable()
        for key, count in items_of(self):
            if (combined := combine(count, other[key])) > 0:
                result[key] = combined
        return result

    def _joined(self, combine: Any, other: Any) -> CountingTable:
        """Return those, and the positive counts that only the other has."""
        result = self._combined(combine, other)
        for key, count in items_of(other):
            if key not in self and count > 0:
                result[key] = count
        return result

    def __add__(self, other: Any) -> Any:
        return self._joined(operator.add, other) if isinstance(other, Counter) else NotImplemented

    def __or__(self, other: Any) -> Any:
        return self._joined(max, other) if isinstance(other, Counter) else NotImplemented

    def __ror__(self, other: Any) -> Any:
        return NotImplemented  # A dict's own method serves.

    def __and__(self, other: Any) -> Any:
        return self._combined(_lesser, other) if isinstance(other, Counter) else NotImplemented

    def __sub__(self, other: Any) -> Any:
        if not isinstance(other, Counter):
            return NotImplemented
        result = self._combined(operator.sub, other)
        for key, count in items_of(other):
            if key not in self and count < 0:
                result[key] = 0 - count
        return result

    def __pos__(self) -> CountingTable:
        return CountingTable({key: count for key, count in items_of(self) if count > 0})

    def __neg__(self) -> CountingTable:
        return CountingTable({key: 0 - count for key, count in items_of(self) if count < 0})

    def _keep_positive(self) -> CountingTable:
        for key in [key for key, count in items_of(self) if not count > 0]:
            del self[key]
        return self

    def __iadd__(self, other: Any) -> CountingTable:
        for key, count in other.items():
            self[key] += count
        return self._keep_positive()

    def __isub__(self, other: Any) -> CountingTable:
        for key, count in other.items():
            self[key] -= count
        return self._keep_positive()

    def __ior__(self, other: Any) -> CountingTable:
        for key, count in other.items():
            if count > self[key]:
                self[key] = count
        return self._keep_positive()

    def __iand__(self, other: Any) -> CountingTable:
        for key, count in items_of(self):
            if (limit := other[key]) < count:
                self[key] = limit
        return self._keep_positive()


def _count_of(item: tuple[Any, Any]) -> Any:
    return item[1]


def _lesser(count: Any, other: Any) -> Any:
    return count if count < other else other


def _subtract(counter: CountingTable, source: Any) -> None:
    if isinstance(source, dict):
        for key, count in items_of(source):
            counter[key] = counter[key] - count
    elif source is not None:
        for key in source:
            counter[key] = counter[key] - 1


@method(TableValue, "subtract")
def _subtract_all(
    b: Builder, counter: Value, source: Value | None = None, /, **named: Value
) -> None:
    if source:
        call(b, _subtract, counter, source)
    if named:
        with b.within("named"):
            call(b, _subtract, counter, call(b, dict, **named))
