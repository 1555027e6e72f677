"""Conversions between kinds of number, each with the checks that Python or NumPy makes."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from tilery.abi.classes import is_written_in_python
from tilery.abi.models.scalars import ScalarSig
from tilery.errors import IntegerLimitError
from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import query
from tilery.frontend.core.cast_errors import at_least_float32, is_clean_cast
from tilery.frontend.core.registry import call, refuse_own_method
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import (
    NONE,
    PY_FLOAT,
    PY_INT,
    Scalar,
    Static,
    Value,
    boolean,
    constant,
    integer,
    python_object,
)
from tilery.ir import build
from tilery.ir.expressions import Expr, Unary, UnaryOp
from tilery.ir.types import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INDEX,
    INT32,
    INT64,
    UINT32,
    UINT64,
    Type,
    of_dtype,
)

DType = np.dtype[Any]
TOO_LARGE = "a Python int has 64 bits in compiled code; for a hash that wraps, use np.uint64"
_NEEDS_MORE_BITS = "a Python int has 64 bits in compiled code, and {} needs more"
# By these, Python or NumPy takes an object of any class for numbers.
AS_NUMBER = ("__array__", "__complex__", "__float__", "__index__")


def is_big_int(value: Value) -> bool:
    """Return whether it is a constant int beyond 64 bits."""
    return isinstance(plain(value), Static) and issubclass(value.cls, int)


def plain(value: Value) -> Value:
    """Return a member of an `IntEnum` as its int, and anything else as it is."""
    is_int = isinstance(value, Static) and isinstance(value.value, int)
    return constant(int.__int__(python_object(value))) if is_int else value


def number(b: Builder, value: Value) -> Scalar:
    value = plain(value)
    if isinstance(value, Scalar):
        return value
    if is_big_int(value):
        b.fail(IntegerLimitError, TOO_LARGE)
    if value.cls is np.ndarray:
        found = call(b, np.ndarray.item, value)
        assert isinstance(found, Scalar)
        return found
    if value.cls is str:
        b.refuse(
            "a string cannot be made a number here", "Apply float(...) or int(...) to it first."
        )
    refuse_own_method(b, value, *AS_NUMBER)
    if value.is_opaque or is_written_in_python(value.cls):  # NumPy would make an array of objects.
        b.refuse(f"a {value.describe()} cannot be used as a number here", "Use its fields.")
    b.fail(TypeError, f"a number is required, not {value.describe()}")


def scalar(value: Value) -> Scalar:
    """Return the result of an operation that gives one type of number, whatever it was given."""
    assert isinstance(value, Scalar)
    return value


def truth(b: Builder, value: Value) -> Expr:
    def test(one: Value) -> Value:
        if isinstance(one, Scalar):
            parts = one.parts if one.is_complex else one.parts[:1]
            return boolean(expr_builders.any_of(expr_builders.cast(part, BOOL) for part in parts))
        if isinstance(one, Static):
            return query(b, bool, one.value)
        return call(b, operator.truth, one)

    return scalar(each(b, test, value)).expr


def index(b: Builder, value: Value, exception: type[Exception] = TypeError) -> Expr:
    """Return `operator.index`."""

    def convert(one: Value) -> Scalar:
        one = plain(one)
        if is_big_int(one) and exception is IndexError:
            b.fail(IndexError, "cannot fit 'int' into an index-sized integer")
        if is_big_int(one) or one.cls is np.ndarray:
            one = number(b, one)
        if is_written_in_python(one.cls) and hasattr(one.cls, "__index__"):
            one = one if isinstance(one, Static) else call(b, operator.index, one)
        if not isinstance(one, Scalar) or not one.is_integral or one.cls is np.bool_:
            if isinstance(one, Static):
                refuse_own_method(b, one, "__index__")
            b.fail(exception, f"'{one.describe()}' object cannot be interpreted as an integer")
        failure = IntegerLimitError if exception is TypeError else exception
        return integer(narrow(b, one, INDEX, failure))

    return b.let(scalar(each(b, convert, value)).expr)


def narrow(
    b: Builder,
    x: Scalar,
    type_: Type,
    exception: type[Exception] = OverflowError,
    message: str = "",
) -> Expr:
    """Return an integer as another integer type, which must hold it."""
    if type_ in x.exact_types:
        return expr_builders.cast(x.parts[0], type_)
    value, (least, greatest), (lowest, highest) = x.expr, type_.limits, x.type.limits
    bounds = [expr_builders.le(least, value)] if least > lowest else []
    if (x.type, type_) == (UINT64, INDEX):  # As a test of the index itself, it is affine.
        bounds.append(expr_builders.le(0, expr_builders.cast(value, INDEX)))
    elif greatest < highest:
        bounds.append(expr_builders.le(value, greatest))
    message = message or f"Python integer {{}} out of bounds for {type_}"
    b.check(expr_builders.all_of(bounds), exception, message, value)
    return expr_builders.cast(value, type_)


def truncate(b: Builder, x: Expr, type_: Type | None = None) -> Expr:
    """Return a float as an integer type, or else as a Python int, with the failures of `int()`."""
    message = f"{{}} out of bounds for {type_}" if type_ else _NEEDS_MORE_BITS
    failure = OverflowError if type_ else IntegerLimitError
    type_ = type_ or INDEX
    known = Scalar.numpy(x).constant
    if known is not None and math.isfinite(known):
        if not type_.limits[0] <= int(known) <= type_.limits[1]:
            b.fail(failure, message.format(known))
        return build.const(int(known), type_)
    x, (least, greatest) = b.let(at_least_float32(x)), type_.limits
    b.check(build.eq(x, x), ValueError, "cannot convert float NaN to integer")
    if failure is IntegerLimitError:
        b.check(is_finite(x), OverflowError, "cannot convert float infinity to integer")
    is_exact = build.const(least - 1, x.type).value == least - 1
    above = build.lt(least - 1, x) if is_exact else build.le(least, x)
    b.check(build.and_(above, build.lt(x, greatest + 1)), failure, message, x)
    return expr_builders.cast(x, type_)


def to_int(b: Builder, x: Scalar) -> Scalar:
    """Return `int(x)`."""
    _require_real(b, x)
    if x.is_integral:
        value = narrow(b, x, INDEX, IntegerLimitError, _NEEDS_MORE_BITS)
        return Scalar(PY_INT, (value,), x.exact_types - {BOOL})
    return integer(truncate(b, x.expr))


def to_float(b: Builder, value: Value) -> Scalar:
    """Return `float(x)`, as the `math` functions apply it."""
    if isinstance(value, Static) and is_big_int(value):
        return scalar(_evaluated(b, float, value.value))
    if is_written_in_python(value.cls) and not isinstance(value, Static):
        value = call(b, float, value)
    x = number(b, value)
    _require_real(b, x)
    return Scalar(PY_FLOAT, x.parts_as(FLOAT64, 1))


def _require_real(b: Builder, x: Scalar) -> None:
    if x.cls is complex:
        b.fail(TypeError, "a real number is required, not complex")


def _evaluated(b: Builder, convert: Any, python_int: int) -> Value:
    try:
        with np.errstate(all="ignore"):
            return constant(convert(python_int))
    except OverflowError as error:
        b.fail(OverflowError, str(error))


def cast(x: Scalar, dtype: DType) -> Scalar:
    """Convert as `astype` does: it never fails, and integers wrap."""
    kind, type_ = ScalarSig(dtype.newbyteorder("=")), of_dtype(dtype)
    if type_ == BOOL:
        parts = x.parts if x.is_complex else x.parts[:1]
        return Scalar(
            kind, (expr_builders.any_of(expr_builders.cast(part, BOOL) for part in parts),)
        )
    if type_.is_float:
        if x.cls is int and type_ == FLOAT32 and FLOAT64 not in x.exact_types:
            x = Scalar(PY_FLOAT, x.parts_as(FLOAT64, 1))  # NumPy rounds twice.
        return Scalar(kind, x.parts_as(type_, 1 + (dtype.kind == "c")))
    if type_ in x.exact_types:
        return Scalar(kind, x.parts_as(type_, 1))
    return Scalar(kind, (expr_builders.cast(x.expr if x.is_integral else _wide(x, type_), type_),))


def checked_cast(b: Builder, x: Scalar, dtype: DType) -> Scalar:
    """Do as `cast`. The builder checks that for `np.errstate`, but would miss a folded constant."""
    if b.mode.handled_errors and x.constant is not None:
        for part in x.exprs:
            b.check_float_error(is_clean_cast(part, of_dtype(dtype), b.mode.handled_errors))
    return cast(x, dtype)


def _wide(x: Scalar, type_: Type) -> Expr:
    """Return a float in the integer type through which C compilers convert it, so that it wraps
    alike.
    """
    real = x.expr
    if type_.bits < 32 or type_ == INT32:
        return expr_builders.cast(real, INT32)
    if type_ in (UINT32, INT64):
        return expr_builders.cast(real, INT64)
    negative = expr_builders.cast(expr_builders.cast(real, INT64), type_)
    return expr_builders.select(build.lt(real, 0), negative, expr_builders.cast(real, type_))


def operand(b: Builder, value: Value, dtype: DType) -> Scalar:
    """Convert to an operand of a ufunc's loop. That is like `cast`, but a Python int must fit."""

    def convert(one: Value) -> Value:
        if isinstance(one, Static) and is_big_int(one):
            return _evaluated(b, dtype.type, one.value)
        x = number(b, one)
        if x.cls is int and dtype.kind in "iu":
            return Scalar.numpy(narrow(b, x, of_dtype(dtype)))
        return checked_cast(b, x, dtype)

    return scalar(each(b, convert, value))


