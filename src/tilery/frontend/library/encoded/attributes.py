"""What can be asked of times and records, whatever they hold."""

from __future__ import annotations

import operator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tilery.abi.layouts import is_encoded
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.iteration import Indexed
from tilery.frontend.core.registry import attribute, call, implements, method_alias
from tilery.frontend.core.values import Static, Value, constant
from tilery.frontend.library.arrays.conversion import as_array, row
from tilery.frontend.library.arrays.intrinsics import count_along, normal_axis
from tilery.frontend.library.encoded.dispatch import HINT, for_both, refuse
from tilery.frontend.objects.attributes import get_attribute
from tilery.frontend.objects.encoded import Encoded
from tilery.frontend.objects.string_fields import StringArray
from tilery.frontend.objects.structured import RecArray, StructuredArray, Void, as_item
from tilery.frontend.objects.times import Time, TimeArray
from tilery.ir.expressions import Expr

_FUNCTIONS = """
    astype ravel swapaxes squeeze take repeat argsort argpartition searchsorted
    min max argmin argmax sum cumsum mean clip"""
_METHODS = "copy view fill sort reshape transpose flatten"


def _of_layout(name: str, b: Builder, value: Encoded) -> Value:
    return get_attribute(b, as_array(b, value.raw), name)


for _cls in (Time, TimeArray, StructuredArray, RecArray, Void, StringArray):
    for _name in ("shape", "strides", "size", "nbytes", "ndim", "itemsize"):
        attribute(_cls, _name)(partial(_of_layout, _name))
    attribute(_cls, "dtype")(lambda b, value: Static(value.dtype))
    attribute(_cls, "T")(lambda b, value: call(b, np.transpose, value))
    for _name in _FUNCTIONS.split():
        method_alias(_cls, _name, getattr(np, _name))
    for _name in _METHODS.split():
        method_alias(_cls, _name, getattr(np.ndarray, _name))


@for_both(np.shape, np.ndim, np.size, normal_axis, count_along)
def _measure(b: Builder, function: Any, a: Value, /, *axis: Value) -> Value:
    return call(b, function, a.raw, *axis) if isinstance(a, Encoded) else refuse(b, function, a)


for _cls in (TimeArray, StructuredArray, StringArray):
    implements(len, on=_cls)(lambda b, array: call(b, len, array.raw))

    @implements(iter, on=_cls)
    def _iter(b: Builder, array: TimeArray | StructuredArray | StringArray, /) -> Value:
        if not array.raw.rank:
            b.fail(TypeError, "iteration over a 0-d array")

        def item(k: Expr) -> Value:
            return as_item(b, replace(array, raw=row(array.raw, k)))

        return Indexed(array.raw.shape[0], item)

    @implements(operator.contains, on=_cls, first=True)
    def _contains(b: Builder, array: Encoded, wanted: Value, /) -> Value:
        return call(b, bool, call(b, np.any, call(b, operator.eq, array, wanted)))

    implements(operator.truth, on=_cls)(lambda b, array: refuse(b, bool, array))

implements(operator.truth, on=Void)(lambda b, record: refuse(b, bool, record))


@implements(np.ndarray.item, on=Encoded)
def _as_number(b: Builder, array: Encoded, /) -> Value:
    b.refuse(f"a {array.describe()} cannot be used as numbers here", HINT)


@implements(operator.is_, on=Encoded)
def _is(b: Builder, x: Value, y: Value, /) -> Value:
    if type(x) is not type(y) or x is y:
        return constant(x is y)
    if not (isinstance(x, Encoded) and isinstance(y, Encoded)) or x.is_element:
        refuse(b, operator.is_, x, y)
    return call(b, operator.is_, x.raw, y.raw) if x.dtype == y.dtype else constant(False)


def _are_encoded_dtypes(b: Builder, args: tuple[Value, ...]) -> bool:
    dtypes = (x.value if isinstance(x, Static) else None for x in args)
    return all(isinstance(x, np.dtype) and is_encoded(x) for x in dtypes)


# Compiled code has copies of these.
implements(operator.is_, on=StructuredArray, when=_are_encoded_dtypes)(
    lambda b, *dtypes: refuse(b, operator.is_, *dtypes)
)
