"""Pointers and C functions. Each is one slot, an address, which is read anew at each call."""

from __future__ import annotations

import ctypes
import sys
from dataclasses import dataclass
from functools import cache, cached_property, partial, singledispatch
from typing import Any, TypeAlias

import numpy as np

import tilery.abi.models.constants  # noqa: F401  # It takes any other callable, so it goes first.
from tilery.abi.native.language import Words, c, runtime_function
from tilery.abi.native.records import Converter, Holdings, Object
from tilery.abi.native.writer import RecordWriter
from tilery.abi.signature import Sig, UnsupportedTypeError, describes, sig_of
from tilery.ir.types import ADDRESS, Type

CType: TypeAlias = "np.dtype[Any] | PointerSig"

_NUMBERS: dict[type, np.dtype[Any]] = {
    cls: np.dtype(np.dtype(cls).str)
    for name in ("bool", "float", "double", "byte", "short", "int", "long", "longlong")
    for prefix in ("c_", "c_u")
    if (cls := getattr(ctypes, prefix + name, None))
}
_CFFI_NUMBERS = {"float": "f4", "double": "f8", "_Bool": "?"}
_CDECL = 1  # Any other flag asks for the GIL, or for a copy of `errno`.
_HINT = "Compiled code can pass and receive numbers, `c_void_p`, and pointers to those."


class _AddressSig(Sig):
    @cached_property
    def _identity(self) -> str:
        """A dtype cannot be compared with the other types, since that of float64 equals None."""
        return repr(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _AddressSig) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @property
    def slots(self) -> tuple[Type, ...]:
        return (ADDRESS,)

    def converter(self, writer: RecordWriter, slot: int) -> int:
        read = writer.object(partial(_address_if, self))
        return writer.record(Converter, match=match_address, slot=slot, constant=read)


@dataclass(frozen=True, eq=False)
class PointerSig(_AddressSig):
    target: CType | None  # None stands for `void`.


@dataclass(frozen=True, eq=False)
class CFunctionSig(_AddressSig):
    result: CType | None
    params: tuple[CType, ...]
    is_ctypes: bool = True  # In Python, it converts its arguments as ctypes does.


@cache
def c_type_of(cls: Any) -> CType:
    """Return what a class of ctypes stands for. Raise UnsupportedTypeError if nothing does."""
    if cls in _NUMBERS:
        return _NUMBERS[cls]
    if cls is ctypes.c_void_p:
        return PointerSig(None)
    if isinstance(cls, type) and cls.__bases__ == (ctypes._Pointer,):
        return PointerSig(c_type_of(vars(cls)["_type_"]))
    raise UnsupportedTypeError(f"declared with {getattr(cls, '__name__', cls)}", _HINT)


def ctypes_class(type_: CType | None) -> Any:
    """Return the class of ctypes for a type. A pointer to what ctypes lacks is a `c_void_p`."""
    if not isinstance(type_, PointerSig):
        matches = (cls for cls, dtype in _NUMBERS.items() if type_ is not None and dtype == type_)
        return next(matches, None)
    target = ctypes_class(type_.target)
    return ctypes.POINTER(target) if target else ctypes.c_void_p


@singledispatch
def address_of(value: Any) -> int:
    """Return the address that a pointer or a C function holds."""
    if _is_cffis(value):
        cffi = sys.modules["_cffi_backend"]
        return int(cffi.cast(cffi.new_primitive_type("uintptr_t"), value))
    return ctypes.c_size_t.from_address(ctypes.addressof(value)).value


@cache
def _prototype(result: Any, params: tuple[Any, ...]) -> CFunctionSig:
    return CFunctionSig(result and c_type_of(result), tuple(map(c_type_of, params)))


@describes(ctypes._CFuncPtr)  # type: ignore[attr-defined]
def _describe_function(function: Any) -> Sig:
    if function.argtypes is None:
        raise UnsupportedTypeError("a C function without `argtypes`", "Set that attribute.")
    if function.errcheck or function._flags_ != _CDECL:
        description = "a C function that has an `errcheck`, uses `errno` or needs the GIL"
        raise UnsupportedTypeError(description, "Load it through a plain `ctypes.CDLL`.")
    return _prototype(function.restype, tuple(function.argtypes))


@describes(ctypes._Pointer, ctypes.c_void_p)
def _describe_pointer(pointer: Any) -> Sig | None:
    found = c_type_of(pointer.__class__)
    return found if isinstance(found, PointerSig) else None


def _is_cffis(value: object) -> bool:
    return type(value).__module__ == "_cffi_backend" and "CData" in type(value).__name__


@describes(object)
def _describe_cffi_function(value: object) -> Sig | None:
    if not _is_cffis(value):
        return None
    declared = sys.modules["_cffi_backend"].typeof(value)
    return _cffi_prototype(declared) if declared.kind == "function" else None


@cache
def _cffi_prototype(declared: Any) -> CFunctionSig:
    if declared.ellipsis:
        raise UnsupportedTypeError("a C function with a variable number of arguments", _HINT)
    result = None if declared.result.kind == "void" else _cffi_type(declared.result)
    return CFunctionSig(result, tuple(map(_cffi_type, declared.args)), is_ctypes=False)


def _cffi_type(declared: Any) -> CType:
    cffi, name = sys.modules["_cffi_backend"], declared.cname
    if declared.kind == "pointer":
        is_opaque = declared.item.kind not in ("primitive", "pointer")
        return PointerSig(None if is_opaque else _cffi_type(declared.item))
    if name in _CFFI_NUMBERS:
        return np.dtype(_CFFI_NUMBERS[name])
    if declared.kind not in ("primitive", "enum") or "double" in name or "complex" in name.lower():
        raise UnsupportedTypeError(f"declared with {name}", _HINT)
    return np.dtype(f"{'i' if int(cffi.cast(declared, -1)) < 0 else 'u'}{cffi.sizeof(declared)}")


def _address_if(sig: Sig, value: object) -> int | None:
    """Return a value's address if it has this `Sig`. A function's `argtypes` may have changed."""
    return address_of(value) if sig_of(value) == sig else None


@runtime_function
def match_address(converter: Converter, value: Object, slots: Words, kept: Holdings) -> int:
    address = c.PyObject_CallOneArg(converter.constant, value)
    matches: int = address and address != c._Py_NoneStruct
    if matches:
        slots[converter.slot] = c.PyLong_AsVoidPtr(address)
    c.Py_DecRef(address)
    c.PyErr_Clear()
    return matches
