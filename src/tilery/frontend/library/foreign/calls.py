"""Calls of C functions."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

import numpy as np

from tilery.abi.models.foreign import PointerSig
from tilery.abi.references import Lookup, Query, Reference
from tilery.dialect import PYTHON
from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import capture
from tilery.frontend.core.convert import scalar
from tilery.frontend.core.registry import SEE_DOCS, implements
from tilery.frontend.core.values import NONE, Scalar, Value
from tilery.frontend.library.foreign.conversions import (
    by_dialect,
    from_c,
    from_ctypes_call,
    held_in,
    machine_types,
    parts_of,
    pointer_to,
    require_host,
    to_c,
)
from tilery.frontend.objects.pointers import CFunction, Pointer
from tilery.ir.expressions import Const, Expr
from tilery.ir.statements import NO_EFFECTS, Call
from tilery.ir.types import BOOL, FLOAT64, INT32, UINT8

_C_CALL = NO_EFFECTS._replace(opaque=True, external=True, work=Const(100.0, type=FLOAT64))


@implements(operator.call, on=CFunction, first=True)
def _call(b: Builder, function: CFunction, /, *args: Value) -> Value:
    sig = function.sig
    if b.mode.dialect == PYTHON and not sig.is_ctypes:
        b.refuse("only a C function of ctypes can be called here", SEE_DOCS)
    if len(args) != len(sig.params):
        counts = f"{len(sig.params)} arguments, but is given {len(args)}"
        b.refuse(f"this C function takes {counts}", "Give it those that it is declared with.")
    given = [by_dialect(b, to_c, *pair) for pair in zip(args, sig.params, strict=True)]
    result = call_c(b, function, given)
    return by_dialect(b, from_ctypes_call if sig.is_ctypes else from_c, result) if result else NONE


def call_c(b: Builder, function: CFunction, args: Sequence[Value]) -> Scalar | Pointer | None:
    """Call a function with values of its parameters' types. It may read and write any array."""
    require_host(b, "a call of a C function")
    sig = function.sig
    by_value = (x for x in (sig.result, *sig.params) if x is not None)
    if any(not isinstance(x, PointerSig) and x.kind not in "biuf" for x in by_value):
        b.refuse("a C function can take and give only real numbers and pointers", SEE_DOCS)
    values = (_promoted(part) for x in args for part in parts_of(x))
    pointers = (x for x in args if isinstance(x, Pointer))
    sections = tuple(section for x in pointers for section in x.sections(written=True))
    types = machine_types(sig.result)
    results = tuple(b.fresh("result", UINT8 if x == BOOL else x) for x in types)
    b.emit(Call(results, "c", (function.address, *values), sections, _C_CALL, foreign=True))
    parts = list(map(expr_builders.cast, results, types))
    return None if sig.result is None else held_in(sig.result, parts)


def _promoted(value: Expr) -> Expr:
    """Widen a small integer, as a C function may expect of its caller."""
    is_small = value.type.bits < INT32.bits and not value.type.is_float
    return expr_builders.cast(value, INT32) if is_small else value


def looked_up(b: Builder, find: Callable[..., np.uintp], *names: str) -> Expr:
    """Return the address that `find(*names)` gives. Each call asks again, so no cache holds it."""
    try:
        find(*names)
    except (ImportError, LookupError, ValueError) as error:
        b.refuse(str(error), "Install or load its library first.")
    address = capture(b, Reference(Query(find, names), Lookup.QUERY, names[-1]))
    return pointer_to(scalar(address).expr).address
