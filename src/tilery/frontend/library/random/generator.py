"""The methods of `np.random.Generator`."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.expr_builders import and_, any_of
from tilery.frontend.core.registry import DELEGATES, implements, kernel_for, method_alias
from tilery.frontend.core.values import RandomSource, Value
from tilery.frontend.library.arrays.inner_loops import is_aligned
from tilery.frontend.library.arrays.intrinsics import normal_axis, unsupported
from tilery.frontend.library.arrays.reshaping import is_contiguous
from tilery.frontend.library.arrays.shapes import order_of
from tilery.frontend.library.random.distributions import DISTRIBUTIONS
from tilery.frontend.library.random.methods import call_method
from tilery.frontend.library.random.multivariate import dirichlet, multinomial
from tilery.frontend.library.random.sampling import (
    bounded,
    choice,
    distinct_choice,
    permutation,
    shuffle,
    standard,
)
from tilery.frontend.objects.array import Array


def _require_output(out: Any) -> None:
    """Raise what NumPy does for an `out` that C code cannot fill."""


@implements(_require_output)
def _emit_require_output(b: Builder, out: Value) -> None:
    if not isinstance(out, Array):
        b.fail(TypeError, "the output must be an array")
    message = "the output must be contiguous, writable, aligned and in native byte order"
    if not (out.writeable and out.dtype.isnative):
        b.fail(ValueError, message)
    dense = any_of(is_contiguous(b, out, order_of(b, order, out.rank)) for order in "CF")
    b.check(and_(dense, is_aligned(out)), ValueError, message)


def _standard_or_out(rng: Any, name: str, size: Any, dtype: Any, out: Any) -> Any:
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise TypeError("the dtype must be float32 or float64")
    if out is None:
        return standard(rng, name, size, dtype)
    _require_output(out)
    if out.dtype != np.dtype(dtype):
        raise TypeError("the output has the wrong dtype")
    if size is not None and (tuple(size) if np.ndim(size) else (size,)) != out.shape:
        raise ValueError("size must match out.shape when used together")
    if out.flags.c_contiguous:  # NumPy fills it along memory.
        out[...] = standard(rng, name, out.shape, dtype)
    else:
        out.T[...] = standard(rng, name, out.shape[::-1], dtype)
    return out


def _random(rng: Any, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
    return _standard_or_out(rng, "standard_uniform", size, dtype, out)


def _standard_normal(rng: Any, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
    return _standard_or_out(rng, "standard_normal", size, dtype, out)


def _standard_exponential(
    rng: Any, size: Any = None, dtype: Any = np.float64, method: str = "zig", out: Any = None
) -> Any:
    if method != "zig":
        unsupported("this method with `out`")
    return _standard_or_out(rng, "standard_exponential", size, dtype, out)


def _integers(
    rng: Any,
    low: Any,
    high: Any = None,
    size: Any = None,
    dtype: Any = np.int64,
    endpoint: bool = False,
) -> Any:
    return bounded(rng, low, high, size, dtype, endpoint, False)


def _choice(rng: Any, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
    if replace:
        return choice(rng, a, size, p, False)
    if p is not None or size is None:
        unsupported("a choice without replacement that has `p`, or no `size`,")
    return distinct_choice(rng, a, size)


def _shuffle(rng: Any, x: Any, axis: int = 0) -> None:
    if isinstance(x, np.ndarray) and x.ndim:
        shuffle(rng, np.swapaxes(x, 0, normal_axis(x, axis)))
    elif axis != 0:
        raise NotImplementedError("Axis argument is only supported on ndarray objects")
    else:
        shuffle(rng, x)


def _permuted(rng: Any, x: Any, *, axis: Any = None, out: Any = None) -> Any:
    given = np.asarray(x)
    if out is None:
        result = given.copy("K")
    elif out.shape != given.shape:
        raise ValueError("out must have the same shape as x")
    elif not np.can_cast(given.dtype, out.dtype):
        raise TypeError("x cannot be safely cast to the dtype of out")
    else:
        result = out
        result[...] = given
    if axis is not None:
        lanes = np.moveaxis(result, normal_axis(result, axis), -1)
        for index in np.ndindex(lanes.shape[:-1]):
            shuffle(rng, lanes[index])
    elif result.ndim < 2:
        shuffle(rng, result)
    elif result.flags.c_contiguous or not result.flags.f_contiguous:
        result[...] = permutation(rng, result.ravel()).reshape(result.shape)
    else:
        result.T[...] = permutation(rng, result.T.ravel()).reshape(result.shape[::-1])
    return result


def _call_method(b: Builder, function: Any, /, *args: Value, **kwargs: Value) -> Value:
    return call_method(b, function.__name__, *args, **kwargs)


_DEFINITIONS: tuple[Any, ...] = (
    *(_random, _standard_normal, _standard_exponential, _integers, _choice, permutation),
    *(_shuffle, _permuted, dirichlet, multinomial, *DISTRIBUTIONS),
)
for _name, _definition in {
    **dict.fromkeys(("multivariate_normal", "multivariate_hypergeometric")),
    **{x.__name__.lstrip("_"): x for x in _DEFINITIONS},
}.items():
    _method = getattr(np.random.Generator, _name)
    method_alias(RandomSource, _name, _method)
    if _definition:
        kernel_for(_method)(_definition)
    if _definition not in (_shuffle, _permuted):  # NumPy's would change their arguments.
        DELEGATES[_method] = _call_method
