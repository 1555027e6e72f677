"""Lists the functions that NumPy itself computes, where compiled code has no definition for a call.

Each must have no effects but those on an argument that it is asked to write, and must return new
arrays, numbers, or its very arguments. It must treat a tuple as it treats a list.
"""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Any, cast

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import DELEGATES, method_alias
from tilery.frontend.core.values import Value
from tilery.frontend.library.arrays.delegation import (
    Example,
    call_numpy,
    call_real_or_complex,
    call_sampled,
)
from tilery.frontend.library.arrays.reductions import BINARY_UFUNCS
from tilery.frontend.library.scalars.inner_loops import OUTSIDE
from tilery.frontend.objects.array import Array

# These have no other definition.
ALWAYS = """
    bartlett blackman kaiser i0 unwrap sort_complex setxor1d packbits unpackbits choose
    histogram2d histogramdd histogram_bin_edges roots poly polyadd polysub polymul
    polydiv polyder polyint unique_all unique_counts unique_inverse unique_values
    emath.log2 emath.log10 emath.logn emath.power emath.arctanh is_busday busday_count busday_offset
"""

# These have one, which refuses some arguments.
WHERE_REFUSED = """
    linspace logspace meshgrid vander tile repeat roll pad insert delete append
    concatenate stack vstack hstack select clip round around polyval isclose allclose
    sum prod min max amin amax ptp any all count_nonzero argmin argmax mean average var std
    median quantile percentile nansum nanprod nanmin nanmax nanargmin nanargmax nanmean nanvar
    nanstd nanmedian nanquantile nanpercentile cumsum cumprod ediff1d gradient trapezoid
    convolve correlate interp inner tensordot kron cross trace cov corrcoef
    sort argsort lexsort searchsorted digitize bincount histogram unique isin
    union1d intersect1d setdiff1d take take_along_axis compress unravel_index ravel_multi_index
    geomspace polyfit reciprocal linalg.norm linalg.lstsq linalg.multi_dot
    eye indices diff einsum matmul vecdot emath.sqrt emath.log emath.arccos emath.arcsin
"""

_POLYNOMIAL_MODULES = {
    f"numpy.polynomial.{name}"
    for name in ("polynomial", "chebyshev", "legendre", "laguerre", "hermite", "hermite_e")
}


def polynomial_delegate(function: object) -> Callable[..., Value] | None:
    """Return how to call a function of `np.polynomial`. A table would have to import them all."""
    name = getattr(function, "__name__", "_")
    is_of_package = getattr(function, "__module__", None) in _POLYNOMIAL_MODULES
    if not is_of_package or isinstance(function, type) or name.startswith("_"):
        return None
    return call_real_or_complex if name.endswith("roots") and "from" not in name else call_numpy


def _call_histogramdd(b: Builder, function: Any, /, *args: Value, **kwargs: Value) -> Value:
    """Emit the call for one, two and three columns of points, each of which becomes an axis."""

    def of_each_rank(example: Example) -> list[Example]:
        points = example.arguments[0]
        ranks = (1, 2, 3) if isinstance(points, np.ndarray) and points.ndim == 2 else ()
        counts, edges = cast(Any, example.result)
        others = [(np.zeros((2,) * n), [edges[0].copy() for _ in range(n)]) for n in ranks]
        return [example, *(Example(other) for other in others if other[0].ndim != counts.ndim)]

    return call_sampled(b, function, args, kwargs, of_each_rank)


def _call_diff(b: Builder, function: Any, /, *args: Value, **kwargs: Value) -> Value:
    if not args or not isinstance(args[0], Array):  # For n=0, NumPy returns a list as it is.
        b.refuse("np.diff() of a sequence cannot be compiled with these arguments", OUTSIDE)
    return call_numpy(b, function, *args, **kwargs)


for _name in (ALWAYS + WHERE_REFUSED).split():
    _may_be_complex = _name in ("roots", "poly") or _name.startswith("emath.")
    DELEGATES[attrgetter(_name)(np)] = call_real_or_complex if _may_be_complex else call_numpy
for _ufunc in BINARY_UFUNCS:
    DELEGATES[_ufunc.reduceat] = DELEGATES[_ufunc.outer] = call_numpy
DELEGATES[np.histogramdd], DELEGATES[np.diff] = _call_histogramdd, _call_diff
method_alias(Array, "choose", np.choose)
