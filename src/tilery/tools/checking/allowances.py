"""Says how far the result of each inexact operation may be from Python's.

An operation that has no rule here is exact. To give one a rule, add it to a table at the end.
"""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from tilery.tools.checking.arguments import Array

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


def _library(op: Operation) -> Any:
    """Allow 4 ULP, except for a special value such as `exp(0)` or `exp(-inf)`."""
    allowance = _ULPS * op.ulp
    if len(op.args) != 1 or op.result.dtype.kind == "c":
        return allowance
    is_special = ((size := np.abs(op.args[0])) == 0) | (size == math.inf)
    return np.where(is_special & _is_whole(op.result, 1), 0, allowance)


def _library_shortcut(result: complex, args: Sequence[Any]) -> float | None:
    return _ULPS if isinstance(result, complex) or result.real % 1 else None


def _exact_if_whole(op: Operation) -> Any:
    """Allow 4 ULP, except where whole numbers give a whole number, as in `log2(8)`."""
    if op.result.dtype.kind == "c":
        return _ULPS * op.ulp
    is_exact = _is_whole(op.result, 2 / op.epsilon)
    for operand in op.args:
        is_exact = is_exact & _is_whole(np.asarray(operand, float), 2.0**53)
    return np.where(is_exact, 0, _library(op))


def _power(op: Operation) -> Any:
    """Allow 4 ULP, except for an exact power or root. A complex power may be repeated products."""
    base, exponent = (np.asarray(operand, op.result.dtype) for operand in op.args[:2])
    if op.result.dtype.kind == "c":
        products = np.where(_is_whole(exponent, 100), np.abs(exponent) / 2, 1)
        return _ULPS * op.ulp * np.fmax(1, products)
    is_root = _is_whole(op.result, op.epsilon**-0.25) & _is_whole(base, 2**53) & (op.result > 1)
    return np.where(is_root | (base == 0), 0, _exact_if_whole(op))


def _power_shortcut(result: complex, args: Sequence[Any]) -> float | None:
    return None if isinstance(result, complex) and args[1] != 2 else _library_shortcut(result, args)


def _power_on_a_device(op: Operation) -> Any:
    """Allow for a complex power being `exp(w * log(z))`, which magnifies the logarithm's error."""
    if op.result.dtype.kind == "f":
        return _power(op)
    base, exponent = (np.asarray(operand, complex) for operand in op.args[:2])
    return _power(op) * np.fmax(1, np.abs(exponent * np.log(base)))


def _log_of_sum(op: Operation) -> Any:
    """Allow for `logaddexp` adding a logarithm to its larger operand."""
    return _ULPS * op.ulp_of(np.fmax(np.abs(op.result), np.abs(np.maximum(*op.args))))


def _of_order_one(op: Operation) -> Any:
    return _ULPS * op.epsilon


def _if_complex(op: Operation) -> Any:
    return _ULPS * op.ulp if any(map(np.iscomplexobj, (op.result, *op.args))) else 0


def _if_complex_shortcut(result: complex, args: Sequence[Any]) -> float | None:
    return _ULPS if isinstance(result, complex) or type(args[0]) in _COMPLEX else 0


def _on_a_device(op: Operation) -> Any:
    return _ULPS * op.ulp + np.finfo(op.result.dtype).tiny


def _reassociated_product(op: Operation) -> Any:
    return np.maximum(op.ulp, _if_complex(op))


def _reassociated_sum(op: Operation) -> Any:
    """Allow for the rounding of any other sum in which the operands may end up."""
    left, right = (np.abs(np.asarray(operand, op.result.dtype)) for operand in op.args)
    return op.ulp_of(left + right)


def _reassociated_sum_shortcut(result: complex, args: Sequence[Any]) -> float | None:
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


