"""Calls a ufunc that has no implementation here, such as one of `scipy.special`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from tilery.frontend.core import convert
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import Tuple, Value
from tilery.frontend.library.arrays.conversion import as_array, as_operand
from tilery.frontend.library.arrays.elementwise import call_elementwise, kind_of, resolve_loop
from tilery.frontend.library.arrays.inner_loops import on_arrays
from tilery.frontend.library.arrays.nests import unwrapped
from tilery.frontend.library.scalars.dtypes import supported
from tilery.frontend.library.scalars.inner_loops import OUTSIDE, loop_for
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.raising import watched_classes

_KEYWORDS = ("out", "where", "dtype", "casting")


def call_other_ufunc(
    b: Builder, ufunc: np.ufunc, args: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    """Return what the ufunc gives. Raise CompileError if its inner loops cannot give that."""
    name = f"the ufunc '{ufunc.__name__}'"
    if all("O" in types for types in ufunc.types):
        b.refuse(f"{name} lists no inner loop for numbers", OUTSIDE)
    if unknown := [x for x in keywords if ufunc.signature or x not in _KEYWORDS]:
        b.refuse(f"{name} cannot be compiled with the keyword '{unknown[0]}'", OUTSIDE)
    # `scipy.special.errstate` has the loop itself raise, from where no jump leads to a handler.
    if own := [x for x in watched_classes(b) if x.__module__.startswith("scipy.special")]:
        b.refuse(f"{own[0].__name__} cannot be caught from {name}", OUTSIDE)
    if not ufunc.signature:
        return call_elementwise(ufunc, b, *args, **keywords)
    if "?" in ufunc.signature or len(args) > ufunc.nin:
        b.refuse(f"{name} cannot be compiled with outputs or optional dimensions", OUTSIDE)
    if len(args) < ufunc.nin:
        b.fail(TypeError, f"{ufunc.__name__}() takes {ufunc.nin} operands")
    return each(b, partial(_call_generalised, b, ufunc), *(as_operand(b, x) for x in args))


def _call_generalised(b: Builder, ufunc: np.ufunc, *operands: Value) -> Value:
    dtypes = resolve_loop(ufunc, [kind_of(b, x) for x in operands], outs=[None] * ufunc.nout)
    if isinstance(dtypes, str):
        b.fail(TypeError, dtypes)
    loop = loop_for(b, ufunc, [supported(b, dtype) for dtype in dtypes])
    pairs = zip(operands, dtypes, strict=False)
    arrays = [
        x if isinstance(x, Array) else as_array(b, convert.operand(b, x, t)) for x, t in pairs
    ]
    results = tuple(unwrapped(b, array) for array in on_arrays(b, loop, arrays))
    return results[0] if ufunc.nout == 1 else Tuple(results)
