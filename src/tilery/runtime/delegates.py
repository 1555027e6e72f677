"""Describes a `Delegate` to the run-time library."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import Context
from functools import partial
from typing import Any

import numpy as np

from tilery.abi.delegation import Delegate, Form, Sharing
from tilery.abi.models.scalars import PYTHON_SCALARS
from tilery.abi.native.writer import RecordWriter
from tilery.runtime import errstate
from tilery.runtime.native.delegates import DelegateSite, FlatForm, Leaf


def write_delegate_site(writer: RecordWriter, delegate: Delegate) -> int:
    """Return the address of a new `DelegateSite`."""
    make: Callable[[], object] = partial(
        errstate.settings_with, all="raise" if delegate.reports_float_errors else "ignore"
    )
    if delegate.sharing is Sharing.ANY:  # The user's code runs under the user's settings.
        make = errstate.settings_with
    forms = (_flat_form(writer, *item, delegate.sharing) for item in delegate.forms.items())
    return writer.record(
        DelegateSite,
        delegated=writer.object(delegate.function),
        keyword_names=writer.object(delegate.keywords) if delegate.keywords else 0,
        make_errstate=writer.object(make),
        usual_errstate=writer.object(Context().run(make)),
        flat_forms=writer.words([*filter(None, forms), 0]),
    )


def _flat_form(writer: RecordWriter, key: Any, form: Form, sharing: Sharing) -> int:
    """Return the address of a `FlatForm` for a key that `take_apart` gave, or 0 if it has none."""
    is_tuple = isinstance(key, tuple) and isinstance(key[0], type) and issubclass(key[0], tuple)
    keys = key[1] if is_tuple else [key]
    leaves = [_leaf(writer, *pair) for pair in zip(keys, form.unit_axes, strict=False)]
    if len(leaves) < len(keys) or not all(leaves):
        return 0
    return writer.record(
        FlatForm,
        form_number=form.number,
        tuple_class=writer.object(key[0]) if is_tuple else 0,
        may_be_shared=sharing in (Sharing.SHOWS, Sharing.ANY),
        leaf_count=len(leaves),
        leaves=writer.words(leaves),
    )


def _leaf(writer: RecordWriter, key: Any, unit_axis: int | None) -> int:
    cls: type
    match key:
        case (str(code), int(rank)):
            cls, dtype = np.ndarray, np.dtype(code)
        case str():
            cls, dtype, rank = np.dtype(key).type, np.dtype(key), 0
        case type() if key in PYTHON_SCALARS:
            cls, dtype, rank = key, PYTHON_SCALARS[key], 0
        case _:
            return 0
    return writer.record(
        Leaf,
        leaf_class=writer.object(cls),
        leaf_dtype=writer.object(dtype),
        leaf_item_size=dtype.itemsize,
        leaf_rank=rank,
        unit_axis=-1 if unit_axis is None else unit_axis,
    )
