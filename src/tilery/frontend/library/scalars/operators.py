"""The operators on numbers and on constants: whether Python's rules apply, or NumPy's."""

from __future__ import annotations

import operator
from abc import ABCMeta
from collections.abc import Callable
from functools import partial
from types import NoneType, UnionType
from typing import Any

import numpy as np

from tilery.errors import IntegerLimitError
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import query
from tilery.frontend.core.registry import SEE_DOCS, call, implements, refuse_own_method
from tilery.frontend.core.values import (
    Scalar,
    Static,
    Tuple,
    Value,
    boolean,
    constant,
    is_constant,
    python_object,
)
from tilery.frontend.core.wording import message_of
from tilery.frontend.library.scalars import python_rules, ufuncs
from tilery.frontend.library.scalars.comparison import RELATIONS, compare_exactly
from tilery.frontend.library.scalars.float_errors import check_scalar_overflow
from tilery.ir.types import FLOAT64
from tilery.options import FloatErrors

Operator = Callable[..., Any]

UFUNCS: dict[Operator, np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.floordiv: np.floor_divide,
    operator.mod: np.remainder,
    operator.pow: np.power,
    operator.lshift: np.left_shift,
    operator.rshift: np.right_shift,
    operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor,
    operator.neg: np.negative,
    operator.pos: np.positive,
    operator.invert: np.invert,
    operator.abs: np.absolute,
    abs: np.absolute,
    operator.lt: np.less,
    operator.le: np.less_equal,
    operator.gt: np.greater,
    operator.ge: np.greater_equal,
    operator.eq: np.equal,
    operator.ne: np.not_equal,
}
# `operator.iadd` and the like, each with its plain form.
IN_PLACE: dict[Operator, Operator] = {
    in_place: plain
    for plain in (*UFUNCS, operator.matmul)
    if (in_place := getattr(operator, f"i{plain.__name__.rstrip('_')}", None))
}
_OF_COMPLEX = (np.add, np.subtract, np.multiply, np.divide, np.power, np.equal, np.not_equal)
_IN_UNIONS = (type, ABCMeta, NoneType, UnionType)
_MAX_FOLDED_BITS = 1 << 16


def _is_number(value: Value) -> bool:
    return isinstance(value, Scalar) or convert.is_big_int(value)


def _is_python(value: Value) -> bool:
    return not isinstance(value, Scalar) or value.kind.python


def fold(b: Builder, function: Operator, *operands: Value) -> Value:
    """Have Python itself work out an operation on constants."""
    objects = [python_object(operand) for operand in operands]
    if function is operator.or_ and all(type(x) in _IN_UNIONS for x in objects) and any(objects):
        return Static(function(*objects))  # It is for `isinstance`.
    if function in (operator.pow, operator.lshift) and all(type(x) is int for x in objects):
        base, count = objects
        growth = base.bit_length() - 1 if function is operator.pow else bool(base)
        if growth * count > _MAX_FOLDED_BITS:
            b.fail(IntegerLimitError, convert.TOO_LARGE)
    try:
        with np.errstate(all="ignore"):
            return query(b, function, *objects)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        b.fail(TypeError if isinstance(error, TypeError) else type(error), str(error))


def _has_zero(operands: tuple[Value, ...]) -> bool:
    return any(isinstance(x, Scalar) and x.constant == 0 for x in operands)


def _operate(function: Operator, b: Builder, *operands: Value) -> Value:
    divides = b.mode.numpy_errors and UFUNCS[function] in python_rules.MAY_DIVIDE_BY_ZERO
    if all(map(is_constant, operands)) and not (divides and _has_zero(operands)):
        if (
            b.mode.handled_errors
            and all(map(_is_number, operands))
            and not all(map(_is_python, operands))
        ):
            _on_numpys(b, UFUNCS[function], operands)  # Only its checks are kept.
        return fold(b, function, *operands)
    if function in (operator.pow, operator.lshift) and not is_constant(operands[1]):
        b.unfolded_powers += 1
    operands = tuple(map(convert.plain, operands))
    if not all(map(_is_number, operands)):
        return _on_other_types(b, function, operands)
    ufunc = UFUNCS[function]
    # np.float64 is a float, and so Python's complex takes it, for the operators that it has.
    is_taken = [x.cls for x in operands] == [complex, np.float64] and ufunc in _OF_COMPLEX
    if not (is_taken or all(map(_is_python, operands))):
        return _on_numpys(b, ufunc, operands)
    if ufunc not in RELATIONS:
        with b.handling(b.mode.handled_errors if b.mode.numpy_errors else FloatErrors.NONE):
            return python_rules.operate(b, ufunc, *operands)
    if all(x.cls is not complex for x in operands):
        return boolean(compare_exactly(b, RELATIONS[ufunc], *operands))
    if ufunc not in (np.equal, np.not_equal):
        return _on_other_types(b, function, operands)
    pairs = zip(*(_real_and_imaginary(b, x) for x in operands), strict=True)
    equal = expr_builders.all_of(compare_exactly(b, expr_builders.eq, *pair) for pair in pairs)
    return boolean(equal if ufunc is np.equal else expr_builders.not_(equal))


