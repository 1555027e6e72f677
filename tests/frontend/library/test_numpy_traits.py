"""Compiled code follows a NumPy whose C compiler fused multiply-adds, as on macOS for arm64."""

import math
from fractions import Fraction

import numpy as np
import pytest

from tests.support.oracle import compiled
from tilery.frontend.library.numpy_traits import fuses_normals

LIBRARY = "tilery.frontend.library."


def fma(x, y, z):
    return float(Fraction(x) * Fraction(y) + Fraction(z))


def unfused(x, y, z):
    return x * y + z


def normals(count, in_square, in_scaling):
    """Draw as NumPy's C code does, with mean 0.1, deviation 0.7 and seed 0."""
    uniform, deviates = np.random.RandomState(0).random_sample, []
    while len(deviates) < count:
        x, y = 2 * uniform() - 1, 2 * uniform() - 1
        if (square := (fma if in_square else unfused)(x, x, y * y)) < 1:
            factor = math.sqrt(-2 * math.log(square) / square)
            deviates += [factor * y, factor * x]
    return [(fma if in_scaling else unfused)(0.7, z, 0.1) for z in deviates]


@pytest.mark.parametrize("traits", [(False, False), (False, True), (True, False), (True, True)])
def test_the_trial_tells_each_way_to_draw_normals(traits):
    assert fuses_normals(lambda count: normals(count, *traits)) == traits


def test_fused_normals(monkeypatch):
    monkeypatch.setattr(LIBRARY + "random.legacy_samplers.FUSES_SQUARES", True)
    monkeypatch.setattr(LIBRARY + "random.legacy_samplers.FUSES_SCALING", True)
    np.random.seed(0)
    assert compiled(lambda: np.random.normal(0.1, 0.7, 40))().tolist() == normals(40, True, True)


def test_fused_arange(monkeypatch):
    monkeypatch.setattr(LIBRARY + "arrays.creation.ARANGE_FUSES", True)
    expected = [fma(i, 0.3 + 0.1 - 0.3, 0.3) for i in range(12)]
    assert expected[5] != 0.3 + 5 * (0.3 + 0.1 - 0.3)  # The trial relies on this.
    assert compiled(lambda x: np.arange(x, 1.45, 0.1))(0.3).tolist() == expected


def test_fused_interp(monkeypatch):
    monkeypatch.setattr(LIBRARY + "arrays.searching.INTERP_FUSES", True)
    expected = fma(0.4 - 0.1, 0.7, 0.1)
    assert expected != (0.4 - 0.1) * 0.7 + 0.1  # The trial relies on this.
    assert compiled(lambda x: np.interp(x, (0, 1), (0.1, 0.4)))(0.7) == expected
