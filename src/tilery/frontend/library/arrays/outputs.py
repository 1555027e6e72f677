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

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import name_of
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


def computed_into(
    b: Builder, function: Function, call: BoundArguments, out: Value, run: Callable[[], Value]
) -> Array:
    """Return `out`, with the result of `run` in it. The call's arguments may be changed first."""
    if not isinstance(out, Array):
        run()
        b.fail(TypeError, "the output must be an array")
    usual = _trial(function, call.signature, call.arguments)
    casts = isinstance(usual, np.ndarray) and usual.dtype.newbyteorder("=") != out.kind.dtype
    if casts:
        sample = np.ones_like(usual, out.dtype)
        error = _trial(function, call.signature, call.arguments | {"out": sample})
        if isinstance(error, Exception):
            if not sample.all():  # It fails only after a first step has written there.
                _refuse(b, usual.dtype, out.dtype)
            message = f"{name_of(function)}() cannot put {usual.dtype} into an `out` of {out.dtype}"
            b.fail(TypeError if isinstance(error, TypeError) else ValueError, message)
        _take_part(b, function, call, usual.dtype, out.kind.dtype)
    source = as_array(b, run())
    # A reduction keeps its running totals in `out`, and casts them whenever its buffer is full.
    is_cut_short = "keepdims" in call.signature.parameters and not np.can_cast(
        source.dtype, out.dtype, "same_kind"
    )
    if source.kind != out.kind and (is_cut_short or not casts):
        _refuse(b, source.dtype, out.dtype)
    require_shape(b, source.shape, out.shape, "the result has shape %s, but `out` has %s")
    assign(b, out, source)
    return out


def _trial(function: Function, signature: Signature, arguments: Mapping[str, Any]) -> Any:
    """Return the function's result for samples, as an array, or else an exception."""
    try:
        call = BoundArguments(signature, {name: sample_of(x) for name, x in arguments.items()})
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return np.asarray(function(*call.args, **call.kwargs))
    except (NoSample, ArithmeticError, LookupError, TypeError, ValueError) as error:
        return error


def _take_part(
    b: Builder, function: Function, call: BoundArguments, usual: DType, out: DType
) -> None:
    """Change the arguments of a function that computes in a dtype that depends on that of `out`."""
    arguments = call.arguments
    arrays = arguments.get("arrays") or [next(iter(arguments.values()))]
    if function in _JOINING:
        arguments["dtype"] = out
    elif function in _BUILT_ON_REDUCTIONS:
        arguments["a"] = copy(b, arrays[0], np.result_type(arrays[0].dtype, usual, out))
    elif "dtype" in call.signature.parameters and arguments.get("dtype") is None:
        inexact = [usual] if usual.kind in "fc" else []
        arguments["dtype"] = np.result_type(*(x.dtype for x in arrays), *inexact, out)
    elif "q" in arguments or "norm" in call.signature.parameters or _scales(arguments):
        _refuse(b, usual, out)  # Quantiles, transforms and rounding take some steps in each dtype.


def _scales(arguments: Mapping[str, Any]) -> bool:
    return bool(arguments.get("decimals", constant(0)) != constant(0))


def _refuse(b: Builder, result: DType, out: DType) -> NoReturn:
    b.refuse(
        f"a result of {result} cannot be computed into an `out` of {out}",
        "Assign it instead: out[...] = ...",
    )
