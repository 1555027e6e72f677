"""Makes typed containers, from calls of their classes and from displays of dicts."""

from __future__ import annotations

from functools import partial

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.iteration import for_each
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.values import Tuple, Value
from tilery.frontend.library.tables import dicts
from tilery.frontend.objects.list_storage import new_list
from tilery.numba.core import types
from tilery.numba.core.typeconv import unify
from tilery.numba.rules.stored_values import stored
from tilery.numba.rules.typed_containers.methods import DictModel, ListModel
from tilery.numba.rules.typed_containers.storage import (
    TypedContainer,
    container_type,
    is_defined,
    wrap,
)
from tilery.numba.rules.value_types import type_of
from tilery.numba.typed import Dict, List, Set

_MAY_BE_NONE = (types.NoneType, types.Optional)


@implements(Set)
def _new_set(b: Builder, /) -> Value:
    return wrap(b, Set, call(b, dicts.Dict), None)


@implements(List)
def _new_list(b: Builder, iterable: Value | None = None, /) -> Value:
    if isinstance(iterable, TypedContainer) and iterable.cls is List:
        return call(b, ListModel.copy, iterable)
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
    is_known = found and is_defined(found[0])
    return wrap(b, List, items, container_type(b, List, found) if is_known else None)


@implements(Dict)
def _new_dict(b: Builder, iterable: Value | None = None, /) -> Value:
    made = wrap(b, Dict, call(b, dicts.Dict), None)
    if iterable:
        call(b, DictModel.update, made, iterable)
    return made


def dict_of(b: Builder, pairs: dicts.Pairs) -> Value | None:
    """Return what a display makes, or None if its keys or values have no one type."""
    columns = [unify(*map(type_of, column)) for column in zip(*pairs, strict=True)]
    parts = [x for x in columns if x is not None and is_defined(x)]
    if len(parts) < len(columns) or any(isinstance(x, _MAY_BE_NONE) for x in parts):
        return None
    made = wrap(b, Dict, call(b, dicts.Dict), container_type(b, Dict, parts) if pairs else None)
    if pairs:
        entries = [Tuple(tuple(map(partial(stored, b), pair, parts))) for pair in pairs]
        call(b, DictModel.update, made, dicts.rolled(b, entries))
    return made
