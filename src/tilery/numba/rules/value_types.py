"""Gives the Numba type of a value of the frontend. Another class of values registers its own."""

from __future__ import annotations

from functools import singledispatch

from tilery.frontend.core.texts import Text
from tilery.frontend.core.values import (
    NONE,
    RandomSource,
    Range,
    Scalar,
    Slice,
    Static,
    Tuple,
    Union,
    Value,
    alternatives,
)
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.encoded import Encoded
from tilery.numba.core import types
from tilery.numba.core.typeconv import unify
from tilery.numba.core.typing.typeof import typeof
from tilery.numba.np.numpy_support import from_dtype
from tilery.numba.rules.arrays.operands import layout_of


@singledispatch
def type_of(value: Value) -> types.Type:
    """Return a value's type, which is no literal. It is `pyobject` if Numba has none for it."""
    return types.pyobject


def literal_type_of(value: Value) -> types.Type:
    """Do as `type_of`, but give a constant int, bool or string its literal type."""
    match value:
        case Tuple(items, cls):
            return types.BaseTuple.from_types(map(literal_type_of, items), cls)
        case Scalar(constant=known) | Static(known) if literal := types.maybe_literal(known):
            return literal
    return type_of(value)


@type_of.register
def _of_number(value: Scalar) -> types.Type:
    return from_dtype(value.dtype)


@type_of.register
def _of_constant(value: Static) -> types.Type:
    try:
        return typeof(value.value)
    except ValueError:
        return types.Function(value.value) if callable(value.value) else types.pyobject


@type_of.register
def _of_text(value: Text) -> types.Type:
    return typeof(value.cls())


@type_of.register
def _of_tuple(value: Tuple) -> types.Type:
    return types.BaseTuple.from_types(map(type_of, value.items), value.cls)


@type_of.register
def _of_range(value: Range) -> types.Type:
    return types.range_state64_type


@type_of.register
def _of_slice(value: Slice) -> types.Type:
    return types.slice2_type if value.items[2] == NONE else types.slice3_type


@type_of.register
def _of_generator(value: RandomSource) -> types.Type:
    return types.npy_rng


@type_of.register
def _of_union(value: Union) -> types.Type:
    found = unify(*map(type_of, alternatives(value)))
    return types.pyobject if found is None else found


@type_of.register
def _of_array(value: Array) -> types.Type:
    item = from_dtype(value.kind.dtype)
    return types.Array(item, value.rank, layout_of(value), readonly=not value.writeable)


@type_of.register
def _of_encoded(value: Encoded) -> types.Type:
    item = from_dtype(value.dtype)
    if value.is_element or not isinstance(value.raw, Array):
        return item
    return types.Array(item, value.raw.rank, layout_of(value.raw), readonly=not value.raw.writeable)