def _on_numpys(b: Builder, ufunc: np.ufunc, operands: tuple[Value, ...]) -> Value:
    result = ufuncs.apply(b, ufunc, *operands)
    if b.mode.handled_errors and isinstance(result, Scalar) and result.dtype.kind in "iu":
        check_scalar_overflow(b, ufunc, [convert.operand(b, x, result.dtype) for x in operands])
    return result


def _real_and_imaginary(b: Builder, x: Value) -> list[Value]:
    if isinstance(x, Scalar) and x.is_complex:
        return [Scalar.numpy(part) for part in x.parts_as(FLOAT64, 2)]
    return [x, constant(0)]


def _on_other_types(b: Builder, function: Operator, operands: tuple[Value, ...]) -> Value:
    types = " and ".join(f"'{operand.describe()}'" for operand in operands)
    for operand in operands:
        if not (_is_number(operand) or issubclass(operand.cls, str | tuple | list)):
            name = function.__name__.rstrip("_")
            own = () if UFUNCS[function] in RELATIONS else (f"__{name}__", f"__r{name}__")
            refuse_own_method(b, operand, *own, *convert.AS_NUMBER)
    if function in (operator.eq, operator.ne):
        if any(x.cls is str and not isinstance(x, Static) for x in operands) or (
            operands[0].cls is operands[1].cls
        ):
            b.refuse(f"{types} cannot be compared at run time", SEE_DOCS)
        return constant(function is operator.ne)
    if any(operand.cls in (str, bytes, tuple, list, range) for operand in operands):
        b.refuse(f"{function.__name__.rstrip('_')} of {types} cannot be compiled", SEE_DOCS)
    b.fail(TypeError, f"unsupported operand type(s) for {function.__name__.rstrip('_')}: {types}")


for _function in UFUNCS:
    implements(_function)(partial(_operate, _function))
for _in_place, _plain in IN_PLACE.items():
    implements(_in_place, unions=True)(partial(lambda plain, b, x, y: call(b, plain, x, y), _plain))


@implements(operator.contains, on=Static, first=True)
def _contains(b: Builder, container: Static, item: Value, /) -> Value:
    if not is_constant(item):
        b.refuse(f"`in` on a {container.describe()} needs a constant", SEE_DOCS)
    return fold(b, operator.contains, container, item)


@implements(divmod)
def _divmod(b: Builder, x: Value, y: Value, /) -> Value:
    if {x.cls, y.cls} <= {bool, int, float} and float in (x.cls, y.cls) and b.handlers:
        b.check_math(convert.truth(b, y), ZeroDivisionError, message_of(divmod, 1.0, 0.0))
    return Tuple((call(b, operator.floordiv, x, y), call(b, operator.mod, x, y)))


@implements(operator.is_)
def _is(b: Builder, x: Value, y: Value, /) -> Value:
    if isinstance(x, Static) and isinstance(y, Static):
        return constant(x.value is y.value or (x.cls is str and x == y))
    if x.cls is not y.cls or x is y:
        return constant(x is y)
    if x.cls in (bool, np.bool_):
        return boolean(convert.truth(b, call(b, operator.eq, x, y)))
    hint = "If you mean to ask whether they are equal, use `==`."
    b.refuse(f"`is` between two of {x.describe()} cannot be compiled", hint)


@implements(operator.is_not)
def _is_not(b: Builder, x: Value, y: Value, /) -> Value:
    return boolean(expr_builders.not_(convert.truth(b, call(b, operator.is_, x, y))))
