"""Calls NumPy's own methods of a generator under the GIL, where no definition takes the call.

The type of the result is that of a trial with valid parameters of the same ranks.
"""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from tilery.frontend.core import convert
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import NONE, RandomSource, Scalar, Tuple, Value, constant, integer
from tilery.frontend.library.arrays.conversion import as_array, is_sequence
from tilery.frontend.library.arrays.definitions import known
from tilery.frontend.library.arrays.delegation import Example, call_python
from tilery.frontend.library.arrays.shapes import integers
from tilery.frontend.library.random.sources import LegacySource, spare
from tilery.frontend.library.scalars.dtypes import dtype_of
from tilery.frontend.library.scalars.inner_loops import OUTSIDE
from tilery.frontend.objects.array import Array
from tilery.runtime import draws

_EXTENT = 2  # Each axis of a trial has this length, so that probabilities of a half sum to 1.
_VALID: dict[str, float] = {"p": 0.5, "pvals": 0.5, "low": 0, "left": 0, "high": 1}
_VALID |= {"nsample": 1, "mode": 1, "replace": 1}  # Any other parameter may be 2.
# NumPy makes floats of a sequence that is given for any other parameter.
_COUNTS = ("low", "high", "n", "ngood", "nbad", "nsample", "colors")
_POPULATIONS = (("choice", "a"), ("permutation", "x"))
_REAL = np.dtype(np.float64)


def call_method(b: Builder, name: str, rng: Value, /, *args: Value, **kwargs: Value) -> Value:
    """Return what the method of this name gives. It changes none of its arguments."""
    assert isinstance(rng, RandomSource)
    is_legacy = rng.of is np.random.RandomState
    method = getattr(np.random.RandomState(0) if is_legacy else np.random.default_rng(0), name)
    label = f"np.random.{name}" if is_legacy else f"Generator.{name}"
    try:
        given = inspect.signature(method).bind(*args, **kwargs).arguments
    except TypeError as error:
        b.fail(TypeError, f"{label}(): {error}")
    if given.pop("out", NONE) != NONE:
        b.refuse(f"{label}() cannot be compiled with this `out`", "Assign it instead: out[...] =")
    is_shared = is_legacy and len(rng.items) == 1
    if is_shared:
        call(b, spare, constant("legacy"))  # This has it lent, and restored by an undo.

    def run(*values: Value) -> Value:
        named = {key: _argument(b, name, key, x) for key, x in zip(given, values, strict=True)}
        trial = {key: _stand_in(b, key, x) for key, x in named.items()}
        if "low" in trial and trial.get("high") is None:  # Then it is the upper bound.
            trial["low"] = _stand_in(b, "high", named["low"])
        try:
            examples = [Example(method(**trial))]
        except (TypeError, ValueError, IndexError, NotImplementedError):
            examples = []  # So will the call itself.
        function = draws.call_legacy if is_shared else draws.call_method
        leading = [constant(name)] if is_shared else [constant(name), rng.items[0]]
        return call_python(b, function, leading, named, examples, label)

    return each(b, run, *given.values())


def _argument(b: Builder, name: str, key: str, value: Value) -> Value:
    if key == "size" and value != NONE:
        return Tuple(tuple(map(integer, integers(b, value))))
    if key == "dtype":
        dtype = dtype_of(b, value)
        return value if value in (constant(int), constant(bool)) else constant(dtype)
    is_real = key not in _COUNTS and (name, key) not in _POPULATIONS
    return as_array(b, value, _REAL if is_real else None) if is_sequence(value) else value


def _stand_in(b: Builder, key: str, value: Value) -> Any:
    """Return a valid argument of the same type."""
    valid, value = _VALID.get(key, _EXTENT), convert.plain(value)
    if key == "size" and isinstance(value, Tuple):
        return (_EXTENT,) * len(value.items)
    if key == "axis" or not isinstance(value, Scalar | Array):
        return known(b, value, key)
    if isinstance(value, Scalar):
        return value.cls(valid) if key != "p" else valid
    dtype = np.float64 if key in ("p", "pvals") and value.dtype.kind in "biu" else value.dtype
    return np.full((_EXTENT,) * value.rank, valid, dtype).transpose(np.argsort(value.order))


@implements(np.random.default_rng)
def _default_rng(b: Builder, seed: Value = NONE) -> Value:
    if isinstance(seed, LegacySource):
        b.refuse("np.random.default_rng() of a RandomState cannot be compiled", OUTSIDE)
    if isinstance(seed, RandomSource):
        return seed
    return RandomSource((_new_state(b, draws.new_generator, seed, "np.random.default_rng"),))


@implements(np.random.RandomState)
def _random_state(b: Builder, seed: Value = NONE) -> Value:
    label, example = "np.random.RandomState", Example(draws.spare_of(draws.new_random_state(0)))
    state = _new_state(b, draws.new_random_state, seed, label)
    with b.within("spare"):
        return LegacySource((state, call_python(b, draws.spare_of, [state], {}, [example], label)))


def _new_state(b: Builder, make: Any, seed: Value, label: str) -> Value:
    if b.translation.has_device:
        b.refuse(f"{label}() cannot be compiled for a GPU", OUTSIDE)
    if isinstance(seed, RandomSource):
        b.fail(TypeError, "a generator is no seed")
    return call_python(b, make, [seed], {}, [Example(make(0))], label)
