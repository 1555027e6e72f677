"""The structures of DLPack 1.0, and what can be asked of an array that follows it."""

from __future__ import annotations

import ctypes
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from tilery.abi.native.language import WORD, Record, Words
from tilery.abi.native.writer import fields_of
from tilery.runtime.linker import python_api

CAPSULE_NAMES = (b"dltensor", b"dltensor_versioned")
READ_ONLY, IS_COPIED = 1, 2
VERSION = (1, 0)
_TYPE_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}  # The key is the kind of a dtype.
HALF = 32

_capsule_name = python_api("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)
_capsule_pointer = python_api(
    "PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
)


class DeviceType(IntEnum):
    CPU = 1
    CUDA = 2
    CUDA_HOST = 3
    VULKAN = 7
    ROCM_HOST = 11
    CUDA_MANAGED = 13


class DLTensor(Record):
    dl_data: int
    dl_device: int  # The low half is the type, and the high half is the number.
    dl_rank_and_type: int  # The high half has the type's code, its bits and its lanes.
    dl_shape: Words
    dl_strides: Words  # These count elements. Null stands for C order.
    dl_offset: int


class Managed(Record):
    """DLManagedTensor, which starts with the tensor."""

    WORDS = DLTensor.WORDS
    manager_context: int
    manager_deleter: Any


class ManagedVersioned(Record):
    """DLManagedTensorVersioned, up to the tensor."""

    dl_version: int
    versioned_context: int
    versioned_deleter: Any
    dl_flags: int


class ExchangeApi(Record):
    """DLPackExchangeAPI: the C functions of a class, none of which orders any streams."""

    api_version: int
    older_api: int
    allocate_tensor: Any
    tensor_from_object: Any
    tensor_to_object: Any
    describe_object: Any
    current_stream: Any


class Tensor(NamedTuple):
    """What a capsule describes. That stays valid while the capsule lives."""

    address: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # These are in bytes.
    flags: int | None  # An unversioned capsule has none.


def type_word(dtype: np.dtype[Any]) -> int | None:
    """Return `dl_rank_and_type` for no axes, or None if DLPack has no such type."""
    code = _TYPE_CODES.get(dtype.kind)
    if code is None or not dtype.isnative or dtype.char in "gG":
        return None
    return (code | 8 * dtype.itemsize << 8 | 1 << 16) << HALF


def device_word(type_: int, number: int) -> int:
    return type_ | number << HALF


# NumPy names a type of 64 bits after C's `long` where it can, so those come last.
DTYPES = {type_word(dtype): dtype for dtype in map(np.dtype, "?bBhHiIqQlLefdFD")}


def dense_strides(shape: tuple[int, ...], item_size: int) -> tuple[int, ...]:
    """Return the strides of C order."""
    strides = []
    for extent in reversed(shape):
        strides.append(item_size)
        item_size *= extent or 1
    return tuple(reversed(strides))


def exchange_api_of(cls: type) -> int:
    """Return the address of a class's own `ExchangeApi`, or 0 if it has none that is known here."""
    try:
        address = _capsule_pointer(vars(cls)["__dlpack_c_exchange_api__"], b"dlpack_exchange_api")
    except (KeyError, ValueError):
        return 0
    while address:
        api = fields_of(ExchangeApi).from_address(address)
        if api.api_version % (1 << HALF) == VERSION[0]:
            break
        address = api.older_api
    return int(address)


def capsule_of(array: Any, **keywords: object) -> object:
    """Ask an array for a capsule, in the newest form that both sides know."""
    try:
        return array.__dlpack__(max_version=VERSION, **keywords)
    except TypeError:
        return array.__dlpack__(**keywords)


def read_capsule(capsule: object) -> Tensor:
    """Return a capsule's tensor, which it goes on owning. Raises BufferError if that is no use."""
    name = _capsule_name(capsule)
    if name not in CAPSULE_NAMES:
        raise BufferError("its __dlpack__ gives no unused DLPack capsule")
    address, flags = _capsule_pointer(capsule, name), None
    if name == CAPSULE_NAMES[True]:
        head = fields_of(ManagedVersioned).from_address(address)
        if (major := head.dl_version % (1 << HALF)) != VERSION[0]:
            raise BufferError(f"it follows version {major} of DLPack, and not {VERSION[0]}")
        address, flags = address + ManagedVersioned.WORDS * WORD, head.dl_flags
    tensor = fields_of(DLTensor).from_address(address)
    rank = tensor.dl_rank_and_type % (1 << HALF)
    if (dtype := DTYPES.get(tensor.dl_rank_and_type - rank)) is None:
        raise BufferError("NumPy has no dtype for its elements")
    axes = ctypes.c_int64 * rank
    shape = tuple(axes.from_address(tensor.dl_shape)) if rank else ()
    if rank and tensor.dl_strides:
        strides = tuple(step * dtype.itemsize for step in axes.from_address(tensor.dl_strides))
    else:
        strides = dense_strides(shape, dtype.itemsize)
    return Tensor(tensor.dl_data + tensor.dl_offset, dtype, shape, strides, flags)
