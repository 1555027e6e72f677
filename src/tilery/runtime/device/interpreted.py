"""Lets the interpreter run a GPU kernel's function, on copies of its arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tilery.runtime.device.array import upload
from tilery.runtime.device.connection import Connection, holding
from tilery.runtime.device.imports import connection_of, imported
from tilery.runtime.device.interface import Bytes
from tilery.runtime.device.mirrors import Array, Mirror
from tilery.runtime.device.native import views
from tilery.runtime.device.results import of_callers_kind, resident
from tilery.runtime.device.routines import native
from tilery.runtime.device.session import Session
from tilery.runtime.dlpack import type_word
from tilery.runtime.foreign_arrays import (
    ArrayChanger,
    foreign_in,
    numpy_arrays_in,
    substituted,
    target_of,
)
from tilery.targets.gpu import GpuTarget


def on_host(function: Callable[..., Any], target: GpuTarget) -> Callable[..., Any]:
    """Return a Python function that also takes arrays on the device, and then gives such arrays."""

    def call(*args: object, **keywords: object) -> Any:
        __tracebackhide__ = True
        values = *args, *keywords.values()
        arrays = list({id(x): x for x in foreign_in(values)}.values())
        if not (arrays and isinstance(target_of(arrays), GpuTarget)):
            return function(*args, **keywords)
        connection = connection_of(arrays, target)
        # The stand-ins keep their mirrors, so the device need not be held while the function runs.
        with holding(connection), Session.opened(connection) as session:
            stand_ins = session.borrow(arrays, [imported(x, connection).array for x in arrays])
            session.all_to_host(write=False)
            before = [(x, x.host().copy()) for x in session.mirrors()]
        given = dict(zip(map(id, arrays), stand_ins, strict=True))
        originals = dict(zip(map(id, stand_ins), arrays, strict=True))
        originals |= numpy_arrays_in(values)
        try:
            named = {name: substituted(value, given) for name, value in keywords.items()}
            result = function(*substituted(args, given), **named)
        finally:
            _store_changes(connection, before)
        borrowed = {mirror.address for mirror, _ in before}

        def on_device(array: Array) -> object:
            if id(array) in originals or type_word(array.dtype) is None:
                return originals.get(id(array), array)
            is_view = native(views.leased_mirror)(id(array)) in borrowed
            made = resident(connection.address, array) if is_view else upload(array, connection)
            return of_callers_kind(made, arrays)

        result = ArrayChanger(on_device)(result)
        with holding(connection):  # A result may be a copy that is still reading an argument.
            connection.queue.finish()
        return result

    return call


def _store_changes(connection: Connection, before: list[tuple[Mirror, Bytes]]) -> None:
    """Write the bytes that the function has changed, and keep what others have written."""
    for mirror, old in before:
        new, address = mirror.host(), mirror.fields.device_start
        if (is_changed := new != old).any():
            with holding(connection):
                if sharing := connection.device.sharing:
                    sharing.upload_changes(old, new, address)
                else:
                    connection.queue.download(address, old)
                    np.copyto(old, new, where=is_changed)
                    connection.queue.upload(old, address)
                connection.queue.finish()
