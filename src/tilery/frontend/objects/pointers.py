"""Pointers and C functions as values. `library.foreign` has their operations."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from tilery.abi.models.foreign import CFunctionSig, PointerSig, ctypes_class
from tilery.frontend.core.boundary import receiver
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.emitter import Emitter
from tilery.frontend.core.values import Key, Value, ValueType
from tilery.frontend.objects.array import Array, bind
from tilery.frontend.objects.identity import NO_TOKEN
from tilery.ir.expressions import AddressOf, Const, Expr
from tilery.ir.statements import Section
from tilery.ir.types import ADDRESS, OWNER, Type

_ARRAY_CTYPES = type(np.empty(0).ctypes)


@dataclass(frozen=True)
class Pointer(Value):
    precedence = 4
    is_opaque = True

    sig: PointerSig
    address: Expr
    array: Array | None = None  # It keeps this array's memory alive.
    is_inside: bool = False  # It is known to point into that array's buffer.
    is_array_ctypes: bool = False  # It is `array.ctypes`, which only converts to a pointer.

    @property
    def cls(self) -> type:
        cls: type = _ARRAY_CTYPES if self.is_array_ctypes else ctypes_class(self.sig)
        return cls

    def describe(self) -> str:
        return "array's `.ctypes`" if self.is_array_ctypes else _spelt(self.sig)

    @property
    def owner(self) -> Expr:
        return self.array.owner if self.array else NO_TOKEN

    def sections(self, *, written: bool) -> tuple[Section, ...]:
        """Return the sections of a call that takes it. It may lead anywhere in its buffer."""
        if not self.array:
            return ()
        buffer = self.array.buffer
        whole = (Const(0),) * buffer.rank, frozenset(range(buffer.rank))
        return (Section(AddressOf(buffer), *whole, 0, written),)

    def map_exprs(self, function: Callable[[Expr], Expr]) -> Pointer:
        return replace(self, address=function(self.address))

    def value_type(self) -> ValueType:
        return _PointerType(self.sig, self.is_array_ctypes)


def _spelt(sig: PointerSig) -> str:
    if isinstance(sig.target, PointerSig):
        return f"pointer to a {_spelt(sig.target)}"
    return f"pointer to {'void' if sig.target is None else sig.target}"


@dataclass(frozen=True)
class _PointerType(ValueType):
    sig: PointerSig
    is_array_ctypes: bool

    @property
    def key(self) -> Hashable:
        return self

    @property
    def declares_buffers(self) -> bool:
        return True

    def slots(self) -> dict[Key, Type]:
        return {("owner",): OWNER, ("address",): ADDRESS}

    def pack(self, value: Pointer) -> dict[Key, Expr]:
        return {("owner",): value.owner, ("address",): value.address}

    def unpack(self, b: Emitter, slots: Mapping[Key, Expr], name: str, held: Expr) -> Value:
        owner, address = slots["owner",], slots["address",]
        holder = bind(b, name, np.dtype(np.uint8), owner, address, [Const(0)], [Const(1)], (0,))
        return Pointer(self.sig, address, holder, is_array_ctypes=self.is_array_ctypes)


@dataclass(frozen=True)
class CFunction(Value):
    precedence = 4
    is_opaque = True

    sig: CFunctionSig
    address: Expr

    @property
    def cls(self) -> type:
        return ctypes.CFUNCTYPE(None)

    def describe(self) -> str:
        return "C function"

    def map_exprs(self, function: Callable[[Expr], Expr]) -> CFunction:
        return replace(self, address=function(self.address))

    def value_type(self) -> ValueType:
        return _CFunctionType(self.sig)


@dataclass(frozen=True)
class _CFunctionType(ValueType):
    sig: CFunctionSig

    @property
    def key(self) -> Hashable:
        return self

    def slots(self) -> dict[Key, Type]:
        return {("address",): ADDRESS}

    def pack(self, value: CFunction) -> dict[Key, Expr]:
        return {("address",): value.address}

    def unpack(self, b: Emitter, slots: Mapping[Key, Expr], name: str, held: Expr) -> Value:
        return CFunction(self.sig, slots["address",])


@receiver(PointerSig)
def _receive_pointer(b: Builder, sig: PointerSig, name: str, slots: tuple[Expr, ...]) -> Value:
    return Pointer(sig, slots[0])


@receiver(CFunctionSig)
def _receive_function(b: Builder, sig: CFunctionSig, name: str, slots: tuple[Expr, ...]) -> Value:
    return CFunction(sig, slots[0])
