"""Says how far the result of each kind of inexact operation may be from Python's."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilery.tools.checking.arguments import Array

COMPLEX = (complex, np.complex64, np.complex128)
_ULPS = 4.0  # A library function may be this far out.


@dataclass(frozen=True)
class Operation:
    """Holds one call of an operation, whose result is made of floats or complex numbers."""

    function: Callable[..., Any]
    args: Sequence[Any]  # These have the values from before the call, and no `out`.
    keywords: Mapping[str, Any]
    result: Array
    random: np.random.Generator

    @property
    def epsilon(self) -> float:
        return float(np.finfo(self.result.dtype).eps)

    @property
    def ulp(self) -> Array:
        return self.ulp_of(np.abs(self.result))

    def ulp_of(self, size: Any) -> Array:
        return np.asarray(np.spacing(np.asarray(size, self.result.real.dtype)))

    def argument(self, place: int, name: str) -> Any:
        return self.args[place] if place < len(self.args) else self.keywords.get(name)

    def on(self, change: Callable[[Array], Array], count: int) -> Any:
        """Return the result with `change` applied to the operands among the first arguments."""
        first = (x if isinstance(x, str) else change(np.asarray(x)) for x in self.args[:count])
        return self.function(*first, *self.args[count:], **self.keywords)


@dataclass(frozen=True)
class Rule:
    # This gives each element's allowance. Where that is -0.0, only the sign of a zero is free.
    allowance: Callable[[Operation], Any]
    # This gives a single number's allowance in ULP, quickly, or None if `allowance` must tell.
    shortcut: Callable[[complex, Sequence[Any]], float | None] = lambda result, args: None
    keeps_sign: bool = False  # No error takes the result across zero.


def _is_whole(values: Any, limit: float) -> Array:
    values = np.asarray(values)
    return np.asarray((values == np.floor(values.real)) & (np.abs(values) <= limit))


def library(op: Operation) -> Any:
    """Allow 4 ULP, except for a special value such as `exp(0)` or `exp(-inf)`."""
    allowance = _ULPS * op.ulp
    if len(op.args) != 1 or op.result.dtype.kind == "c":
        return allowance
    is_special = ((size := np.abs(op.args[0])) == 0) | (size == math.inf)
    return np.where(is_special & _is_whole(op.result, 1), 0, allowance)


def library_shortcut(result: complex, args: Sequence[Any]) -> float | None:
    return _ULPS if isinstance(result, complex) or result.real % 1 else None


def _is_unrounded(op: Operation) -> Any:
    """Return where float64 gives the same result, since a float32 is often whole by accident."""
    if op.result.dtype not in (np.float16, np.float32):
        return True
    return op.on(lambda x: x.astype(np.float64), len(op.args)) == op.result


def exact_if_whole(op: Operation) -> Any:
    """Allow 4 ULP, except where whole numbers give a whole number, as in `log2(8)`."""
    if op.result.dtype.kind == "c":
        return _ULPS * op.ulp
    is_exact = _is_whole(op.result, 2 / op.epsilon)
    for operand in op.args:
        is_exact = is_exact & _is_whole(np.asarray(operand, float), 2.0**53)
    return np.where(is_exact & _is_unrounded(op), 0, library(op))


def power(op: Operation) -> Any:
    """Allow 4 ULP, except for an exact power or root. A complex power may be repeated products."""
    base, exponent = (np.asarray(operand, op.result.dtype) for operand in op.args[:2])
    if op.result.dtype.kind == "c":
        products = np.where(_is_whole(exponent, 100), np.abs(exponent) / 2, 1)
        return _ULPS * op.ulp * np.fmax(1, products)
    is_root = _is_whole(op.result, op.epsilon**-0.25) & _is_whole(base, 2**53) & (op.result > 1)
    return np.where(is_root & _is_unrounded(op) | (base == 0), 0, exact_if_whole(op))


def power_shortcut(result: complex, args: Sequence[Any]) -> float | None:
    return None if isinstance(result, complex) and args[1] != 2 else library_shortcut(result, args)


def power_on_a_device(op: Operation) -> Any:
    """Allow for a complex power being `exp(w * log(z))`, which magnifies the logarithm's error."""
    if op.result.dtype.kind == "f":
        return power(op)
    base, exponent = (np.asarray(operand, complex) for operand in op.args[:2])
    return power(op) * np.fmax(1, np.abs(exponent * np.log(base)))


def log_of_sum(op: Operation) -> Any:
    """Allow for `logaddexp` adding a logarithm to its larger operand."""
    return _ULPS * op.ulp_of(np.fmax(np.abs(op.result), np.abs(np.maximum(*op.args))))


def of_order_one(op: Operation) -> Any:
    return _ULPS * op.epsilon


def if_complex(op: Operation) -> Any:
    return _ULPS * op.ulp if any(map(np.iscomplexobj, (op.result, *op.args))) else 0


def if_complex_shortcut(result: complex, args: Sequence[Any]) -> float | None:
    return _ULPS if isinstance(result, complex) or type(args[0]) in COMPLEX else 0


def on_a_device(op: Operation) -> Any:
    return _ULPS * op.ulp + np.finfo(op.result.dtype).tiny


def reassociated_product(op: Operation) -> Any:
    return np.maximum(op.ulp, if_complex(op))


def reassociated_product_shortcut(result: complex, args: Sequence[Any]) -> float | None:
    return if_complex_shortcut(result, args) or 1


def reassociated_sum(op: Operation) -> Any:
    """Allow for the rounding of any other sum in which the operands may end up."""
    left, right = (np.abs(np.asarray(operand, op.result.dtype)) for operand in op.args)
    return op.ulp_of(left + right)


