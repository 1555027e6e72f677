"""`out=` for the functions that are not ufuncs: the result is computed, and then copied.

Each function has its own rule for the dtypes that `out` may have, and some change between versions.
So NumPy itself is asked, with small samples.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from inspect import BoundArguments, Signature
from typing import Any, NoReturn

import numpy as np

from tilery.errors import UnsupportedValueError
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.convert import truth
from tilery.frontend.core.registry import call, name_of
from tilery.frontend.core.values import Value, constant
from tilery.frontend.library.arrays.assignment import assign
from tilery.frontend.library.arrays.coercions import NoSample, sample_of
from tilery.frontend.library.arrays.conversion import as_array
from tilery.frontend.library.arrays.nests import copy
from tilery.frontend.library.arrays.shapes import require_shape
from tilery.frontend.objects.array import Array, DType

Function = Callable[..., Any]

_JOINING = (np.concatenate, np.stack)  # Each part goes straight into `out`.
_BUILT_ON_REDUCTIONS = (np.ptp, np.median, np.nanmedian)  # They have no `dtype` of their own.
# Wrapping at each step or at the end gives these the same result.
_MODULAR = (
    np.sum,
    np.prod,
    np.add,
    np.subtract,
    np.multiply,
    np.bitwise_and,
    np.bitwise_or,
    np.bitwise_xor,
)
_EXTREMES = (np.min, np.max, np.nanmin, np.nanmax, np.ptp, np.minimum, np.maximum, np.fmin, np.fmax)


def computed_into(
    b: Builder, function: Function, bound: BoundArguments, out: Value, run: Callable[[], Value]
) -> Array:
    """Return `out`, with the result of `run` in it. The call's arguments may be changed first."""
    if not isinstance(out, Array):
        run()
        b.fail(TypeError, "the output must be an array")
    given = dict(bound.arguments)
    usual = _trial(function, bound.signature, bound.arguments)
    casts = isinstance(usual, np.ndarray) and usual.dtype.newbyteorder("=") != out.kind.dtype
    if casts:
        sample = np.ones_like(usual, out.dtype)
        error = _trial(function, bound.signature, bound.arguments | {"out": sample})
        if isinstance(error, Exception):
            if not sample.all():  # It fails only after a first step has written there.
                _refuse(b, usual.dtype, out.dtype)
            message = f"{name_of(function)}() cannot put {usual.dtype} into an `out` of {out.dtype}"
            b.fail(TypeError if isinstance(error, TypeError) else ValueError, message)
        _take_part(b, function, bound, usual.dtype, out.kind.dtype)
    source = as_array(b, run())
    # A reduction keeps its running totals in `out`, and casts them whenever its buffer is full.
    is_cut_short = "keepdims" in bound.signature.parameters and not np.can_cast(
        source.dtype, out.dtype, "same_kind"
    )
    if source.kind != out.kind and (is_cut_short or not casts):
        _refuse(b, source.dtype, out.dtype)
    if "initial" in bound.signature.parameters or function is np.ptp:
        _require_room(b, function, given, source.dtype, out.kind.dtype)
    require_shape(b, source.shape, out.shape, "the result has shape %s, but `out` has %s")
    assign(b, out, source)
    return out


def _trial(function: Function, signature: Signature, arguments: Mapping[str, Any]) -> Any:
    """Return the function's result for samples, as an array, or else an exception."""
    try:
        bound = BoundArguments(signature, {name: sample_of(x) for name, x in arguments.items()})
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return np.asarray(function(*bound.args, **bound.kwargs))
    except (NoSample, ArithmeticError, LookupError, TypeError, ValueError) as error:
        return error


def _take_part(
    b: Builder, function: Function, bound: BoundArguments, usual: DType, out: DType
) -> None:
    """Change the arguments of a function that computes in a dtype that depends on that of `out`."""
    arguments = bound.arguments
    arrays = arguments.get("arrays") or [next(iter(arguments.values()))]
    if function in _JOINING:
        arguments["dtype"] = out
    elif function in _BUILT_ON_REDUCTIONS:
        arguments["a"] = copy(b, arrays[0], np.result_type(arrays[0].dtype, usual, out))
    elif "dtype" in bound.signature.parameters and arguments.get("dtype") is None:
        inexact = [usual] if usual.kind in "fc" else []
        arguments["dtype"] = np.result_type(*(x.dtype for x in arrays), *inexact, out)
    elif "q" in arguments or "norm" in bound.signature.parameters or _scales(arguments):
        _refuse(b, usual, out)  # Quantiles, transforms and rounding take some steps in each dtype.


def _require_room(
    b: Builder, function: Function, arguments: Mapping[str, Any], usual: DType, out: DType
) -> None:
    """Check that integers fit a narrower `out`, in which running totals would wrap."""
    ufunc = getattr(function, "__self__", function)
    if out.kind not in "iu" or np.can_cast(usual, out) or ufunc in _MODULAR:
        return
    if ufunc not in _EXTREMES:
        _refuse(b, usual, out)
    message = f"{name_of(function)}() of integers that do not fit its `out` of {out}"
    for terms in filter(None, (arguments["a"], arguments.get("initial"))):
        terms = as_array(b, terms)
        fits = call(b, np.array_equal, terms, copy(b, terms, out))
        b.check(truth(b, fits), UnsupportedValueError, message)


def _scales(arguments: Mapping[str, Any]) -> bool:
    return bool(arguments.get("decimals", constant(0)) != constant(0))


def _refuse(b: Builder, result: DType, out: DType) -> NoReturn:
    b.refuse(
        f"a result of {result} cannot be computed into an `out` of {out}",
        "Assign it instead: out[...] = ...",
    )
