"""Remembers why a kernel did not compile, so that the next such call fails at once.

An entry lists every global, cell, default and helper that the compiler looked up on its way to the
error. It is used only while each still has the same fingerprint: its type, or its identity where
that is compiled in. Entries refer to the user's objects weakly, and hold no traceback.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

import numpy as np

from tilery.abi.decorated import Decorated
from tilery.abi.introspection import changeable_parts, is_library, is_tuple
from tilery.abi.lookup_log import LookupLog, Undefined, logging_lookups, look_up, peek
from tilery.abi.models.constants import ConstantSig
from tilery.abi.models.scalars import fits_64_bits
from tilery.abi.models.texts import TextSig
from tilery.abi.references import Capture, Lookup, Query, Reference
from tilery.abi.signature import Sig, UnsupportedTypeError, sig_of

MAX_REFUSALS = 256  # Each kernel remembers this many.

_RECURSION_LIMIT = Reference(Query(sys.getrecursionlimit, ()), Lookup.QUERY)

# Which parts of a value were compiled in: all of it, or those that a mask for each item names.
_Mask = bool | tuple["_Mask", ...]


@dataclass(frozen=True)
class _Condition:
    """A reference, and the fingerprint that its value must still have."""

    # This raises ReferenceError once a part of it has been freed.
    reference: Callable[[], Reference]
    mask: _Mask
    fingerprint: Hashable


class RefusalCache:
    """`obstacle` tells why a reference must not be resolved, as when that runs a user's code."""

    checked = 0  # This counts the look-ups that all caches have repeated.

    def __init__(self, obstacle: Callable[[Reference], str | None]) -> None:
        self._obstacle = obstacle
        self._entries: dict[Hashable, tuple[Exception, list[_Condition]]] = {}

    def raise_if_refused(self, arguments: Sequence[Sig]) -> None:
        """Raise the error that compiling for these arguments would raise again, if it is known."""
        if not self._entries or not (entry := self._entries.get(key := _key(arguments))):
            return
        error, conditions = entry
        RefusalCache.checked += len(conditions)
        if all(map(self._holds, conditions)):
            raise _without_frames(error)
        self._entries.pop(key, None)

    @contextmanager
    def remembering(self, arguments: Sequence[Sig], *errors: type[Exception]) -> Iterator[None]:
        """Remember any of these errors that the body raises. Their `args` must be plain data."""
        with logging_lookups() as log:
            look_up(_RECURSION_LIMIT)
            try:
                yield
            except errors as error:
                with suppress(ReferenceError):
                    self._entries[_key(arguments)] = _without_frames(error), self._conditions(log)
                if len(self._entries) > MAX_REFUSALS:
                    del self._entries[next(iter(self._entries))]
                raise

    def _conditions(self, log: LookupLog) -> list[_Condition]:
        masks = {capture.reference: _mask(capture.sig) for capture in log.captures}
        found = {}
        for reference, value in log.values:
            if is_library(str(reference.source.__module__)):
                continue  # The globals of Tilery's own library are constants.
            mask = masks.get(reference, reference.kind is Lookup.QUERY and not reference.attributes)
            fingerprint = self._obstacle(reference) or _fingerprint(value, mask)
            found[reference, fingerprint] = mask
        for reference in masks:  # One that could not be looked up has only its capture.
            if obstacle := self._obstacle(reference):
                found[reference, obstacle] = False
        return [
            _Condition(_weak_reference(reference), mask, fingerprint)
            for (reference, fingerprint), mask in found.items()
        ]

    def _holds(self, condition: _Condition) -> bool:
        try:
            reference = condition.reference()
        except ReferenceError:
            return False
        found = self._obstacle(reference) or _fingerprint(peek(reference), condition.mask)
        return found == condition.fingerprint


def is_volatile(capture: Capture) -> bool:
    """Return whether two reads in a row give values that would need different code."""
    first, second, mask = peek(capture.reference), peek(capture.reference), _mask(capture.sig)
    return _fingerprint(first, mask) != _fingerprint(second, mask)


def _without_frames(error: Exception) -> Exception:
    """Return a copy with no traceback, which `copy.copy` would keep once Dask installs tblib."""
    bare = type(error).__new__(type(error), *error.args)
    vars(bare).update(vars(error))
    return bare


def _key(sigs: Sequence[Sig]) -> Hashable:
    """A short string is part of the key, since another value may well compile."""
    return tuple(
        (type(x), x.key(_identify), _key(x.parts), isinstance(x, TextSig) and x.sample)
        for x in sigs
    )


def _mask(sig: Sig) -> _Mask:
    return isinstance(sig, ConstantSig) or tuple(map(_mask, sig.parts))


def _fingerprint(value: object, mask: _Mask) -> Hashable:
    """Return all that the compiler can learn from a value without another look-up."""
    if isinstance(value, Undefined):
        return value
    if is_tuple(value):
        masks = mask if isinstance(mask, tuple) and len(mask) == len(value) else None
        items = map(_fingerprint, value, masks or [mask is True] * len(value))
        return _identify(type(value)), *items
    if mask is True or not fits_64_bits(value):
        return _identify(value)
    try:
        return _key([sig_of(value)])
    except UnsupportedTypeError as error:
        return _identify(type(value)), error.description


def _identify(value: Any) -> Hashable:
    """Return a stand-in that equals only those of the same object, and does not keep it alive."""
    if isinstance(value, MethodType):  # Each look-up of a method makes a new object.
        return _identify(value.__self__), _identify(value.__func__)
    if isinstance(value, BuiltinMethodType):
        return _identify(value.__self__), value.__name__
    if isinstance(value, Decorated):
        return _Identity(value), _identify(value.py_func)
    if isinstance(value, FunctionType):  # A reloader changes functions in place.
        optional = len(value.__defaults__ or ()), *(value.__kwdefaults__ or ())
        return _Identity(value), _Identity(value.__code__), optional
    try:
        return _Identity(value)
    except TypeError:
        if isinstance(value, str | bytes | int | np.dtype):
            return _Identity(type(value)), value
        if isinstance(value, float | complex | np.generic):
            return _Identity(type(value)), repr(value)
        return _Identity(type(value)), id(value)


class _Identity:
    """Compares by the identity of an object, and is unequal to all others once that is freed."""

    __slots__ = ("_hash", "_target")

    def __init__(self, value: object) -> None:
        self._target, self._hash = weakref.ref(value), id(value)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        target = self._target()
        return target is not None and isinstance(other, _Identity) and target is other._target()


def _weak_reference(reference: Reference) -> Callable[[], Reference]:
    source, place = reference.source, (reference.kind, reference.name, reference.attributes)
    strong = _weak(source)
    return lambda: Reference(strong(), *place)


def _weak(value: object) -> Callable[[], Any]:
    """Return a function that gives the value back. Both raise ReferenceError if that cannot be."""
    if isinstance(value, Query):
        call = _weak((value.function, value.arguments))
        return lambda: Query(*call())
    if is_tuple(value):
        cls, items = _weak(type(value)), list(map(_weak, value))
        return lambda: tuple.__new__(cls(), [item() for item in items])
    try:
        target = weakref.WeakMethod(value) if isinstance(value, MethodType) else weakref.ref(value)
    except TypeError:
        if any(True for _ in changeable_parts(value)):
            raise ReferenceError from None
        return lambda: value

    def strong() -> object:
        if (found := target()) is None:
            raise ReferenceError
        return found

    return strong