def _sum(op: Operation) -> Any:
    """Allow any order, and add NumPy's own error, which is large along a strided axis."""
    wide = op.on(lambda x: x.astype(np.result_type(x, np.longdouble)), 1)
    allowance = _any_order(op, 1, _terms(op))
    return np.where(allowance > 0, allowance + np.abs(wide - op.result), allowance)


def _contraction(op: Operation) -> Any:
    count = len(op.args) if op.function is np.einsum else 2
    return _any_order(op, count, np.abs(op.on(lambda x: np.ones(x.shape), count)))


def _product(op: Operation) -> Any:
    ulps = _ULPS if op.result.dtype.kind == "c" else 1
    return ulps * _growth(_terms(op)) * (op.epsilon * np.abs(op.result) + op.ulp_of(0))


def _running_sum(op: Operation) -> Any:
    return _any_order(op, 1, np.abs(op.on(lambda x: np.ones(x.shape), 1)))


def _repeated(op: Operation) -> Any:
    """Allow for a library function being applied once for each element."""
    return _ULPS * op.ulp * np.size(op.args[0])


def _repeated_if_complex(op: Operation) -> Any:
    return _repeated(op) if op.result.dtype.kind == "c" else 0


def _backward(op: Operation, scale: Callable[[Array], Array] = np.abs) -> Any:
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


def _backward_if_complex(op: Operation) -> Any:
    return _backward(op) if op.result.dtype.kind == "c" else 0


def _factorisation(op: Operation) -> Any:
    """Allow for elimination, which puts errors into a matrix's zeros too."""

    def scale(array: Array) -> Array:
        size = np.abs(array)
        if array.ndim < 2:
            return np.asarray(size)
        return np.asarray(np.minimum(size.max(-1, keepdims=True), size.max(-2, keepdims=True)))

    return _backward(op, scale)


def _unless_promised(otherwise: Callable[[Operation], Any], op: Operation) -> Any:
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


def _either_zero(op: Operation) -> Any:
    """Free the sign of a zero that is chosen among zeros of both signs."""
    operands = [np.asarray(x) for x in (*op.args, *op.keywords.values())]
    floats = [x if x.dtype.kind == "f" else np.abs(x) for x in operands if x.dtype.kind in "biuf"]
    signs = {bool(sign) for x in floats for sign in np.unique(np.signbit(x[x == 0]))}
    return -0.0 if len(signs) == 2 else 0


def _either_zero_shortcut(result: complex, args: Sequence[Any]) -> float | None:
    return 0 if result else None


_COMPLEX = (complex, np.complex64, np.complex128)
_MODULES = {"": np, "math": math, "cmath": cmath, "op": operator, "linalg": np.linalg}
_LIBRARY = Rule(_library, _library_shortcut, keeps_sign=True)
_IF_COMPLEX = Rule(_if_complex, _if_complex_shortcut)
_TRIGONOMETRY = "exp sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"
_SUMS = "sum mean nansum nanmean"
_DEVIATIONS = "var std nanvar nanstd"

