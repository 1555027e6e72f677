"""The bit generators, and the C functions of NumPy's that draw from them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import capture
from tilery.frontend.core.convert import scalar
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import RandomSource, Scalar, Static, Value, constant
from tilery.frontend.library.scalars.inner_loops import OUTSIDE
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.exceptions import Deferred, run_in_python
from tilery.ir.intrinsics import Intrinsic, intrinsic
from tilery.ir.statements import NO_EFFECTS, Call
from tilery.ir.types import INDEX, of_dtype
from tilery.runtime import draws

_DRAWS = NO_EFFECTS._replace(draws=True, shares_generator=True)


@dataclass(frozen=True)
class LegacySource(RandomSource):
    """A `RandomState`. One that the kernel has made has its spare deviate as a second item."""

    of: type = np.random.RandomState


def native(name: str, result: type, *args: Any) -> Any:
    """Call a C function. A generator, or an array that it may write, is passed as an address."""


def next_double(rng: Any) -> Any:
    """Return a uniform draw from [0, 1), as NumPy's float."""


def shared(name: str) -> Any:
    """Return the generator behind a module's functions: `draws.legacy` or `draws.standard`."""


def is_legacy(rng: Any) -> Any:
    """Return whether it is a `RandomState`, as behind `np.random`. The answer is a constant."""


def binomial_setup() -> Any:
    """Return the address at which NumPy keeps its set-up from one binomial draw to the next."""


def spare(source: Any) -> Any:
    """Return the array that has the spare normal deviate of a generator, or of one of this name."""


@implements(native)
def _native(b: Builder, name: Static, result: Static, *args: Value) -> Value:
    if not hasattr(draws.functions, name.value):
        b.refuse(f"NumPy {np.__version__} lacks '{name.value}', which this needs", OUTSIDE)
    address = capture(b, draws.reference("functions", name.value))
    is_shared = any(isinstance(x, RandomSource) and x.is_shared for x in args)
    callee = _DRAWS._replace(shares_generator=is_shared)

    def emit(*operands: Value) -> Value:
        drawn = b.fresh("drawn", of_dtype(np.dtype(result.value)))
        values = tuple(x.address if isinstance(x, Array) else scalar(x).expr for x in operands)
        sections = tuple(
            x.section(0, written=isinstance(given, Array))  # A generator's only keeps it alive.
            for x, given in zip(operands[1:], args, strict=True)
            if isinstance(x, Array)
        )
        b.emit(Call((drawn,), name.value, values, sections, callee=callee, foreign=True))
        return call(b, result, Scalar.numpy(drawn))

    return each(b, emit, address, *(x.items[0] if isinstance(x, RandomSource) else x for x in args))


@implements(next_double)
def _next_double(b: Builder, rng: Value) -> Value:
    return call(b, native, constant("random_standard_uniform"), constant(np.float64), rng)


@implements(shared)
def _shared(b: Builder, name: Static) -> Value:
    if name.value == "standard":
        fields = ("own_address", "mirror_address", "watch_address")
        states = (scalar(capture(b, draws.reference("standard", x))).expr for x in fields)
        b.emit(intrinsic(Intrinsic.HOLD_RANDOM, *states, effects=_DRAWS))
    state = capture(b, draws.reference(name.value, *draws.STATE))
    return LegacySource((state,))


implements(is_legacy)(lambda b, rng: constant(rng.of is np.random.RandomState))
implements(binomial_setup)(lambda b: capture(b, draws.reference("binomials", "address")))


@implements(spare)
def _spare(b: Builder, source: Value) -> Value:
    if isinstance(source, LegacySource) and source.items[1:]:
        return source.items[1]
    name = source.value if isinstance(source, Static) else "legacy"
    return capture(b, draws.reference(name, "spare"))


def _seed(name: str, b: Builder, seed: Value) -> None:
    _shared(b, Static(name))  # Its state must be lent.
    if name == "legacy" and isinstance(seed, Scalar) and seed.is_integral:  # A handler sees this.
        fits = expr_builders.in_range(expr_builders.cast(seed.expr, INDEX), 1 << 32)
        b.check(fits, ValueError, "Seed must be between 0 and 2**32 - 1")
    run_in_python(b, Deferred(type(None), draws.seed, (Static(name), seed)))


def seeds(function: object, name: str) -> None:
    implements(function)(partial(_seed, name))


def take_spare(source: Any) -> Any:
    """Return the normal deviate that is left over from the last pair."""
    kept = spare(source)
    left_over = float(kept[1])
    kept[0] = kept[1] = 0
    return left_over
