"""Globals, closure cells and defaults are hidden arguments, which are read anew at each call.

So is whatever else the compiler learns from an object of the user's, through `query`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from tilery.abi.introspection import changeable_parts, failure_of
from tilery.abi.lookup_log import Undefined, log_capture, look_up
from tilery.abi.models.constants import ConstantSig
from tilery.abi.models.long_tuples import LongTupleSig
from tilery.abi.models.tuples import TupleSig
from tilery.abi.references import Capture, Lookup, Query, Reference
from tilery.abi.signature import Sig, UnsupportedTypeError, sig_of
from tilery.frontend.core import boundary
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.translation import Restart
from tilery.frontend.core.values import RandomSource, Scalar, Static, Tuple, Value, constant
from tilery.runtime import draws


def _name(reference: Reference) -> str:
    return ".".join((reference.name, *reference.attributes))


def current(b: Builder, reference: Reference) -> object:
    if isinstance(value := look_up(reference), Undefined):
        b.refuse(value.message, "Define it before the kernel's first call.")
    return value


def is_global_object(b: Builder, reference: Reference) -> bool:
    """Return whether only its attributes can be used, as with an object that holds settings."""
    value = current(b, reference)
    try:
        sig_of(value)
    except UnsupportedTypeError:
        return hasattr(value, "__dict__") or hasattr(value, "__slots__")
    return False


def capture(b: Builder, reference: Reference) -> Value:
    if reference not in b.captured:
        if draws.is_generator(current(b, reference)):
            state = replace(reference, attributes=(*reference.attributes, *draws.STATE))
            return RandomSource((capture(b, state),))
        captures = b.translation.captures
        if reference not in captures:
            captures[reference] = _sig(b, reference)
        log_capture(Capture(reference, captures[reference]))
        value, variables = boundary.receive(b, captures[reference], _name(reference))
        if isinstance(value, Static):
            value = replace(value, reference=reference)
        b.captured[reference] = value, variables
    return b.captured[reference][0]


def query(b: Builder, function: Callable[..., object], *objects: object, name: str = "") -> Value:
    """Return what a function gives for these objects, or raise what it raises.

    Each call of the kernel checks that the function still does so.
    """
    if not list(changeable_parts(objects)):
        return constant(function(*objects))
    name = name or f"{function.__name__}()"
    try:
        function(*objects)
    except Exception:
        capture(b, Reference(Query(failure_of, (function, *objects)), Lookup.QUERY, name))
        raise
    return capture(b, Reference(Query(function, objects), Lookup.QUERY, name))


def _sig(b: Builder, reference: Reference) -> Sig:
    value = current(b, reference)
    if reference.kind == Lookup.CODE or (
        type(value) is int and isinstance(constant(value), Static)
    ):
        return ConstantSig(value)
    try:
        sig = sig_of(value)
    except UnsupportedTypeError as error:
        b.refuse(f"'{_name(reference)}' is {error.description}", error.hint)
    is_answer = reference.kind == Lookup.QUERY and not reference.attributes
    return _with_ints_pinned(sig, value) if is_answer else sig


def _with_ints_pinned(sig: Sig, value: object) -> Sig:
    """Return the `Sig` with its ints as constants, so that a branch on an enum is pruned."""
    if isinstance(sig, TupleSig) and isinstance(value, tuple):
        return replace(sig, items=tuple(map(_with_ints_pinned, sig.items, value)))
    return ConstantSig(value) if type(value) in (int, bool) else sig


def known_int(b: Builder, value: Value, what: str) -> int:
    """Return an int that the compiler itself needs, such as an axis.

    Raise Restart to compile a global in for it, and CompileError if it is not known.
    """
    if isinstance(value, Scalar) and value.is_integral:
        if value.constant is not None:
            return int(value.constant)
        captures = b.translation.captures
        for reference, (found, _) in b.captured.items():
            if not _holds(found, value):
                continue
            pinned = _pinned(found, captures[reference], current(b, reference), value)
            if pinned != captures[reference]:
                captures[reference] = pinned
                raise Restart
    b.refuse(
        f"{what} must be an integer that is known at compile time",
        "Write it as a literal, a global or a closure's variable.",
    )


def _holds(value: Value, wanted: Scalar) -> bool:
    if isinstance(value, Tuple):
        return any(_holds(item, wanted) for item in value.items)
    return value == wanted


def _pinned(value: Value, sig: Sig, actual: object, wanted: Scalar) -> Sig:
    if isinstance(sig, LongTupleSig) and sig.item.python and _holds(value, wanted):
        sig = TupleSig(sig.parts)
    if isinstance(value, Tuple) and isinstance(sig, TupleSig) and isinstance(actual, tuple):
        items = zip(value.items, sig.items, actual, strict=True)
        return replace(sig, items=tuple(_pinned(*item, wanted) for item in items))
    return ConstantSig(actual) if value == wanted and type(actual) in (int, bool) else sig
