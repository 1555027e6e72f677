"""Numba's names for memory and functions from C. `rules/foreign.py` compiles them."""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Any

import numpy as np

from tilery.abi.models.foreign import CFunctionSig, CType, PointerSig, address_of
from tilery.abi.signature import UnsupportedTypeError, describes, sig_of
from tilery.abi.symbols import cython_address
from tilery.numba.core import types
from tilery.numba.core.errors import NumbaNotImplementedError, NumbaTypeError
from tilery.numba.core.typing.templates import Signature
from tilery.numba.core.typing.typeof import typeof_impl
from tilery.numba.np.numpy_support import as_dtype, from_dtype


def c_type(type_: Any) -> CType:
    """Return the C type of one of Numba's. Raise NumbaTypeError if it has none."""
    if isinstance(type_, types.CPointer) and type_.dtype != types.void:
        return PointerSig(c_type(type_.dtype))
    if isinstance(type_, types.CPointer | types.RawPointer):
        return PointerSig(None)
    try:
        if not (dtype := as_dtype(type_)).hasobject:
            return dtype
    except NumbaNotImplementedError:
        pass
    raise NumbaTypeError(f"C has no type for {type_}", hint="Use numbers and pointers.")


def numba_type(type_: CType | None) -> types.Type:
    if isinstance(type_, PointerSig):
        return types.voidptr if type_.target is None else types.CPointer(numba_type(type_.target))
    return types.void if type_ is None else from_dtype(type_)


@cache
def prototype_of(signature: Signature) -> CFunctionSig:
    """Return the prototype of a C function that has a signature."""
    result = None if signature.return_type == types.void else c_type(signature.return_type)
    return CFunctionSig(result, tuple(map(c_type, signature.args)), is_ctypes=False)


def function_type(prototype: CFunctionSig) -> types.Type:
    signature = numba_type(prototype.result)(*map(numba_type, prototype.params))
    return types.ExternalFunctionPointer(signature) if prototype.is_ctypes else signature.as_type()


@typeof_impl.register(ctypes._CFuncPtr)  # type: ignore[attr-defined]
@typeof_impl.register(ctypes._Pointer)
@typeof_impl.register(ctypes.c_void_p)
@typeof_impl.register(types.WrapperAddressProtocol)
def _type_of(value: object, c: object) -> types.Type | None:
    try:
        sig: Any = sig_of(value)
    except UnsupportedTypeError:
        return None
    return function_type(sig) if isinstance(sig, CFunctionSig) else numba_type(sig)


@describes(types.WrapperAddressProtocol)
def _describe(function: types.WrapperAddressProtocol) -> CFunctionSig:
    try:
        return prototype_of(function.signature())
    except NumbaTypeError as error:
        raise UnsupportedTypeError(f"a function for which {error.msg}", error.hint) from None


@address_of.register
def _address_of(function: types.WrapperAddressProtocol) -> int:
    return function.__wrapper_address__()


def get_cython_function_address(module_name: str, function_name: str) -> int:
    """Return the address of a function that a Cython module exports."""
    return int(cython_address(module_name, function_name))


def carray(ptr: Any, shape: Any, dtype: Any = None) -> Any:
    """Return an array in C order over the memory at a pointer."""
    return _array_at(ptr, shape, dtype, "C")


def farray(ptr: Any, shape: Any, dtype: Any = None) -> Any:
    """Return an array in Fortran's order over the memory at a pointer."""
    return _array_at(ptr, shape, dtype, "F")


def _array_at(ptr: Any, shape: Any, dtype: Any, order: Any) -> Any:
    pointer = getattr(ptr, "_as_parameter_", ptr)
    if not isinstance(pointer, ctypes._Pointer | ctypes.c_void_p):
        raise TypeError(f"expected a ctypes pointer, got {ptr!r}")
    own = np.dtype(pointer._type_) if isinstance(pointer, ctypes._Pointer) else None
    if dtype is None and own is None:
        raise TypeError("explicit dtype required for void* argument")
    wanted = np.dtype(own if dtype is None else dtype)
    if own is not None and own != wanted:
        raise TypeError(f"mismatching dtype '{wanted}' for pointer {ptr!r}")
    memory: Any = ctypes.c_char * (int(np.prod(shape)) * wanted.itemsize)
    address = ctypes.cast(pointer, ctypes.c_void_p).value or 0
    return np.ndarray(shape, wanted, memory.from_address(address), order=order)
