"""Random numbers, in the very stream that NumPy would give. See `tilery.draws`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tilery import draws
from tilery.frontend.builder import Builder
from tilery.frontend.captures import capture
from tilery.frontend.library.exceptions import Deferred, run_in_python
from tilery.frontend.registry import call, implements, kernel_for, method_alias
from tilery.frontend.scalars.convert import scalar
from tilery.frontend.values import RandomSource, Scalar, Static, Value
from tilery.ir.statements import Call
from tilery.ir.types import of_dtype


def _c(name: str, result: type, *args: Any) -> Any:
    """Calls a C function. A generator is passed as the address of its state."""


@implements(_c)
def _call_c(b: Builder, name: Static, result: Static, *args: Value) -> Value:
    address = capture(b, draws.reference("functions", name.value))
    operands = (arg.items[0] if isinstance(arg, RandomSource) else arg for arg in (address, *args))
    drawn = b.fresh("drawn", of_dtype(np.dtype(result.value)))
    b.emit(Call((drawn,), name.value, tuple(scalar(x).expr for x in operands), foreign=True))
    return call(b, result, Scalar.numpy(drawn))


def _legacy() -> Any:
    """The generator behind the functions of `np.random`."""


def _spare() -> Any:
    """`draws.legacy.spare`."""


@implements(_legacy)
def _capture_legacy(b: Builder) -> Value:
    return RandomSource((capture(b, draws.reference("legacy", *draws.STATE)),))


implements(_spare)(lambda b: capture(b, draws.reference("legacy", "spare")))


@implements(np.random.seed)
def _seed(b: Builder, seed: Value) -> None:
    _capture_legacy(b)  # so that its lock is held
    run_in_python(b, Deferred(type(None), draws.seed, (seed,)))


def _sample(size: Any, dtype: Any, draw: Callable[[], Any]) -> Any:
    if size is None:
        return draw()
    out = np.empty(size, dtype)
    for index in np.ndindex(out.shape):
        out[index] = draw()
    return out


def _scale(scale: Any) -> float:
    if np.signbit(float(scale)) and scale == scale:
        raise ValueError("scale < 0")
    return float(scale)


def _random(rng: Any, size: Any = None, dtype: Any = np.float64) -> Any:
    name = "random_standard_uniform"
    if np.dtype(dtype) == np.float32:
        return _sample(size, dtype, lambda: float(_c(name + "_f", np.float32, rng)))
    if np.dtype(dtype) != np.float64:
        raise TypeError("Unsupported dtype for random")
    return _sample(size, dtype, lambda: _c(name, float, rng))


def _between(rng: Any, low: Any, high: Any, size: Any) -> Any:
    start, width = float(low), float(high) - float(low)
    if not np.isfinite(width):
        raise OverflowError("Range exceeds valid bounds")
    return _sample(size, float, lambda: _c("random_uniform", float, rng, start, width))


def _uniform(rng: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    width = float(high) - float(low)
    if np.isfinite(width) and np.signbit(width):
        raise ValueError("high - low < 0")
    return _between(rng, low, high, size)


def _normal(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    mean, deviation = float(loc), _scale(scale)
    return _sample(size, float, lambda: _c("random_normal", float, rng, mean, deviation))


def _standard_normal(rng: Any, size: Any = None) -> Any:
    return _sample(size, float, lambda: _c("random_standard_normal", float, rng))


def _exponential(rng: Any, scale: Any = 1.0, size: Any = None) -> Any:
    mean = _scale(scale)
    return _sample(size, float, lambda: _c("random_exponential", float, rng, mean))


def _bounded(rng: Any, low: Any, high: Any, size: Any, endpoint: bool, masked: bool) -> Any:
    least, bound = (0, int(low)) if high is None else (int(low), int(high))
    span = np.uint64(np.int64(bound) - least - (not endpoint))
    mask = span
    for shift in (1, 2, 4, 8, 16, 32):
        mask |= mask >> shift

    def draw() -> Any:
        if least > bound or (least == bound and not endpoint):
            raise ValueError("low >= high")
        return _c("random_bounded_uint64", np.int64, rng, least, span, mask, np.int32(masked))

    return _sample(size, np.int64, draw)


def _integers(
    rng: Any, low: Any, high: Any = None, size: Any = None, *, endpoint: bool = False
) -> Any:
    return _bounded(rng, low, high, size, endpoint, False)


for _method in (_random, _uniform, _normal, _standard_normal, _exponential, _integers):
    method_alias(RandomSource, _method.__name__.lstrip("_"), _method)


def _legacy_gauss() -> float:
    """Marsaglia's polar method, which gives two deviates at a time."""
    spare = _spare()
    if spare[0]:
        left_over = float(spare[1])
        spare[0] = spare[1] = 0
        return left_over
    while True:
        x, y = 2.0 * _random(_legacy()) - 1.0, 2.0 * _random(_legacy()) - 1.0
        square = x * x + y * y
        if 0 < square < 1:
            factor = np.sqrt(-2.0 * _c("log", np.float64, square) / square)
            spare[0], spare[1] = 1, factor * x
            return float(factor * y)


@kernel_for(np.random.random, np.random.random_sample)
def _legacy_random(size: Any = None) -> Any:
    return _random(_legacy(), size)


@kernel_for(np.random.rand)
def _rand(*shape: int) -> Any:
    return _legacy_random(shape or None)


@kernel_for(np.random.uniform)
def _legacy_uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    return _between(_legacy(), low, high, size)


@kernel_for(np.random.standard_normal)
def _legacy_standard_normal(size: Any = None) -> Any:
    return _sample(size, float, _legacy_gauss)


@kernel_for(np.random.randn)
def _randn(*shape: int) -> Any:
    return _legacy_standard_normal(shape or None)


@kernel_for(np.random.normal)
def _legacy_normal(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    mean, deviation = float(loc), _scale(scale)
    return _sample(size, float, lambda: mean + deviation * _legacy_gauss())


@kernel_for(np.random.randint)
def _randint(low: Any, high: Any = None, size: Any = None) -> Any:
    drawn = _bounded(_legacy(), low, high, size, False, True)
    return int(drawn) if size is None else drawn
