"""The functions that the containers' methods call, and that only the frontend can implement."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.dialect import PYTHON
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.values import Static, Tuple, Value, constant
from tilery.frontend.library.tables import dicts
from tilery.frontend.objects.list_storage import new_list
from tilery.frontend.objects.models import Object
from tilery.numba.core import types
from tilery.numba.np.numpy_support import from_dtype
from tilery.numba.rules.object_types import declared_type
from tilery.numba.rules.results import boxed
from tilery.numba.rules.typed_containers.storage import (
    as_part,
    cast_entry,
    container_type,
    is_defined,
    items_of,
    parts_of,
    wrap,
)
from tilery.numba.rules.value_types import type_of
from tilery.numba.stored_values import reader
from tilery.numba.typed import List


def as_entry(container: Any, *values: Any) -> Any:
    """Return an item, or a key and a value, as a tuple of what the container keeps."""


def as_sought(container: Any, value: Any) -> Any:
    """Return an item or a key to look for, as the container would have it."""


def as_default(container: Any, value: Any) -> Any:
    """Return what stands in for a value of a dict, as the dict would have it."""


def with_items(container: Any, items: Any) -> Any:
    """Return a container of the same type."""


def item_type_of(container: Any) -> Any:
    """Return the type of a list's items."""


def taken_out(value: Any) -> Any:
    """Return what is taken out of a container, as the code at hand sees it."""


def walked(container: Any) -> Any:
    """Return the plain list or dict, for the code at hand to iterate over."""


@implements(taken_out, unions=True)
def as_read(b: Builder, value: Value) -> Value:
    return boxed(b, value) if b.mode.dialect == PYTHON else value


@implements(walked)
def items_to_walk(b: Builder, container: Object) -> Value:
    type_ = declared_type(b, container)
    if b.mode.dialect == PYTHON and is_defined(type_) and any(map(reader, parts_of(type_))):
        b.refuse(
            f"a {type_} gives Python other types of number than it holds",
            "Subscript it, or iterate over it in a function of `tilery.numba`.",
        )
    return items_of(b, container)


implements(item_type_of)(lambda b, own: constant(parts_of(type_of(own))[0]))
implements(as_entry, unions=True)(lambda b, own, *values: Tuple(cast_entry(b, own, *values)))
implements(as_sought, unions=True)(lambda b, own, value: as_part(b, own, value, 0))
implements(as_default, unions=True)(lambda b, own, value: as_part(b, own, value, 1))
implements(with_items)(lambda b, own, items: wrap(b, own.cls, items, declared_type(b, own)))


def _declared(b: Builder, value: Value) -> types.Type:
    """Return the type that an argument names."""
    found = value.value if isinstance(value, Static) else None
    if isinstance(found, np.dtype) or (isinstance(found, type) and issubclass(found, np.generic)):
        return from_dtype(np.dtype(found))
    if not isinstance(found, types.Type):
        b.refuse(f"expected a Numba type, not a {value.describe()}", "Pass one such as int64.")
    return found


def new_empty(cls: Any, *declared: Any) -> Any:
    """Return an empty container of a class, for these types."""


@implements(new_empty)
def _emit_empty(b: Builder, cls: Static, *declared: Value) -> Value:
    type_ = container_type(b, cls.value, [_declared(b, x) for x in declared])
    return wrap(b, cls.value, new_list(b) if cls.value is List else call(b, dicts.Dict), type_)
