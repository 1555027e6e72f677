"""Tells native code of the classes whose instances it can serve. See `native/arguments.py`."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Iterable
from functools import cache
from types import FunctionType, NoneType

import numpy as np

from tilery.abi.decorated import Decorated
from tilery.abi.native.writer import fields_of
from tilery.runtime import dlpack
from tilery.runtime.device.array import DeviceArray
from tilery.runtime.device.imports import Imported
from tilery.runtime.device.native.arguments import EXCHANGED, INTERFACED, PLAIN, RESIDENT
from tilery.runtime.device.native.records import Kind
from tilery.runtime.device.routines import kept, runtime
from tilery.runtime.foreign_arrays import INTERFACE, maker_of, objections_to

_PLAIN = (NoneType, bool, int, float, complex, str, FunctionType, Decorated, np.number, np.bool)
_MAX_CLASSES = 1024
_known_classes: dict[type, int] = {}


@cache
def describe_to_native() -> None:
    # A record is a view of its array.
    for cls in {*_PLAIN, *np.sctypeDict.values()} - {np.void, np.object_}:
        _add(cls, PLAIN)
    _add(DeviceArray, RESIDENT)
    shared, dtypes = runtime(), dlpack.DTYPES
    shared.known_classes, shared.array_class = kept(_known_classes), kept(DeviceArray)
    shared.known_dtypes = kept(dtypes | {dtype.str: dtype for dtype in dtypes.values()})
    shared.type_words = kept({dtype: word for word, dtype in dtypes.items()})
    names = {"view": "_view", "keeper": "_keeper", "conclude": "conclude", "interface": INTERFACE}
    for field, name in names.items():
        setattr(shared, f"{field}_name", kept(sys.intern(name)))
    for key in ("data", "mask", "shape", "stream", "strides", "typestr"):
        setattr(shared, f"{key}_key", kept(sys.intern(key)))


def learn_plain(values: Iterable[object]) -> None:
    for value in values:
        if isinstance(value, _PLAIN):
            _add(type(value), PLAIN)


def learn_array(array: object, found: Imported) -> None:
    """Note an array that Python has taken, if its library names a stream and can write it."""
    if isinstance(array, DeviceArray) or not (found.stream and found.array._layout.is_writeable):
        return
    runtime().latest_sharing = found.array._connection.address
    api = 0 if type(array) in _known_classes else dlpack.exchange_api_of(type(array))
    if api or found.is_interfaced:
        _add(type(array), EXCHANGED if api else INTERFACED, array, api)


def _add(cls: type, protocol: int, sample: object = None, exchange_api: int = 0) -> None:
    if cls not in _known_classes and len(_known_classes) < _MAX_CLASSES:
        make = maker_of(sample)
        kind = fields_of(Kind)(
            protocol=protocol,
            objections=kept(objections_to(sample)),
            exchange_api=exchange_api,
            make_result=kept(make) if make else 0,
        )
        kept(kind)
        _known_classes[cls] = ctypes.addressof(kind)