# In each table, `math:exp,log` stands for `math.exp` and `math.log`. A bare name is NumPy's.
_ALWAYS = {
    f"{_TRIGONOMETRY} exp2 expm1 log1p arctan2 angle sinc logspace geomspace": _LIBRARY,
    f"math:{_TRIGONOMETRY.replace(' ', ',')},exp2,expm1,log1p,atan2,erf,erfc,lgamma,dist": _LIBRARY,
    f"cmath:{_TRIGONOMETRY.replace(' ', ',')},log,log10,sqrt,phase,polar,rect": _LIBRARY,
    "log log2 log10 cbrt hypot math:log,log2,log10,cbrt,hypot,gamma": (
        Rule(_exact_if_whole, _library_shortcut, keeps_sign=True)
    ),
    "power float_power math:pow op:pow,ipow": Rule(_power, _power_shortcut, keeps_sign=True),
    "logaddexp logaddexp2": Rule(_log_of_sum),
    "hanning hamming": Rule(_of_order_one),
    "multiply divide square reciprocal sqrt sign absolute outer kron": _IF_COMPLEX,
    "op:mul,imul,truediv,itruediv,abs": _IF_COMPLEX,
    "cumprod nancumprod vander math:prod": Rule(_repeated_if_complex),
    "polyval cross gradient linspace round around": Rule(_backward_if_complex),
    _SUMS: Rule(partial(_unless_promised, _sum)),
    _DEVIATIONS: Rule(partial(_unless_promised, _backward)),
    "trace": Rule(_sum),
    "prod nanprod": Rule(_product),
    "matmul dot vdot vecdot inner tensordot einsum convolve correlate op:matmul,imatmul": (
        Rule(_contraction)
    ),
    "average trapezoid cov corrcoef linalg:norm": Rule(_backward),
    "linalg:solve,inv,det,cholesky": Rule(_factorisation),
    "minimum maximum fmin fmax min max amin amax nanmin nanmax clip ptp sort unique union1d "
    "intersect1d setdiff1d median nanmedian quantile nanquantile percentile nanpercentile": (
        Rule(_either_zero, _either_zero_shortcut)
    ),
}
_IN_ANY_ORDER = {_SUMS: Rule(_sum), _DEVIATIONS: Rule(_backward)}
_UNDER_FASTMATH = {
    "add subtract op:add,iadd,sub,isub": Rule(_reassociated_sum, _reassociated_sum_shortcut),
    "multiply divide square op:mul,imul,truediv,itruediv": (
        Rule(_reassociated_product, lambda result, args: _if_complex_shortcut(result, args) or 1)
    ),
    "cumsum nancumsum": Rule(_running_sum),
    "cumprod nancumprod math:prod": Rule(_repeated),
    "polyval cross gradient interp": Rule(_backward),
}
_ON_A_DEVICE = {
    "divide reciprocal sqrt round around math:sqrt op:truediv,itruediv": Rule(_on_a_device),
    "power float_power op:pow,ipow": Rule(_power_on_a_device, _power_shortcut, keeps_sign=True),
    "gradient interp linspace": Rule(_backward),
}


def _functions(names: str) -> Iterator[object]:
    for word in names.split():
        module, _, members = word.rpartition(":")
        yield from (getattr(_MODULES[module], member) for member in members.split(","))


@cache
def rules_for(*, fastmath: bool, on_device: bool) -> dict[object, Rule]:
    """Return the rule of each operation that is inexact under these options."""
    tables = [_ALWAYS]
    tables += [_IN_ANY_ORDER, _UNDER_FASTMATH] if fastmath else []
    tables += [_IN_ANY_ORDER, _ON_A_DEVICE] if on_device else []
    rules = {
        f: rule for table in tables for names, rule in table.items() for f in _functions(names)
    }
    rules |= {abs: rules[operator.abs], pow: rules[operator.pow]}
    rules |= {sum: Rule(_running_sum)} if fastmath else {}
    for ufunc in [f for f in rules if isinstance(f, np.ufunc) and f.nin == 2 and not f.signature]:
        if rules[ufunc].keeps_sign or rules[ufunc].allowance is _log_of_sum:
            rules |= dict.fromkeys([ufunc.reduce, ufunc.accumulate], Rule(_repeated))
            rules[ufunc.outer] = _LIBRARY
        elif rules[ufunc].allowance is _either_zero:
            rules |= dict.fromkeys([ufunc.reduce, ufunc.accumulate, ufunc.outer], rules[ufunc])
    for ufunc in np.multiply, np.divide:
        rules |= {ufunc.outer: rules[ufunc], ufunc.accumulate: rules[np.cumprod]}
    rules |= {np.add.accumulate: Rule(_running_sum)} if fastmath else {}
    return rules | {
        np.add.reduce: rules[np.sum],
        np.multiply.reduce: Rule(_product),
        np.divide.reduce: Rule(_repeated_if_complex),
    }