def construct(b: Builder, value: Value, dtype: DType) -> Scalar:
    """Convert as `np.int32(x)` does: a Python number must fit, and a NumPy one is cast."""
    return scalar(each(b, lambda one: _convert(b, one, dtype, strict=False), value))


def element(b: Builder, value: Value, dtype: DType) -> Scalar:
    """Convert as `a[i] = x` does. Unlike `construct`, a signed dtype checks NumPy's numbers too."""
    return scalar(each(b, lambda one: _convert(b, one, dtype, strict=dtype.kind == "i"), value))


def _convert(b: Builder, value: Value, dtype: DType, *, strict: bool) -> Scalar:
    if value == NONE and dtype.kind not in "iu":
        value = constant(dtype.type(None))
    if is_big_int(value):
        return operand(b, value, dtype)
    if value.cls in (tuple, list):
        b.fail(ValueError, "setting an array element with a sequence.")
    x = number(b, value)
    if dtype.kind in "iuf":
        _require_real(b, x)
    if dtype.kind not in "iu" or not (strict or x.kind.python):
        return checked_cast(b, x, dtype)
    type_ = of_dtype(dtype)
    return Scalar.numpy(narrow(b, x, type_) if x.is_integral else truncate(b, x.expr, type_))


def is_nan(x: Expr) -> Expr:
    return build.ne(x, x)


def is_inf(x: Expr) -> Expr:
    return build.eq(Unary(UnaryOp.ABS, x), math.inf)


def is_finite(x: Expr) -> Expr:
    return build.lt(Unary(UnaryOp.ABS, x), math.inf)
