"""Iterators with state, which give one item at a time. They are structs.

`iteration.advance` asks one for its next item. A cursor walks a sequence; `generators` has the
generators, and an instance of a class has its `__next__`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.boundary import cannot_send, sender
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch
from tilery.frontend.core.iteration import (
    END,
    EXHAUSTED,
    Indexed,
    Iterator,
    advance,
    iterator,
    returned,
    without_end,
)
from tilery.frontend.core.iterator_classes import SOME_ITERATOR
from tilery.frontend.core.registry import call, implements, kernel_for
from tilery.frontend.core.translation import Translation
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import NONE, Range, Record, Value, cases, constant, integer
from tilery.frontend.objects.models import Object, family_of, models
from tilery.frontend.objects.special_methods import special_method
from tilery.frontend.objects.struct_construction import new_struct
from tilery.frontend.objects.structs import Family, Tier
from tilery.ir.expressions import Const
from tilery.ir.types import INDEX


class Resumable(Object):
    """An iterator with state that is Tilery's own."""


class Cursor(Resumable):
    """It has a `_Walk`, and the position of the next item."""


class _ChangingFamily(Family):
    """A family whose fields are sure to change, so that it need not try to be a value."""

    def tier(self, translation: Translation) -> Tier:
        tier = super().tier(translation)
        return Tier.HEAP if tier is Tier.VALUE else tier


def iterator_family(model: type, variant: Any) -> Family:
    family = replace(family_of(model), variant=variant)
    return _ChangingFamily(*(getattr(family, x.name) for x in fields(family)))


@models(SOME_ITERATOR, kind=Cursor, constructs=False)
class IteratorModel:
    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        return next(self)


@dataclass(frozen=True)
class _Walk(Record):
    """A value whose own iterator is `Indexed`; or a range's start, step and length.

    Those spare each step a division.
    """

    of: type = Indexed


def _walk(b: Builder, sequence: Value) -> _Walk:
    if isinstance(sequence, Range):
        return _Walk((sequence.items[0], sequence.items[2], call(b, len, sequence)))
    return _Walk((sequence,))


def cursor(b: Builder, sequence: Value) -> Value:
    """Return an iterator with state over a value whose own iterator is `Indexed`."""
    family = iterator_family(IteratorModel, (sequence.cls, b.loc.line))
    return new_struct(b, family, walk=_walk(b, sequence), position=constant(0))


def item_of(source: Any, position: int) -> Any:
    """Return the next item of what `walkable` gave, or `END`. So many have been taken before."""


@implements(item_of)
def _item_of(b: Builder, source: Value, position: Value) -> Value:
    if not isinstance(source, _Walk):
        return call(b, advance, source)
    k = b.let(convert.index(b, position))

    def take(items: Indexed) -> Value:
        def item() -> Value:
            return b.share(items.item(expr_builders.add(items.start, k)))

        return branch(b, expr_builders.lt(k, items.count), item, lambda: EXHAUSTED)

    def take_from(sequence: Value) -> Value:
        items = iterator(b, sequence)
        assert isinstance(items, Indexed)
        return take(items)

    if len(source.items) == 1:
        return each(b, take_from, source.items[0])
    start, step, count = (convert.index(b, x) for x in source.items)
    return take(
        Indexed(count, lambda n: integer(expr_builders.add(start, expr_builders.mul(n, step))))
    )


@implements(advance, on=Cursor)
def _advance_cursor(b: Builder, items: Cursor) -> Value:
    position = items.load(b, "position")
    item = call(b, item_of, items.load(b, "walk"), position)
    has_ended = expr_builders.any_of(when for when, x in cases(item) if x == EXHAUSTED)
    following = expr_builders.add(convert.index(b, position), 1)
    # It stays exhausted, even if a list then grows.
    following = expr_builders.select(has_ended, Const(INDEX.limits[1]), following)
    items.store(b, "position", b.share(integer(following)))
    return item


@implements(advance)
def _advance_other(b: Builder, items: Value) -> Value:
    if isinstance(items, Iterator):
        return call(b, _first, items)
    if not isinstance(items, Object) or (method := special_method(b, items, "next")) is None:
        b.fail(TypeError, f"'{items.describe()}' object is not an iterator")
    return call(b, _unless_stopped, method)


def _first(items: Any) -> Any:
    for item in items:
        return item
    return END


def _unless_stopped(method: Any) -> Any:
    try:
        return method()
    except StopIteration:
        return END


def resumable(iterable: Any) -> Any:
    """Return what `iter` does, with state."""


def walkable(iterable: Any) -> Any:
    """Do as `resumable`, but leave a sequence's position to the caller, who uses `item_of`."""


def _with_state(
    of_sequence: Callable[[Builder, Value], Value], b: Builder, iterable: Value
) -> Value:
    def convert_one(items: Value) -> Value:
        if not isinstance(items, Iterator):
            return items
        if tracking := items.tracking:
            if not (tracking.with_state and tracking.ticket.use(b)):
                tracking.origin.needs_state()
            return tracking.with_state()
        if items is iterable or not isinstance(items, Indexed):
            b.refuse("this iterator cannot be suspended", "Make it a list first.")
        return of_sequence(b, iterable)

    return each(b, convert_one, call(b, iter, iterable))


implements(resumable)(partial(_with_state, cursor))
implements(walkable)(partial(_with_state, _walk))


def present(item: Any) -> Any:
    """Return an item that is known not to be `END`."""


@implements(present, unions=True)
def _present(b: Builder, item: Value) -> Value:
    return without_end(b, item)


@kernel_for(next)
def _next(items: Any, default: Any = END, /) -> Any:
    item = advance(items)
    if item is not END:
        return present(item)
    result = returned(items)
    if default is not END:
        return default
    if result is None:
        raise StopIteration
    raise StopIteration(result)


implements(returned)(lambda b, items: NONE)
sender(Resumable)(lambda b, items, exact, held: cannot_send(b, items))
