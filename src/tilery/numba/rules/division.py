"""A division by zero raises for NumPy's floats too."""

from __future__ import annotations

import operator

from tilery.frontend.core import convert
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.values import Scalar, Value
from tilery.numba.rules.table import RULES


@RULES.replaces(operator.truediv)
def _divide(b: Builder, x: Value, y: Value, /) -> None:
    if isinstance(x, Scalar) and isinstance(y, Scalar):
        b.check_math(convert.truth(b, y), ZeroDivisionError, "division by zero")
