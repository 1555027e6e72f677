"""`np.fft`, through the loops of NumPy's own pocketfft."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilery.abi.inner_loops import named_ufunc
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import NONE, Scalar, Value, constant, extent, integer
from tilery.frontend.library.arrays.conversion import as_array
from tilery.frontend.library.arrays.definitions import Axes, Ints, NDArray, Out, kernel, native
from tilery.frontend.library.arrays.inner_loops import Traits, run_loop
from tilery.frontend.library.arrays.nests import copy, fill
from tilery.frontend.library.arrays.shapes import axis_index
from tilery.frontend.library.numpy_traits import ffts_that_ignore_out
from tilery.frontend.library.scalars.inner_loops import OUTSIDE, loop_for, obey_errstate
from tilery.frontend.objects.array import Array, allocate
from tilery.frontend.objects.tuples import spread
from tilery.ir import build
from tilery.ir.expressions import Const, Expr

_MODULE = "numpy.fft._pocketfft_umath"
_SIGNATURES = ("(n),()->(m)", "(m),()->(n)")
_SWAPPED = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}
_IGNORE_OUT = ffts_that_ignore_out()
_HFFT_USES_OUT = "hfft" not in _IGNORE_OUT
_TRAITS = Traits(lambda n, m: build.mul(build.max_(n, m), 20.0))


def transform(a: Any, name: str, n: Any, axis: Any, norm: Any, is_inverse: bool) -> Any:
    """Apply `fft`, `ifft`, `rfft` or `irfft`. An inverse is the one that is scaled by default."""


@native(transform)
def _transform(
    b: Builder, a: Array, name: str, n: Expr, axis: Axes, norm: str | None, is_inverse: bool
) -> Array:
    message = "Invalid number of FFT data points ({}) specified."
    b.check(expr_builders.le(1, n), ValueError, message, n)
    if norm not in _SWAPPED:
        b.fail(
            ValueError, f'Invalid norm value {norm}; should be "backward", "ortho" or "forward".'
        )
    along = axis_index(b, axis, a.rank)
    real = np.result_type(np.empty(0, a.dtype).real.dtype, 1.0)
    dtype = real if name == "irfft" else np.result_type(a.dtype, 1j)
    length = expr_builders.add(build.shr(n, 1), 1) if name == "rfft" else n
    shape = [length if k == along else size for k, size in enumerate(a.shape)]
    factor = _factor(b, n, real, _SWAPPED[norm] if is_inverse else norm)

    names = ("rfft_n_even", "rfft_n_odd") if name == "rfft" else (name,)
    ufunc = named_ufunc(_MODULE, names[0])
    if not ufunc or ufunc.signature not in _SIGNATURES:
        b.refuse(f"NumPy {np.__version__} lacks the loop '{names[0]}' that this needs", OUTSIDE)
    try:
        dtypes = ufunc.resolve_dtypes((a.dtype, int if factor.kind.python else real, dtype))
    except TypeError as error:
        b.fail(TypeError, str(error))
    rows = (*(k for k in range(a.rank) if k != along), along)
    source = a if a.dtype == dtypes[0] else copy(b, a, dtypes[0])
    operands = source.transposed(rows), as_array(b, convert.operand(b, factor, dtypes[1]))
    result = allocate(b, dtypes[2], shape, a.order)

    is_empty = expr_builders.eq(a.shape[along], 0)  # The loop of `irfft` would read an element.
    with b.when(is_empty):
        fill(b, result, lambda at: convert.scalar(constant(0)))
    for parity, own in enumerate(names):
        applies = build.eq(build.and_(n, len(names) - 1), parity)
        with b.when(build.and_(applies, build.not_(is_empty))):
            loop = loop_for(b, (_MODULE, own), dtypes)
            obey_errstate(b, run_loop(b, loop, operands, [result.transposed(rows)], _TRAITS))
    return result if result.dtype == dtype else copy(b, result, dtype)


def _factor(b: Builder, n: Expr, real: np.dtype[Any], norm: str | None) -> Scalar:
    """Return the scale of a forward transform. Its type takes part in the choice of a loop."""
    if norm in (None, "backward"):
        return convert.scalar(constant(1))
    size: Value = convert.cast(Scalar.numpy(n), real)
    return convert.scalar(
        call(b, np.reciprocal, call(b, np.sqrt, size) if norm == "ortho" else size)
    )


def _length(a: Any, n: Any, axis: Any) -> Any:
    return a.shape[axis] if n is None else n


def _real_length(a: Any, n: Any, axis: Any) -> Any:
    return (a.shape[axis] - 1) * 2 if n is None else n


@kernel(np.fft.fft)
def _fft(a: NDArray, n: Any = None, axis: Any = -1, norm: Any = None, out: Out = None) -> Any:
    return transform(a, "fft", _length(a, n, axis), axis, norm, False)


@kernel(np.fft.ifft)
def _ifft(a: NDArray, n: Any = None, axis: Any = -1, norm: Any = None, out: Out = None) -> Any:
    return transform(a, "ifft", _length(a, n, axis), axis, norm, True)


@kernel(np.fft.rfft)
def _rfft(a: NDArray, n: Any = None, axis: Any = -1, norm: Any = None, out: Out = None) -> Any:
    return transform(a, "rfft", _length(a, n, axis), axis, norm, False)


@kernel(np.fft.irfft)
def _irfft(a: NDArray, n: Any = None, axis: Any = -1, norm: Any = None, out: Out = None) -> Any:
    return transform(a, "irfft", _real_length(a, n, axis), axis, norm, True)


def _swapped(norm: Any) -> Any:
    return "forward" if norm in (None, "backward") else None if norm == "forward" else norm


@kernel(np.fft.hfft)
def _hfft(a: NDArray, n: Any = None, axis: Any = -1, norm: Any = None, out: Any = None) -> Any:
    length, swapped = _real_length(a, n, axis), _swapped(norm)
    return np.fft.irfft(np.conjugate(a), length, axis, swapped, out if _HFFT_USES_OUT else None)


@kernel(np.fft.ihfft)
def _ihfft(a: NDArray, n: Any = None, axis: Any = -1, norm: Any = None, out: Out = None) -> Any:
    return np.conjugate(transform(a, "rfft", _length(a, n, axis), axis, norm, True))


def _steps(
    b: Builder, a: Array, s: Value | None, axes: Ints, *, ends_real: bool
) -> list[tuple[Value, Value]]:
    """Return the length and the axis of each transform."""
    lengths = None if s is None else list(spread(b, s))
    if axes is None:
        axes = tuple(range(-(a.rank if lengths is None else len(lengths)), 0))
    if not isinstance(axes, tuple):
        b.fail(TypeError, "the axes must be a sequence")
    if lengths is not None and len(lengths) != len(axes):
        b.fail(ValueError, "Shape and axes have different lengths.")
    if not axes:
        b.refuse("a transform over no axes cannot be compiled", OUTSIDE)
    if lengths is None and not all(-a.rank <= axis < a.rank for axis in axes):
        b.fail(IndexError, f"an axis is out of bounds for array of dimension {a.rank}")

    def length(given: Value, axis: int) -> Value:
        if given == NONE or not -a.rank <= axis < a.rank:
            return given
        n = convert.index(b, given)
        return integer(b.let(expr_builders.select(expr_builders.eq(n, -1), a.shape[axis], n)))

    if lengths is not None:
        return [(length(n, axis), constant(axis)) for n, axis in zip(lengths, axes, strict=True)]
    sizes = [a.shape[axis] for axis in axes]
    if ends_real:
        sizes[-1] = b.let(expr_builders.mul(expr_builders.sub(sizes[-1], 1), Const(2)))
    return [(extent(n), constant(axis)) for n, axis in zip(sizes, axes, strict=True)]


def _over_axes(
    first: Any, middle: Any, last: Any, default_axes: Ints, uses_out: bool
) -> Callable[..., Value]:
    """Return a transform over several axes, which begins or ends with a real one if it is given."""

    def run(
        b: Builder,
        a: Array,
        s: Value | None = None,
        axes: Ints = default_axes,
        norm: Value = NONE,
        out: Value = NONE,
    ) -> Value:
        steps: Sequence[tuple[Value, Value]] = _steps(b, a, s, axes, ends_real=bool(last))
        functions = [middle] * len(steps)
        functions[-1 if last else 0] = last or first or middle
        result: Value = a
        for function, (n, axis) in zip(functions, steps if last else steps[::-1], strict=True):
            is_given_out = uses_out and (function is last or not last)
            result = call(b, function, result, n, axis, norm, out if is_given_out else NONE)
        return result

    return run


for _suffix, _axes in (("n", None), ("2", (-2, -1))):
    for _name, _parts in {
        "fft": (None, np.fft.fft, None),
        "ifft": (None, np.fft.ifft, None),
        "rfft": (np.fft.rfft, np.fft.fft, None),
        "irfft": (None, np.fft.ifft, np.fft.irfft),
    }.items():
        _uses_out = _name + _suffix not in _IGNORE_OUT
        native(getattr(np.fft, _name + _suffix))(_over_axes(*_parts, _axes, _uses_out))


def _shifted(x: Any, axes: Any, sign: int) -> Any:
    chosen = tuple(range(x.ndim)) if axes is None else axes if isinstance(axes, tuple) else (axes,)
    return np.roll(x, tuple(sign * (x.shape[axis] // 2) for axis in chosen), chosen)


@kernel(np.fft.fftshift)
def _fftshift(x: NDArray, axes: Ints = None) -> Any:
    return _shifted(x, axes, 1)


@kernel(np.fft.ifftshift)
def _ifftshift(x: NDArray, axes: Ints = None) -> Any:
    return _shifted(x, axes, -1)


def _spacing(n: Any, d: Any) -> Any:
    if not isinstance(n, (int, np.integer)):
        raise ValueError("n should be an integer")
    return 1.0 / (n * d)


@kernel(np.fft.fftfreq)
def _fftfreq(n: Any, d: Any = 1.0) -> Any:
    spacing = _spacing(n, d)
    if n < 0:
        raise ValueError("negative dimensions are not allowed")
    counts = np.arange(int(n))
    return np.where(counts <= (int(n) - 1) // 2, counts, counts - int(n)) * spacing


@kernel(np.fft.rfftfreq)
def _rfftfreq(n: Any, d: Any = 1.0) -> Any:
    spacing = _spacing(n, d)
    return np.arange(int(n) // 2 + 1) * spacing
