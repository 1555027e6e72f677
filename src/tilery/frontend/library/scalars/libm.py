"""The C library's own functions, for results that must round as Python's and NumPy's do.

A complex power multiplies a logarithm by the exponent, and so magnifies its last bit.
"""

from __future__ import annotations

from typing import Any

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import implements
from tilery.frontend.core.values import Scalar, Static, constant
from tilery.ir.expressions import Math


def has_libm() -> Any:
    """Return whether all code runs on the CPU. A GPU has only `mathlib`."""


def libm(name: str, *args: Any) -> Any:
    """Return a function of math.h: the C library's if there is one, and otherwise Tilery's."""


def cpow(base: Any, exponent: Any) -> Any:
    """Return the C library's power of two complex numbers of one type."""


implements(has_libm)(lambda b: constant(not b.translation.has_device))


@implements(libm)
def _libm(b: Builder, name: Static, *args: Scalar) -> Scalar:
    prefix = "" if b.translation.has_device else "libm."
    return Scalar.numpy(Math(prefix + name.value, tuple(x.expr for x in args)))


@implements(cpow)
def _cpow(b: Builder, base: Scalar, exponent: Scalar) -> Scalar:
    parts = (*base.exprs, *exponent.exprs)
    return Scalar.numpy(Math("libm.cpow.real", parts), Math("libm.cpow.imag", parts))
