"""What a variable holds once it is assigned, and what it gives if it may not have been."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.type_sets import TypeSet
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import UNBOUND, Scalar, Tuple, Union, Value, alternatives, cases
from tilery.ir.types import INDEX
from tilery.numba.rules.conversions import as_number, assignable, unified_kind
from tilery.options import NumberTypes


def with_one_number(b: Builder, value: Value) -> Value:
    """Return a union with its numbers converted to one type. The library may give several."""
    if sum(isinstance(case, Scalar) for case in alternatives(value)) < 2:
        return value
    types = TypeSet.of(value).unified(unified_kind)
    return b.share(types.unpack_all(b, types.pack_all(value), "t"))


def assigned(b: Builder, value: Value, declared: NumberTypes) -> Value:
    """Return a value as a variable holds it, which may have been declared to have a type."""
    if isinstance(declared, np.dtype) or declared:
        return each(b, partial(_converted, b, declared), value)
    if value.cls is int and convert.is_big_int(value):
        return as_number(value) or value
    return with_one_number(b, value)


def _converted(b: Builder, declared: NumberTypes, value: Value) -> Value:
    if isinstance(declared, tuple):
        if not isinstance(value, Tuple) or len(value.items) != len(declared):
            return value
        return replace(value, items=tuple(map(partial(assigned, b), value.items, declared)))
    if (x := as_number(value)) is None:
        return value
    narrow = assignable(b, x, declared)
    if x.parts[0].type == INDEX and INDEX in narrow.exact_types and narrow.is_integral:
        # It may well be a subscript, which a guard can then show to be unchanged.
        narrow = Scalar(narrow.kind, narrow.parts_as(INDEX, 1), narrow.exact_types)
    return b.share(narrow)


def read(b: Builder, value: Value) -> Value:
    """Return a variable's value. A number that has not been assigned is zero."""
    bound = [(when, x) for when, x in cases(value) if x != UNBOUND]
    match bound:
        case [(when, Scalar() as x)] if isinstance(value, Union):
            parts = (expr_builders.select(when, part, 0) for part in x.exprs)
            return b.share(Scalar(x.kind, tuple(parts)))
    return value
