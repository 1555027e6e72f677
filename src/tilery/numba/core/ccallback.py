"""`cfunc`, which compiles a function that C can call."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial, update_wrapper
from importlib import import_module
from types import FunctionType
from typing import Any, cast

from tilery.abi.models.foreign import PointerSig, ctypes_class
from tilery.api.kernel import Kernel
from tilery.api.specialise import library
from tilery.errors import CompileError
from tilery.location import Location
from tilery.numba.core import types
from tilery.numba.core.decorators import njit
from tilery.numba.core.errors import NumbaTypeError, TypingError
from tilery.numba.core.options import options_of
from tilery.numba.core.sigutils import read_signature
from tilery.numba.core.typing.templates import Signature
from tilery.numba.foreign import prototype_of
from tilery.runtime.c_entries import c_entry
from tilery.runtime.entries import Entry


def call_with_words(function: object, type_: types.FunctionType, words: tuple[int, ...]) -> int:
    """Call a function with the values whose bits these ints hold, and return its result's bits."""
    raise NotImplementedError("only compiled code can call this")


def _entry(function: object, type_: types.FunctionType, *words: int) -> int:
    return call_with_words(function, type_, words)


class _Body(Kernel):
    """A kernel from the bits of a C function's arguments to those of its result."""

    def compiled_for(self, *args: object) -> Entry:
        values = self._values(args, {})
        try:
            with self._looking_at(values, is_thorough=True):
                self._compile(values, ())
        except CompileError as error:
            loc = error.loc and _without_entry(error.loc)
            raise TypingError(error.message, loc, error.hint, error.others) from None
        return self._entries[0]


def _without_entry(loc: Location) -> Location | None:
    """Return a place without the call in this file that leads to it."""
    if loc.file == __file__:
        return None
    return replace(loc, caller=loc.caller and _without_entry(loc.caller))


class CFunc(types.WrapperAddressProtocol):
    """A compiled function with C's convention. It lasts as long as the process."""

    def __init__(self, function: FunctionType, sig: object, options: dict[str, Any]) -> None:
        update_wrapper(cast(Any, self), function)
        self._pyfunc, self._sig = function, read_signature(sig)
        if self._sig.return_type is None:
            raise TypeError("C callback needs an explicit return type")
        self._prototype = prototype = prototype_of(self._sig)
        by_value = (x for x in (prototype.result, *prototype.params) if x is not None)
        if any(not isinstance(x, PointerSig) and x.kind not in "biuf" for x in by_value):
            raise NumbaTypeError(f"a cfunc takes and gives real numbers and pointers, not {sig}")
        fixed = njit(function, **options), self._sig.as_type()
        body = _Body(cast(FunctionType, _entry), options_of({}), cache=options.get("cache", True))
        entry = body.compiled_for(*fixed, *[0] * len(prototype.params))
        self.native_name = name = f"cfunc.{function.__qualname__}"
        self.address = c_entry(library(), prototype, partial(body, *fixed), entry, self, name)
        classes = map(ctypes_class, (prototype.result, *prototype.params))
        self.ctypes = ctypes.CFUNCTYPE(*classes)(self.address)

    def __call__(self, *args: object, **keywords: object) -> Any:
        return self._pyfunc(*args, **keywords)

    def __repr__(self) -> str:
        return f"<Numba C callback {self._pyfunc.__qualname__!r}>"

    def __wrapper_address__(self) -> int:
        return self.address

    def signature(self) -> Signature:
        return self._sig

    @cached_property
    def cffi(self) -> Any:
        result, *params = map(_spelt, (self._prototype.result, *self._prototype.params))
        return import_module("cffi").FFI().cast(f"{result}(*)({', '.join(params)})", self.address)


def _spelt(type_: Any) -> str:
    """Return a type's name in C."""
    if isinstance(type_, PointerSig):
        return f"{_spelt(type_.target)}*"
    if type_ is None or type_.kind not in "biuf":
        return "void"
    return {"bool": "_Bool", "float32": "float", "float64": "double"}.get(type_.name, f"{type_}_t")


def cfunc(sig: object, **options: Any) -> Callable[[Any], CFunc]:
    """Compile a function now, for one signature, so that C can call it on any thread."""
    return lambda function: CFunc(function, sig, options)
