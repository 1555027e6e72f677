"""Numba's casts between numbers. None is checked: integers wrap, and floats are truncated.

Numba has no weak types, so a Python int is simply an int64. The rules give the numbers of such
dtypes Python's kinds, as which they are also returned.
"""

from __future__ import annotations

from collections.abc import Sequence

from tilery.abi.models.scalars import PYTHON_SCALARS, ScalarSig
from tilery.analysis.integers.constants import evaluate
from tilery.frontend.core import convert
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.values import Scalar, Static, Value, constant
from tilery.ir.expressions import Expr
from tilery.ir.types import INDEX, UINT64, of_dtype
from tilery.numba.core import casting
from tilery.numba.core.casting import Case, DType


def kind_of(dtype: DType) -> ScalarSig:
    return ScalarSig(dtype, python=dtype in PYTHON_SCALARS.values())


def unified_kind(kinds: Sequence[ScalarSig]) -> ScalarSig:
    return kind_of(casting.unified([kind.dtype for kind in kinds]))


def as_number(value: Value) -> Scalar | None:
    """Return a value as a number, if it is one. An int too large for int64 is a uint64."""
    value = convert.plain(value)
    if isinstance(value, Static) and type(value.value) is int:
        fits = 0 <= value.value <= UINT64.limits[1]
        value = constant(casting.UINT64.type(value.value)) if fits else value
    return value if isinstance(value, Scalar) else None


def as_numbers(values: Sequence[Value]) -> list[Scalar]:
    """Return the values as numbers, or nothing unless all of them are."""
    numbers = [x for x in map(as_number, values) if x]
    return numbers if len(numbers) == len(values) else []


def number(*parts: Expr) -> Scalar:
    """Return the number that has these parts, as a constant if it is one."""
    folded = Scalar.numpy(*(evaluate(part, lambda _: None) or part for part in parts))
    return Scalar(kind_of(folded.dtype), folded.parts)


def cast(x: Scalar, dtype: DType) -> Scalar:
    """Convert a number. A complex one loses its imaginary part, unless it stays complex."""
    dtype = dtype.newbyteorder("=")
    kind = kind_of(dtype)
    if dtype == x.dtype:
        return Scalar(kind, x.parts, x.fits)
    if dtype.kind in "iu" and x.is_integral and of_dtype(dtype) in x.exact_types:
        # An index stays as it is held, where the optimiser can see what it is.
        parts = x.parts if x.parts[0].type == INDEX else x.parts_as(of_dtype(dtype), 1)
        return Scalar(kind, parts[:1], x.exact_types - {of_dtype(casting.BOOL)})
    # NumPy would round a Python int twice on its way to float32.
    return number(*convert.cast(Scalar(ScalarSig(x.dtype), x.parts, x.fits), dtype).exprs)


def assignable(b: Builder, x: Scalar, dtype: DType) -> Scalar:
    """Do as `cast`, but raise CompileError if that would drop an imaginary part."""
    if x.is_complex and dtype.kind not in "cb":
        b.refuse(f"a {x.dtype} cannot be converted to {dtype}", "Take its `.real` part.")
    return cast(x, dtype)


def matched(
    b: Builder, name: str, cases: tuple[Case, ...], given: Sequence[Scalar], *, unsafe: bool = True
) -> Case:
    """Return the signature that Numba picks for these arguments, or raise CompileError."""
    types = tuple(x.dtype for x in given)
    if not (case := casting.best_match(cases, types, unsafe=unsafe)):
        b.refuse(
            f"{name}({', '.join(map(str, types))}) is not defined", "Convert the numbers first."
        )
    return case


def operand(b: Builder, x: Scalar, dtype: DType) -> Scalar:
    """Return a number, cast and named, as NumPy's scalar, whose rules the library has ready."""
    return b.share(Scalar.numpy(*cast(x, dtype).exprs))
