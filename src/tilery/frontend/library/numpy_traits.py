"""What differs between the versions and builds of NumPy.

Each trait is found by trying the NumPy that is running, since some change in a patch release and
some depend on the C compiler that built it.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

_BYTES, _INDEX = np.ones(1, np.uint8), np.zeros(1, np.uint64)


def _result(trial: Callable[[], Any]) -> Any:
    """Return what a trial gives, or the exception that it raises."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            return trial()
        except (TypeError, ValueError, OverflowError) as error:
            return error


def _works(trial: Callable[[], Any]) -> bool:
    return not isinstance(_result(trial), Exception)


def _fused(x: float, y: float, z: float) -> float:
    return float(Fraction(x) * Fraction(y) + Fraction(z))


def fuses_normals(draw: Callable[[int], list[float]]) -> tuple[bool, bool]:
    """Return whether the legacy normal draws fuse their sum of squares, and their scaling.

    `draw` gives so many deviates of mean 0.1 and deviation 0.7 from seed 0.
    """
    given, uniform = draw(32), iter((2 * np.random.RandomState(0).random_sample(64) - 1).tolist())
    pairs = [(x, y) for x, y in zip(uniform, uniform, strict=True) if x * x + y * y < 1][:16]
    for in_square in (False, True):
        squares = [_fused(x, x, y * y) if in_square else x * x + y * y for x, y in pairs]
        factors = [math.sqrt(-2 * math.log(square) / square) for square in squares]
        deviates = [f * z for f, (x, y) in zip(factors, pairs, strict=True) for z in (y, x)]
        for in_scaling in (False, True):
            if given == [_fused(0.7, z, 0.1) if in_scaling else 0.7 * z + 0.1 for z in deviates]:
                return in_square, in_scaling
    return False, False


LEAST_REUSED_BYTES = 256 * 1024


@cache
def reuses_temporaries() -> bool:
    """Return whether an operator writes over a large operand that nothing else refers to.

    NumPy must be able to walk the C stack, and to tell a temporary in this version of Python.
    """
    rows = np.zeros((LEAST_REUSED_BYTES // 16, 2))
    return bool((rows.copy("F") + rows).flags.f_contiguous)


@cache
def shares_large_binomials() -> bool:
    """Return whether `np.random` draws them as `Generator` does. Later versions mend only that."""
    old, new = (cls(np.random.MT19937(1)) for cls in (np.random.RandomState, np.random.Generator))
    return np.array_equal(old.binomial(300, 0.3, 50_000), new.binomial(300, 0.3, 50_000))


def ffts_that_ignore_out() -> frozenset[str]:
    """Return the names of the transforms that take `out=`, and yet return a new array."""
    outs = {
        "hfft": np.zeros((2, 2)),
        "irfft2": np.zeros((2, 2)),
        "ifft2": np.zeros((2, 2), complex),
    }
    given = np.ones((2, 2))
    return frozenset(x for x, out in outs.items() if getattr(np.fft, x)(given, out=out) is not out)


# Before 2.4, an array of one element is a number, and rounding returns an array of integers itself.
ONE_ELEMENT_IS_A_NUMBER = _works(lambda: float(_BYTES))
ROUND_RETURNS_INTEGERS = np.round(_BYTES) is _BYTES
SIZE_TAKES_AXES = _works(lambda: np.size(_BYTES, (0,)))
SQUARE_OF_BOOLS_IS_NARROW = (np.ones(1, bool) ** 2).dtype == np.int8

# In 2.3, a quantile that is a Python number is first rounded to the dtype of an array of floats.
QUANTILE_TAKES_DTYPE = np.percentile(np.ones(1, np.float32), np.ones(1, np.int8)).itemsize == 4

# Before 2.5, a lane of NaNs keeps its own dtype even for an array of quantiles.
NAN_LANE_KEEPS_DTYPE = (
    _result(lambda: np.nanquantile(np.full(1, np.nan, "f"), np.ones(1)).itemsize) == 4
)

# Later versions check that a Python int fits.
WHERE_WRAPS = _works(lambda: np.where(True, _BYTES, 300))
CONCATENATE_WRAPS = _works(lambda: np.concatenate((_BYTES, 300), None))

# From 2.6 on, these take uint64 where they need intp.
PUT_TAKES_UINT64 = _works(lambda: np.put(np.zeros(1), _INDEX, 1))
REPEAT_TAKES_UINT64 = _works(lambda: np.repeat(_BYTES, _INDEX))

DIGITIZE_TAKES_NAN = _works(lambda: np.digitize(0, [0, np.nan]))
INTERP_TAKES_NO_SAMPLES = _works(lambda: np.interp([], [], []))
RECIPROCAL_OF_COMPLEX_ZERO = complex(_result(lambda: np.reciprocal(0j)))

# Before 2.5, the search for a key starts from the last key's place. That shows in unsorted data.
_UNSORTED = (0, 1, 3, 2)
SEARCH_STARTS_AT_LAST_PLACE = bool(
    np.searchsorted(_UNSORTED, (2, 3))[1] != np.searchsorted(_UNSORTED, 3)
)

# NumPy does not export these classes.
_ONE, _NO_NUMBERS = np.ones((1, 1)), np.ones((0, 1), int)
EigResult: Any = type(np.linalg.eig(_ONE))
EighResult: Any = type(np.linalg.eigh(_ONE))
QRResult: Any = type(np.linalg.qr(_ONE))
SlogdetResult: Any = type(np.linalg.slogdet(_ONE))
SVDResult: Any = type(np.linalg.svd(_ONE))

# Later versions mend these corners of `np.linalg`.
EIGENVALUES_MAY_BE_REAL = np.linalg.eigvals(_ONE).dtype.kind == "f"
SVD_GIVES_ZERO_A_SIGN = bool(np.linalg.svd(0 * _ONE, hermitian=True).Vh.any())
COND_MAY_BE_COMPLEX = np.iscomplexobj(_result(lambda: np.linalg.cond(1j * _ONE, 1)))
COND_TAKES_NAN = _works(lambda: np.linalg.cond(np.nan * _ONE))
PINV_OF_INTEGERS_IS_FLOAT = np.linalg.pinv(_NO_NUMBERS).dtype.kind == "f"
RANK_TAKES_EMPTY = _works(lambda: np.linalg.matrix_rank(_NO_NUMBERS))

# A C compiler may fuse a multiply-add, as those for macOS on arm64 do.
ARANGE_FUSES = bool(np.arange(0.3, 1, 0.1)[5] != 0.3 + 5 * (0.3 + 0.1 - 0.3))
INTERP_FUSES = bool(np.interp(0.7, (0, 1), (0.1, 0.4)) != (0.4 - 0.1) * 0.7 + 0.1)

_LATE = np.timedelta64(3 << 61, "s")
TIME_SUMS_WRAP = _works(lambda: np.add(_LATE, _LATE))
