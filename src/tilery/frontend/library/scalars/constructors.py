"""`int()`, `float()`, `np.float32()` and the like, and the attributes of numbers."""

from __future__ import annotations

import operator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tilery.abi.models.scalars import NUMPY_SCALARS
from tilery.frontend.core import convert
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import attribute, call, implements, method, method_alias
from tilery.frontend.core.values import (
    PY_COMPLEX,
    Scalar,
    Static,
    Tuple,
    Value,
    boolean,
    constant,
    integer,
    is_constant,
)
from tilery.frontend.library.numpy_traits import ONE_ELEMENT_IS_A_NUMBER
from tilery.frontend.library.scalars.dtypes import dtype_of
from tilery.frontend.library.scalars.operators import fold
from tilery.frontend.library.scalars.python_rules import as_python
from tilery.ir import build
from tilery.ir.expressions import Bitcast, Unary, UnaryOp
from tilery.ir.types import FLOAT64, INDEX, of_dtype

_ZERO = constant(0)


@implements(int)
def _int(b: Builder, x: Value = _ZERO, /) -> Value:
    return fold(b, int, x) if isinstance(x, Static) else convert.to_int(b, convert.number(b, x))


@implements(float)
def _float(b: Builder, x: Value = _ZERO, /) -> Value:
    return fold(b, float, x) if isinstance(x, Static) else convert.to_float(b, x)


@implements(bool, unions=True)
def _bool(b: Builder, x: Value = _ZERO, /) -> Value:
    return boolean(convert.truth(b, x))


@implements(complex)
def _complex(b: Builder, real: Value = _ZERO, imag: Value | None = None) -> Value:
    given = [real, imag] if imag else [real]
    if all(map(is_constant, given)):
        return fold(b, complex, *given)
    first, *rest = (convert.number(b, x) for x in given)
    parts = first.parts_as(FLOAT64, 2)
    for second in rest:
        added, subtracted = second.parts_as(FLOAT64, 2)
        parts = (
            build.sub(parts[0], subtracted) if second.is_complex else parts[0],
            build.add(added, parts[1]) if first.is_complex else added,
        )
    return Scalar(PY_COMPLEX, parts)


def _of_sequence(cls: Any, x: Any) -> Any:
    """Return a number for an array without axes, and otherwise an array, which may be `x`."""
    array = np.asarray(x, dtype=cls)
    if array.ndim == 0:
        return array[()]
    # np.float64 tries float() first.
    if ONE_ELEMENT_IS_A_NUMBER and cls is np.float64 and isinstance(x, np.ndarray):  # noqa: SIM102
        if x.dtype.kind != "c" and x.size == 1:
            return np.float64(array.item())
    return array


def _numpy_scalar(cls: Any, b: Builder, x: Value = _ZERO, /) -> Value:
    if isinstance(x, Static):
        return fold(b, cls, x)
    if not isinstance(x, Scalar):
        return call(b, _of_sequence, Static(cls), x)
    return convert.construct(b, x, NUMPY_SCALARS[cls])


for _class in NUMPY_SCALARS:
    implements(_class)(partial(_numpy_scalar, _class))

implements(operator.index, unions=True)(lambda b, x: integer(convert.index(b, x)))


def _part(which: int, b: Builder, x: Scalar) -> Value:
    if x.is_complex:
        part = Scalar.numpy(x.exprs[which])
        return as_python(part) if x.kind.python else part
    x = convert.to_int(b, x) if x.cls is bool else x
    return constant(x.cls(0)) if which else x


for _which, _name in enumerate(("real", "imag")):
    attribute(Scalar, _name)(partial(_part, _which))
    implements(getattr(np, _name), on=Scalar)(partial(_part, _which))
attribute(Scalar, "numerator")(partial(_part, 0))
attribute(Scalar, "denominator")(lambda b, x: constant(1))
attribute(Scalar, "dtype")(lambda b, x: Static(x.dtype))
attribute(Scalar, "itemsize")(lambda b, x: constant(x.dtype.itemsize))
attribute(Scalar, "shape")(lambda b, x: Tuple(()))
attribute(Scalar, "ndim")(lambda b, x: _ZERO)
attribute(Scalar, "size")(lambda b, x: constant(1))


@method(Scalar, "conjugate", "conj")
def _conjugate(b: Builder, x: Scalar, /) -> Value:
    if not x.is_complex:
        return _part(0, b, x)
    return replace(x, parts=(x.exprs[0], build.neg(x.exprs[1])), known=None)


@method(Scalar, "item")
def _item(b: Builder, x: Scalar, /) -> Value:
    return call(b, type(x.cls().item()), x)


@method(Scalar, "astype")
def _astype(b: Builder, x: Scalar, /, dtype: Value) -> Value:
    return convert.cast(x, dtype_of(b, dtype))


@method(Scalar, "view")
def _view(b: Builder, x: Scalar, /, dtype: Value) -> Value:
    wanted = dtype_of(b, dtype)
    if wanted.itemsize != x.dtype.itemsize or {wanted.kind, x.dtype.kind} & {"b", "c"}:
        b.refuse(f"{x.dtype} cannot be viewed as {wanted}", "Use an integer or float of its size.")
    return Scalar.numpy(Bitcast(x.expr, type=of_dtype(wanted)))


@method(Scalar, "bit_count")
def _bit_count(b: Builder, x: Scalar, /) -> Value:
    return convert.to_int(b, convert.scalar(call(b, np.bitwise_count, _part(0, b, x))))


@method(Scalar, "bit_length")
def _bit_length(b: Builder, x: Scalar, /) -> Value:
    magnitude = build.abs_(*x.parts_as(INDEX, 1))
    return integer(build.sub(64, Unary(UnaryOp.LEADING_ZEROS, magnitude)))


def _is_integer(x: Any) -> bool:
    return bool(np.isfinite(x) and np.floor(np.float64(x)) == np.float64(x))


method_alias(Scalar, "is_integer", _is_integer)
