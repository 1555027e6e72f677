"""The bit generators, and the C functions of NumPy's that draw from them."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import capture
from tilery.frontend.core.convert import scalar
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.values import RandomSource, Scalar, Static, Value
from tilery.frontend.objects.exceptions import Deferred, run_in_python
from tilery.ir.intrinsics import Intrinsic, intrinsic
from tilery.ir.statements import NO_EFFECTS, Call
from tilery.ir.types import of_dtype
from tilery.runtime import draws

_DRAWS = NO_EFFECTS._replace(draws=True)


def native(name: str, result: type, *args: Any) -> Any:
    """Call a C function. A generator is passed as the address of its state."""


def shared(name: str) -> Any:
    """Return the generator behind a module's functions: `draws.legacy` or `draws.standard`."""


def spare(name: str) -> Any:
    """Return the array in which a shared generator keeps its spare normal deviate."""


@implements(native)
def _native(b: Builder, name: Static, result: Static, *args: Value) -> Value:
    address = capture(b, draws.reference("functions", name.value))
    operands = (arg.items[0] if isinstance(arg, RandomSource) else arg for arg in (address, *args))
    drawn = b.fresh("drawn", of_dtype(np.dtype(result.value)))
    values = tuple(scalar(x).expr for x in operands)
    b.emit(Call((drawn,), name.value, values, callee=_DRAWS, foreign=True))
    return call(b, result, Scalar.numpy(drawn))


@implements(shared)
def _shared(b: Builder, name: Static) -> Value:
    if name.value == "standard":
        fields = ("own_address", "mirror_address")
        states = (scalar(capture(b, draws.reference("standard", x))).expr for x in fields)
        b.emit(intrinsic(Intrinsic.HOLD_RANDOM, *states, effects=_DRAWS))
    return RandomSource((capture(b, draws.reference(name.value, *draws.STATE)),))


implements(spare)(lambda b, name: capture(b, draws.reference(name.value, "spare")))


def _seed(name: str, b: Builder, seed: Value) -> None:
    _shared(b, Static(name))  # Its state must be lent.
    run_in_python(b, Deferred(type(None), draws.seed, (Static(name), seed)))


def seeds(function: object, name: str) -> None:
    implements(function)(partial(_seed, name))


def take_spare(name: str) -> Any:
    """Return the normal deviate that is left over from the last pair."""
    kept = spare(name)
    left_over = float(kept[1])
    kept[0] = kept[1] = 0
    return left_over
