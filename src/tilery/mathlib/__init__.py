"""Defines as IR the functions of math.h that are worth having in vector lanes.

Every lane's result depends on that lane's operands alone, and scalars take the same steps.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tilery.mathlib.error_functions import erf, erfc
from tilery.mathlib.exponentials import cosh, exp, exp2, expm1, sinh, tanh
from tilery.mathlib.gamma import lgamma, tgamma
from tilery.mathlib.logarithms import acosh, asinh, atanh, log, log1p, log2, log10, log_ratio
from tilery.mathlib.powers import cbrt, hypot, pow_
from tilery.mathlib.trigonometry import acos, asin, atan, atan2, cos, sin, tan
from tilery.mathlib.values import Symbolic

__all__ = ["FUNCTIONS", "OF_PYTHON", "OF_PYTHON_WITH_LIBM"]

_ALL: tuple[Callable[..., Symbolic], ...] = (
    *(exp, exp2, expm1, log, log2, log10, log1p, pow_, cbrt, hypot),
    *(sin, cos, tan, asin, acos, atan, atan2),
    *(sinh, cosh, tanh, asinh, acosh, atanh, erf, erfc),
)
FUNCTIONS = {function.__name__.removesuffix("_"): function for function in _ALL}
# These follow Python, where it is not within 4 ULP of the true value or its last bit matters.
OF_PYTHON: dict[str, Callable[..., Symbolic]] = {
    f"{name}_ratio": partial(log_ratio, name) for name in ("log", "log2", "log10")
}
OF_PYTHON_WITH_LIBM: dict[str, Callable[..., Symbolic]] = {"tgamma": tgamma, "lgamma": lgamma}
