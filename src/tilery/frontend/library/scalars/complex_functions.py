"""The elementary functions of complex numbers, for NumPy and for `cmath`.

They work in float64. The inverse functions follow Kahan's "Branch Cuts for Complex Elementary
Functions", which gets the sign of zero right on each cut.
"""

from __future__ import annotations

import cmath
import math
from typing import Any

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call, implements, kernel_for
from tilery.frontend.core.values import Static, Value, constant
from tilery.frontend.library.scalars.annex_g import corrected_product
from tilery.frontend.library.scalars.intrinsics import fma, has_numpy_errors
from tilery.frontend.library.scalars.libm import cpow, has_libm
from tilery.frontend.library.scalars.ufuncs import kernel_rule

_HUGE = 2.0**500  # Beyond it, squares overflow and 1 no longer counts.
_EXP_LIMIT = 709.0
_LN2, _LOG2_E, _LOG10_E = math.log(2), math.log2(math.e), math.log10(math.e)


def _parts(z: Any) -> tuple[Any, Any]:
    return np.float64(z.real), np.float64(z.imag)


def _times(size: Any, direction: Any) -> Any:
    """Return a product in which an exact zero wins over infinity and NaN."""
    if size == 0 and direction != direction:
        return size
    return direction if direction == 0 and not size < np.inf else size * direction


@kernel_rule(np.sqrt, "c")
def _sqrt(z: Any) -> complex:
    x, y = _parts(z)
    if np.isinf(y):
        return complex(np.inf, y)
    if x == 0 and y == 0:
        return complex(0.0, y)
    scale = 2.0**-2 if max(abs(x), abs(y)) > 1 else 2.0**106
    root = np.sqrt((abs(x) * scale + np.hypot(x * scale, y * scale)) / 2) / np.sqrt(scale)
    other = abs(y) / (2 * root)
    return complex(other, np.copysign(root, y)) if x < 0 else complex(root, np.copysign(other, y))


def _exp_times(x: Any, factor: Any, scale: float = 1.0) -> Any:
    """Return exp(x) * factor * scale, which may be finite although exp(x) is not."""
    if x > _EXP_LIMIT:
        half = np.exp(x / 2)
        return _times(half * scale, _times(half, factor))
    return _times(np.exp(x) * scale, factor)


@kernel_rule(np.exp, "c")
def _exp(z: Any) -> complex:
    x, y = _parts(z)
    if x == np.inf and not np.isfinite(y):
        return complex(x, np.nan)
    if np.isfinite(x) and not np.isfinite(y):
        return complex(np.nan, np.nan)
    return complex(_exp_times(x, np.cos(y)), _exp_times(x, np.sin(y)))


@kernel_rule(np.exp2, "c")
def _exp2(z: Any) -> complex:
    x, y = _parts(z)
    return _exp(complex(x * _LN2, y * _LN2))


@kernel_rule(np.expm1, "c")
def _expm1(z: Any) -> complex:
    x, y = _parts(z)
    return complex(np.expm1(x) * np.cos(y) - 2 * np.sin(y / 2) ** 2, np.exp(x) * np.sin(y))


def _log_of_size(x: Any, y: Any) -> Any:
    large, small = np.maximum(abs(x), abs(y)), np.minimum(abs(x), abs(y))
    if 0.5 <= large <= 2:
        return np.log1p(fma(small, small, fma(large, large, np.float64(-1)))) / 2
    shift = -2 if large > _HUGE else 106 if large < 1 / _HUGE else 0
    scale = 2.0**-2 if large > _HUGE else 2.0**106 if large < 1 / _HUGE else 1.0
    return np.log(np.hypot(x * scale, y * scale)) - shift * _LN2


@kernel_rule(np.log, "c")
def _log(z: Any) -> complex:
    x, y = _parts(z)
    return complex(_log_of_size(x, y), np.arctan2(y, x))


@kernel_rule(np.log2, "c")
def _log2(z: Any) -> complex:
    x, y = _parts(_log(z))
    return complex(x * _LOG2_E, y * _LOG2_E)


@kernel_rule(np.log10, "c")
def _log10(z: Any) -> complex:
    x, y = _parts(_log(z))
    return complex(x * _LOG10_E, y * _LOG10_E)


