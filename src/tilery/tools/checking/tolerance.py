"""Decides how far a kernel's floats may be from Python's, by the operations that it names."""

from __future__ import annotations

from collections.abc import Iterable
from types import FunctionType

import numpy as np

from tilery.abi.decorated import Decorated
from tilery.options import Options
from tilery.tools.checking.comparison import Tolerance
from tilery.tools.checking.reach import instructions, is_library

_FUNCTIONS = """
    exp exp2 expm1 log log2 log10 log1p logaddexp logaddexp2 pow power float_power cbrt hypot dist
    sin cos tan sinh cosh tanh asin acos atan atan2 asinh acosh atanh arcsin arccos arctan arctan2
    arcsinh arccosh arctanh sinc erf erfc gamma lgamma logspace geomspace hamming hanning
    complex complex64 complex128 cmath angle ** **= @ @=
"""
_REDUCTIONS = """
    sum nansum prod nanprod mean nanmean average var std nanvar nanstd trace reduce dot vdot vecdot
    inner matmul einsum tensordot convolve correlate cov corrcoef trapezoid
    linalg norm solve inv det cholesky
"""
_EXTREMA = """
    min max amin amax nanmin nanmax minimum maximum fmin fmax clip ptp reduce
    sort unique union1d intersect1d setdiff1d
    median nanmedian percentile nanpercentile quantile nanquantile
"""
_ON_A_GPU = "/ /= divide true_divide reciprocal sqrt interp linspace round"
INEXACT = frozenset((_FUNCTIONS + _REDUCTIONS).split())
EXTREMA = frozenset(_EXTREMA.split())


def tolerance_for(values: Iterable[object], options: Options) -> Tolerance:
    """Return the tolerance of a call that reaches `values`."""
    names: set[str] = set()
    for value in values:
        if isinstance(value, FunctionType) and not is_library(value):
            names |= _operations(value)
        elif isinstance(value, complex | np.generic | np.ndarray):
            names |= {"complex"} if np.iscomplexobj(value) else set()
        # The user's own `norm` is judged by its code, not its name.
        elif not isinstance(value, Decorated):
            names.add(str(getattr(value, "__name__", "")))
    inexact = INEXACT if options.target.rounds_exactly else INEXACT.union(_ON_A_GPU.split())
    rounding = options.fastmath or not inexact.isdisjoint(names)
    return Tolerance(rounding=rounding, either_zero=rounding or not EXTREMA.isdisjoint(names))


def _operations(function: FunctionType) -> set[str]:
    """Return the operations that a function names. Python's `sum`, `min` and `max` are exact."""
    names = set()
    for instruction in instructions(function.__code__):
        if isinstance(instruction.argval, complex):
            names.add("complex")
        elif instruction.opname != "LOAD_GLOBAL":
            if instruction.opname.startswith(("LOAD_ATTR", "LOAD_METHOD", "BINARY_OP", "IMPORT")):
                names.add(str(instruction.argrepr).removeprefix("NULL|self + ").split(" ")[0])
        elif instruction.argval in ("pow", "complex"):
            names.add(instruction.argval)
    return names
