"""Has CPython itself do what is rare or intricate, under the GIL."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tilery.abi.delegation import DELIVERED
from tilery.abi.introspection import is_fixed
from tilery.abi.models.texts import PureCall, TextSig
from tilery.abi.models.tuples import TupleSig
from tilery.abi.signature import Sig, sig_of, slots_of
from tilery.errors import IntegerLimitError, UnsupportedValueError
from tilery.frontend.core import boundary, convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch
from tilery.frontend.core.expr_builders import ZERO
from tilery.frontend.core.registry import implements, name_of
from tilery.frontend.core.texts import NO_OWNER, Text, held_text
from tilery.frontend.core.values import (
    PY_BOOL,
    PY_FLOAT,
    PY_INT,
    Static,
    Tuple,
    Value,
    constant,
    integer,
)
from tilery.frontend.core.words import from_word
from tilery.frontend.library.scalars.inner_loops import OUTSIDE
from tilery.frontend.objects.exception_objects import ExceptionObject
from tilery.frontend.objects.identity import address_of_owner
from tilery.frontend.objects.raising import throw, watched_classes
from tilery.frontend.objects.text_storage import new_words
from tilery.ir.build import TRUE
from tilery.ir.expressions import AddressOf, Buffer, Const
from tilery.ir.statements import Allocate, HostCall
from tilery.ir.types import INDEX, OWNER
from tilery.runtime.callbacks import RETURNED, attempt

ANY_STR = chr(sys.maxunicode)  # As an example, this stands for a string of any characters.
_Limit = tuple[type[Exception], str]
_ZEROS: dict[Sig, object] = {PY_BOOL: False, PY_INT: 0, PY_FLOAT: 0.0}


def in_python(example: object, function: Callable[..., Any], *args: Any) -> Any:
    """Return what a function without effects gives, which is of the same kind as the example."""


@implements(in_python, unions=True)
def _in_python(b: Builder, example: Value, function: Static, *args: Value) -> Value:
    sig = sig_of(example.value if isinstance(example, Static) else example.cls())
    return call_pure(b, sig.generalised(), function.value, args)


def call_pure(b: Builder, sig: Sig, function: Callable[..., Any], args: Sequence[Value]) -> Value:
    """Emit a call whose result is a string or a number of this `Sig`, or else is a limit."""
    name = name_of(function)
    if b.translation.has_device:
        b.refuse(f"{name}() cannot be compiled for a GPU", OUTSIDE)
    limit: _Limit = UnsupportedValueError, f"{name}() gives a result of an unusual type"
    if function is int:
        limit = IntegerLimitError, convert.TOO_LARGE
    if not (watched := tuple(x for x in watched_classes(b) if is_fixed(x.__module__))):
        return _emit(b, (sig,), PureCall(function, sig), args, limit)[0]
    instead = sig.cls() if isinstance(sig, TextSig) else _ZEROS[sig]
    sigs = PY_INT, TextSig(str), sig
    given = Static(function), constant(watched), constant(instead), *args
    outcome, text, result = _emit(b, sigs, PureCall(attempt, TupleSig(sigs)), given, limit)
    position = convert.index(b, outcome)
    for n, cls in enumerate(DELIVERED):
        if issubclass(cls, watched):
            error = ExceptionObject(cls, Tuple((text,)))
            branch(b, expr_builders.eq(position, n), partial(throw, b, error))
    message = f"{name}() raises an exception that compiled code cannot catch"
    b.check(expr_builders.eq(position, RETURNED), UnsupportedValueError, message)
    return result


def _emit(
    b: Builder, sigs: Sequence[Sig], call: PureCall, args: Sequence[Value], limit: _Limit
) -> list[Value]:
    """Emit the call, and return the values that its result has the slots of."""
    types = slots_of(sigs)
    report = Buffer("report", INDEX, 1)
    b.emit(Allocate(report, (Const(1 + len(types)),)))
    owner = new_words(b, Text(str, ZERO, ZERO), ZERO)[0].owner if OWNER in types else NO_OWNER
    places = expr_builders.cast(AddressOf(report), INDEX), address_of_owner(owner)
    sent = boundary.send_items(b, [Tuple(tuple(args)), *map(integer, places)], True, TRUE)
    b.emit(HostCall(call, *sent))
    b.check(expr_builders.ne(b.load(report, ZERO), 0), *limit)
    words = (b.load(report, Const(k)) for k in range(1, len(types) + 1))
    slots = tuple(map(from_word, words, types))
    values = boundary.received_items(b, sigs, ["result"] * len(sigs), slots)
    return [held_text(b, replace(x, owner=owner)) if isinstance(x, Text) else x for x in values]
