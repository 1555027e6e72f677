"""Operations of the IR that Python lacks, for the kernels in this package."""

from __future__ import annotations

from typing import Any

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import implements
from tilery.frontend.core.values import Scalar, constant
from tilery.ir.expressions import Bitcast, Math
from tilery.ir.types import FLOAT64, INT64


def fma(x: Any, y: Any, z: Any) -> Any:
    """Return x * y + z, rounded once."""


def bits_of(x: Any) -> Any:
    """Return a float64's bits, as an int64."""


def from_bits(bits: Any) -> Any:
    """Return the float64 with an int64's bits."""


def has_numpy_errors() -> Any:
    """Return whether the error model is NumPy's."""


@implements(fma)
def _fma(b: Builder, x: Scalar, y: Scalar, z: Scalar) -> Scalar:
    return Scalar.numpy(Math("fma", (x.expr, y.expr, z.expr)))


implements(has_numpy_errors)(lambda b: constant(b.mode.numpy_errors))
implements(bits_of)(lambda b, x: Scalar.numpy(Bitcast(x.expr, type=INT64)))
implements(from_bits)(lambda b, bits: Scalar.numpy(Bitcast(bits.expr, type=FLOAT64)))
