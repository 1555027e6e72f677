"""The element rules of the ufuncs, for complex numbers."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.values import Scalar
from tilery.frontend.library.numpy_traits import RECIPROCAL_OF_COMPLEX_ZERO
from tilery.frontend.library.scalars.ufuncs import kernel_rule, scalar_rule
from tilery.ir import build
from tilery.ir.expressions import Op


def _by_parts(op: Op, b: Builder, x: Scalar, y: Scalar) -> Scalar:
    return Scalar.numpy(*(b.arithmetic(op, p, q) for p, q in zip(x.exprs, y.exprs, strict=True)))


scalar_rule(np.add, "c")(partial(_by_parts, Op.ADD))
scalar_rule(np.subtract, "c")(partial(_by_parts, Op.SUB))
scalar_rule(np.positive, "c")(lambda b, z: z)
scalar_rule(np.negative, "c")(lambda b, z: Scalar.numpy(*map(build.neg, z.exprs)))
scalar_rule(np.conjugate, "c")(lambda b, z: Scalar.numpy(z.exprs[0], build.neg(z.exprs[1])))


@scalar_rule(np.multiply, "c")
def _multiply(b: Builder, x: Scalar, y: Scalar) -> Scalar:
    (p, q), (r, s), times = x.exprs, y.exprs, partial(b.arithmetic, Op.MUL)
    real = b.arithmetic(Op.SUB, times(p, r), times(q, s))
    return Scalar.numpy(real, b.arithmetic(Op.ADD, times(p, s), times(q, r)))


scalar_rule(np.square, "c")(lambda b, z: _multiply(b, z, z))


@kernel_rule(np.divide, "c")
def _divide(x: Any, y: Any) -> Any:
    real, imag, scale = _smiths_terms(x, y)
    inverse = 1 / scale  # It overflows for a subnormal divisor, as NumPy's does.
    return complex(real * inverse, imag * inverse) if y != 0 else _over_zero(x, y)


def python_quotient(x: Any, y: Any) -> complex:
    """Divide two of NumPy's numbers as Python would divide its own."""
    real, imag, scale = _smiths_terms(x, y)
    return complex(real / scale, imag / scale) if y != 0 else _over_zero(x, y)


def _over_zero(x: Any, zero: Any) -> complex:
    return complex(x.real / abs(zero.real), x.imag / abs(zero.real))


def _smiths_terms(x: Any, y: Any) -> tuple[Any, Any, Any]:
    """Return two numerators and a denominator by Smith's method, which does not overflow."""
    is_wide = abs(y.real) >= abs(y.imag)
    large, small = (y.real, y.imag) if is_wide else (y.imag, y.real)
    ratio = small / large
    scale = large + small * ratio
    real = x.real + x.imag * ratio if is_wide else x.real * ratio + x.imag
    imag = x.imag - x.real * ratio if is_wide else x.imag * ratio - x.real
    return real, imag, scale


@kernel_rule(np.reciprocal, "c")
def _reciprocal(z: Any) -> Any:
    is_wide = abs(z.real) >= abs(z.imag)
    large, small = (z.real, z.imag) if is_wide else (z.imag, z.real)
    ratio = small / large
    scale = large + small * ratio
    real, imag = (type(ratio)(1), ratio) if is_wide else (ratio, type(ratio)(1))
    return complex(real / scale, -imag / scale) if z != 0 else RECIPROCAL_OF_COMPLEX_ZERO


@kernel_rule(np.absolute, "c")
def _absolute(z: Any) -> Any:
    return np.hypot(z.real, z.imag)


@kernel_rule(np.sign, "c")
def _sign(z: Any) -> Any:
    size = abs(z)
    if np.isinf(size) and not (np.isinf(z.real) and np.isinf(z.imag)):
        is_real = np.isinf(z.real)
        unit = 1.0 if (z.real if is_real else z.imag) > 0 else -1.0
        return complex(unit, 0.0) if is_real else complex(0.0, unit)
    return complex(z.real / size, z.imag / size) if z != 0 else 0j


@kernel_rule(np.rint, "c")
def _rint(z: Any) -> Any:
    return complex(np.rint(z.real), np.rint(z.imag))


@kernel_rule(np.isnan, "c")
def _isnan(z: Any) -> Any:
    return np.isnan(z.real) | np.isnan(z.imag)


@kernel_rule(np.isinf, "c")
def _isinf(z: Any) -> Any:
    return np.isinf(z.real) | np.isinf(z.imag)


@kernel_rule(np.isfinite, "c")
def _isfinite(z: Any) -> Any:
    return np.isfinite(z.real) & np.isfinite(z.imag)


@kernel_rule(np.equal, "c")
def _equal(x: Any, y: Any) -> Any:
    return (x.real == y.real) & (x.imag == y.imag)


@kernel_rule(np.not_equal, "c")
def _not_equal(x: Any, y: Any) -> Any:
    return ~(x == y)


@kernel_rule(np.less, "c")
def _less(x: Any, y: Any) -> Any:
    """Compare as NumPy does, by the real parts first."""
    is_ordered = (x.imag == x.imag) & (y.imag == y.imag)
    return (x.real < y.real) & is_ordered | (x.real == y.real) & (x.imag < y.imag)


@kernel_rule(np.less_equal, "c")
def _less_equal(x: Any, y: Any) -> Any:
    return (x < y) | (x == y)


@kernel_rule(np.greater, "c")
def _greater(x: Any, y: Any) -> Any:
    return y < x


@kernel_rule(np.greater_equal, "c")
def _greater_equal(x: Any, y: Any) -> Any:
    return y <= x


@kernel_rule(np.minimum, "c")
def _minimum(x: Any, y: Any) -> Any:
    return x if np.isnan(x) or x <= y else y


@kernel_rule(np.maximum, "c")
def _maximum(x: Any, y: Any) -> Any:
    return x if np.isnan(x) or x >= y else y