@kernel_rule(np.log1p, "c")
def _log1p(z: Any) -> complex:
    x, y = _parts(z)
    return complex(np.log(np.hypot(x + 1, y)), np.arctan2(y, x + 1))


@kernel_rule([np.power, np.float_power], "c")
def _power(base: Any, exponent: Any) -> Any:
    if exponent == 0:
        return type(base)(1)
    if base == 0:
        return type(base)(0j if exponent.real > 0 else complex(np.nan, np.nan))
    count = exponent.real
    if exponent == 1 or exponent == 2 or exponent == 3:  # A factor of 1+0j would spoil an infinity.
        return base if count == 1 else base * base if count == 2 else base * (base * base)
    if exponent.imag == 0 and abs(count) < 100 and count == np.floor(count):
        return integer_power(base, np.int64(count))
    if has_libm():
        return cpow(base, exponent)
    factor, logarithm = np.complex128(exponent), _log(base)
    return type(base)(_exp(corrected_product(factor * logarithm, factor, logarithm)))


def integer_power(base: Any, exponent: Any) -> Any:
    result, rest = type(base)(1), abs(exponent)
    while rest > 0:
        if rest & 1:
            result *= base
        rest >>= 1
        base *= base
    return type(base)(1) / result if exponent < 0 else result


def _hyperbolic(x: Any, with_sinh: Any, with_cosh: Any) -> tuple[Any, Any]:
    """Return sinh(x) and cosh(x), each times a factor."""
    if abs(x) > _EXP_LIMIT:
        odd = _exp_times(abs(x), np.copysign(1.0, x) * with_sinh, 0.5)
        return odd, _exp_times(abs(x), with_cosh, 0.5)
    return _times(np.sinh(x), with_sinh), _times(np.cosh(x), with_cosh)


@kernel_rule(np.sinh, "c")
def _sinh(z: Any) -> complex:
    x, y = _parts(z)
    real, imag = _hyperbolic(x, np.cos(y), np.sin(y))
    return complex(abs(x) if np.isinf(x) and not np.isfinite(y) else real, imag)


@kernel_rule(np.cosh, "c")
def _cosh(z: Any) -> complex:
    x, y = _parts(z)
    imag, real = _hyperbolic(x, np.sin(y), np.cos(y))
    return complex(abs(x) if np.isinf(x) and not np.isfinite(y) else real, imag)


@kernel_rule(np.tanh, "c")
def _tanh(z: Any) -> complex:
    x, y = _parts(z)
    sine, cosine = np.sin(y), np.cos(y)
    if abs(x) > 22 and (np.isinf(x) or np.isfinite(y)):
        return complex(np.copysign(1.0, x), _times(np.exp(-2 * abs(x)), 4 * sine * cosine))
    sinh = np.sinh(x)
    scale = sinh * sinh + cosine * cosine
    return complex(
        x if x == 0 else sinh * np.cosh(x) / scale, y if y == 0 else sine * cosine / scale
    )


def _times_i(z: Any) -> complex:
    """Return i * z."""
    return complex(-z.imag, z.real)


def _turned_back(z: Any) -> complex:
    return complex(z.imag, -z.real)


@kernel_rule(np.sin, "c")
def _sin(z: Any) -> complex:
    x, y = _parts(_turned_back(_sinh(_times_i(z))))
    return complex(x, y if np.isfinite(z.real) or not np.isinf(y) else np.inf)


@kernel_rule(np.cos, "c")
def _cos(z: Any) -> complex:
    return _cosh(_times_i(z))


@kernel_rule(np.tan, "c")
def _tan(z: Any) -> complex:
    return _turned_back(_tanh(_times_i(z)))


def _is_huge(x: Any, y: Any) -> Any:
    return (abs(x) > _HUGE) | (abs(y) > _HUGE)


@kernel_rule(np.arcsinh, "c")
def _asinh(z: Any) -> complex:
    x, y = _parts(z)
    if _is_huge(x, y):
        size = _log_of_size(x, y) + _LN2
        return complex(np.copysign(size, x), np.arctan2(y, abs(x)))
    (p, q), (r, s) = _parts(_sqrt(complex(1 + y, -x))), _parts(_sqrt(complex(1 - y, x)))
    return complex(np.arcsinh(p * s - r * q), y if y == 0 else np.arctan2(y, p * r - q * s))


