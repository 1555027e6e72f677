"""Lists the functions that NumPy itself computes, where compiled code has no definition for a call.

Each must have no effects but those on an argument that it is asked to write, and must return new
arrays, numbers, or its very arguments. It must treat a tuple as it treats a list.
"""

from __future__ import annotations

from operator import attrgetter

import numpy as np

from tilery.frontend.core.registry import DELEGATES, method_alias
from tilery.frontend.library.arrays.delegation import call_numpy, call_real_or_complex
from tilery.frontend.library.arrays.reductions import BINARY_UFUNCS
from tilery.frontend.objects.array import Array

# These have no other definition.
ALWAYS = """
    bartlett blackman kaiser i0 unwrap sort_complex setxor1d packbits unpackbits choose
    histogram2d histogram_bin_edges roots poly polyadd polysub polymul polydiv polyder polyint
    unique_all unique_counts unique_inverse unique_values
    emath.log2 emath.log10 emath.logn emath.power emath.arctanh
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
    emath.sqrt emath.log emath.arccos emath.arcsin
"""

for _name in (ALWAYS + WHERE_REFUSED).split():
    _may_be_complex = _name in ("roots", "poly") or _name.startswith("emath.")
    DELEGATES[attrgetter(_name)(np)] = call_real_or_complex if _may_be_complex else call_numpy
for _ufunc in BINARY_UFUNCS:
    DELEGATES[_ufunc.reduceat] = DELEGATES[_ufunc.outer] = call_numpy
method_alias(Array, "choose", np.choose)