def reassociated_sum_shortcut(result: complex, args: Sequence[Any]) -> float | None:
    return 1 + 2 * abs(complex(args[1])) / abs(result) if result else None


def _growth(terms: Any) -> Any:
    """Return the error of adding so many terms in any order, in epsilons of their magnitudes.

    It is the worst case for a few terms. For many, roundings cancel as in a random walk.
    """
    return np.minimum(terms / 2 + 1, 4 * np.sqrt(terms))


def _terms(op: Operation) -> float:
    """Return the number of elements that a reduction takes for each of its results."""
    return max(np.size(op.args[0]) / op.result.size, 1)


def _any_order(op: Operation, operands: int, terms: Any) -> Any:
    """Return the error of a sum or a product of arrays. Small whole numbers have none."""
    magnitude = np.abs(op.on(lambda x: np.abs(x.astype(np.result_type(x, 1.0))), operands))
    arrays = [x for x in op.args[:operands] if not isinstance(x, str)]
    are_whole = all(_is_whole(x, math.inf).all() for x in arrays)
    is_exact = are_whole & (magnitude < 1 / op.epsilon) & _is_whole(op.result, math.inf)
    allowance = (_growth(terms) + _ULPS * (op.result.dtype.kind == "c")) * op.epsilon * magnitude
    return np.where(is_exact | (magnitude == 0), -0.0, allowance)


def unordered_sum(op: Operation) -> Any:
    """Allow any order, and add NumPy's own error, which is large along a strided axis."""
    wide = op.on(lambda x: x.astype(np.result_type(x, np.longdouble)), 1)
    allowance = _any_order(op, 1, _terms(op))
    return np.where(allowance > 0, allowance + np.abs(wide - op.result), allowance)


def contraction(op: Operation) -> Any:
    count = len(op.args) if op.function is np.einsum else 2
    return _any_order(op, count, np.abs(op.on(lambda x: np.ones(x.shape), count)))


def histogram(op: Operation) -> Any:
    """Allow any order for weights. Given edges, NumPy takes differences of a running sum."""
    if (weights := op.argument(4, "weights")) is None:
        return 0
    keywords = {**op.keywords, "weights": np.abs(weights)}
    magnitude = op.function(*op.args[:4], **keywords)[0]
    has_edges = np.ndim(op.argument(1, "bins")) > 0
    total = np.abs(weights).sum() if has_edges else 0
    return _growth(np.size(weights)) * op.epsilon * np.maximum(magnitude, total)


def unordered_product(op: Operation) -> Any:
    ulps = _ULPS if op.result.dtype.kind == "c" else 1
    return ulps * _growth(_terms(op)) * (op.epsilon * np.abs(op.result) + op.ulp_of(0))


def running_sum(op: Operation) -> Any:
    return _any_order(op, 1, np.abs(op.on(lambda x: np.ones(x.shape), 1)))


def repeated(op: Operation) -> Any:
    """Allow for a library function being applied once for each element."""
    return _ULPS * op.ulp * np.size(op.args[0])


def repeated_if_complex(op: Operation) -> Any:
    return repeated(op) if op.result.dtype.kind == "c" else 0


def backward(op: Operation, scale: Callable[[Array], Array] = np.abs) -> Any:
    """Return the effect of rounding errors in the operands, as in backward error analysis."""
    growth = _growth(max(np.size(op.args[0]) / op.result.size, *np.shape(op.args[0])[-1:], 1))

    def moved(value: Any) -> Any:
        if not isinstance(value, np.ndarray | list) or np.asarray(value).dtype.kind == "b":
            return value
        array = np.asarray(value, np.result_type(np.asarray(value), 1.0))
        errors = op.random.choice([-growth, growth], array.shape) * op.epsilon * scale(array)
        return array + errors.astype(array.dtype)

    keywords = {name: moved(value) for name, value in op.keywords.items()}
    other = op.function(*map(moved, op.args), **keywords)
    return np.nan_to_num(np.abs(other - op.result)) + (growth + 1) * op.ulp


def backward_if_complex(op: Operation) -> Any:
    return backward(op) if op.result.dtype.kind == "c" else 0


def factorisation(op: Operation) -> Any:
    """Allow for elimination, which puts errors into a matrix's zeros too."""

    def scale(array: Array) -> Array:
        size = np.abs(array)
        if array.ndim < 2:
            return np.asarray(size)
        return np.asarray(np.minimum(size.max(-1, keepdims=True), size.max(-2, keepdims=True)))

    return backward(op, scale)


def unless_promised(otherwise: Callable[[Operation], Any], op: Operation) -> Any:
    """Allow nothing where `sum`, `mean`, `var` and `std` must give NumPy's bits."""
    array, axis = np.asarray(op.args[0]), op.argument(1, "axis")
    is_promised = (
        array.dtype == op.result.dtype
        and array.dtype.kind == "f"
        and array.flags.aligned
        and (array.flags.forc or array.flags.owndata)
        and not isinstance(axis, tuple)
        and "where" not in op.keywords
    )
    return 0 if is_promised else otherwise(op)


def either_zero(op: Operation) -> Any:
    """Free the sign of a zero that is chosen among zeros of both signs."""
    operands = [np.asarray(x) for x in (*op.args, *op.keywords.values())]
    floats = [x if x.dtype.kind == "f" else np.abs(x) for x in operands if x.dtype.kind in "biuf"]
    signs = {bool(sign) for x in floats for sign in np.unique(np.signbit(x[x == 0]))}
    return -0.0 if len(signs) == 2 else 0


def either_zero_shortcut(result: complex, args: Sequence[Any]) -> float | None:
    return 0 if result else None
