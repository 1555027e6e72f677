"""`np.fft` has NumPy's bits, dtypes, layouts and exceptions."""

import numpy as np
import pytest

from tests.frontend.library.arrays.snippets import check, listed
from tests.support.oracle import assert_same, compiled

SNIPPETS = """
np.fft.fft(r), np.fft.fft(f32, 7, 0), np.fft.ifft(z, norm="ortho"), np.fft.irfft(f32),
    np.fft.rfft(i8, k + 3, norm="forward"), np.fft.fft(empty, 4)
np.fft.hfft(z), np.fft.ihfft(swapped), np.fft.irfftn(mixed), np.fft.ifft2(gaps, (k, -1))
np.fft.fftshift(m), np.fft.ifftshift(v, 0), np.fft.fftfreq(k + 5, x), np.fft.rfftfreq(8)
np.fft.fft(z, out=z)
np.fft.fftn(m, out=z), np.fft.ifft2(z, out=z), np.fft.irfftn(z[:, :3], out=f),
    np.fft.hfft(z[:, :3], norm="forward", out=m)
np.fft.fft(v, axis=k)
np.fft.fft(v, 3, 1)
np.fft.fft(v, norm="other")
np.fft.fft(empty)
np.fft.rfft(z)
"""


@pytest.mark.parametrize("snippet", listed(SNIPPETS))
def test_bits_and_exceptions(snippet):
    check(snippet)


def spectrum(a):
    return np.fft.rfft2(a)


@pytest.mark.parametrize("shape", [(3, 101, 70), (1, 1, 33), (300, 1, 64), (0, 4, 4)])
def test_rows_are_shared_among_threads(shape):
    assert_same(spectrum, np.random.default_rng(0).normal(size=shape), threads=3)


def test_errstate_is_obeyed():
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        compiled(spectrum)(np.full((2, 4), 1e308))