@kernel_rule(np.arcsin, "c")
def _asin(z: Any) -> complex:
    return _turned_back(_asinh(_times_i(z)))


@kernel_rule(np.arccos, "c")
def _acos(z: Any) -> complex:
    x, y = _parts(z)
    if _is_huge(x, y):
        size = _log_of_size(x, y) + _LN2
        return complex(np.arctan2(abs(y), x), -np.copysign(size, y))
    (p, q), (r, s) = _parts(_sqrt(complex(1 - x, -y))), _parts(_sqrt(complex(1 + x, y)))
    return complex(math.pi / 2 if x == 0 else 2 * np.arctan2(p, r), np.arcsinh(r * q - s * p))


@kernel_rule(np.arccosh, "c")
def _acosh(z: Any) -> complex:
    angle = _acos(z)
    return complex(abs(angle.imag), np.copysign(angle.real, z.imag))


@kernel_rule(np.arctanh, "c")
def _atanh(z: Any) -> complex:
    signed, y = _parts(z)
    x = abs(signed)
    if _is_huge(x, y):
        size = np.hypot(x / 2, y / 2)
        real = np.float64(0) if np.isinf(size) else x / 4 / size / size
        angle = np.nan if y != y or real != real else np.copysign(math.pi / 2, y)
        return complex(np.copysign(real, signed), angle)
    if x == 1 and abs(y) < 1 / _HUGE:
        real = (_LN2 - np.log(abs(y))) / 2
        return complex(np.copysign(real, signed), y if y == 0 else np.copysign(math.pi / 4, y))
    real = x if x == 0 else np.log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4
    return complex(np.copysign(real, signed), np.arctan2(2 * y, (1 - x) * (1 + x) - y * y) / 2)


@kernel_rule(np.arctan, "c")
def _atan(z: Any) -> complex:
    return _turned_back(_atanh(_times_i(z)))


def _checked(function: Any, has_poles: bool, argument: Any) -> complex:
    z = np.complex128(complex(argument))
    result = function(z)
    if has_numpy_errors():
        return complex(result)
    if np.isnan(result) and not np.isnan(z):
        raise ValueError("math domain error")
    if np.isinf(result) and np.isfinite(z):
        if has_poles:
            raise ValueError("math domain error")
        raise OverflowError("math range error")
    return complex(result)


def _register(name: str) -> None:
    ufunc = getattr(np, f"arc{name[1:]}" if name.startswith("a") else name)
    has_poles = constant(name in ("log10", "atan", "atanh"))

    @implements(getattr(cmath, name))
    def function(b: Builder, z: Value, /) -> Value:
        return call(b, _checked, Static(ufunc), has_poles, z)


for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    _register(_name)
    _register(f"a{_name}")
for _name in ("sqrt", "exp", "log10"):
    _register(_name)


@kernel_for(cmath.log)
def _log_to_base(z: Any, base: Any = None, /) -> complex:
    logarithm = _checked(np.log, True, z)
    if base is None:
        return logarithm
    divisor = _checked(np.log, True, base)
    if divisor == 0:
        raise ValueError("math domain error")
    return logarithm / divisor


@kernel_for(cmath.phase)
def _phase(z: Any, /) -> float:
    return math.atan2(complex(z).imag, complex(z).real)


@kernel_for(cmath.polar)
def _polar(z: Any, /) -> tuple[float, float]:
    return abs(complex(z)), _phase(z)


@kernel_for(cmath.rect)
def _rect(r: float, phi: float, /) -> complex:
    size, angle = np.float64(float(r)), np.float64(float(phi))
    if np.isinf(angle) and abs(size) > 0:
        raise ValueError("math domain error")
    if np.isinf(size) and np.isnan(angle):
        return complex(np.inf, angle)
    return complex(_times(size, np.cos(angle)), _times(size, np.sin(angle)))


@kernel_for(cmath.isnan)
def _isnan(z: Any, /) -> bool:
    return bool(np.isnan(complex(z)))


@kernel_for(cmath.isinf)
def _isinf(z: Any, /) -> bool:
    return bool(np.isinf(complex(z)))


@kernel_for(cmath.isfinite)
def _isfinite(z: Any, /) -> bool:
    return bool(np.isfinite(complex(z)))
