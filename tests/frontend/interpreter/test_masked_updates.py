"""Updates through a mask, which gather and scatter nothing."""

import numpy as np
import pytest

from tests.passes.stages import array_passes_only, arrays_built
from tests.support.oracle import assert_same

pytestmark = pytest.mark.usefixtures(array_passes_only.__name__)
RNG = np.random.default_rng(0)


def updates(a, b, counts, mask, scale):
    a[mask] = -(a[mask] ** 2) + 2 / scale * np.sqrt(abs(b[mask]))
    b[(b > 0) & ~mask] *= a[(b > 0) & ~mask]
    counts[mask] += 1
    counts[a < -scale] = a[a < -scale]
    a[mask] = b[mask]


def test_only_the_picked_elements_change():
    def arguments(shape, mask_shape=None):
        a, b = RNG.normal(size=(2, *shape))
        return a, b, np.zeros(shape, np.uint8), RNG.random(mask_shape or shape) < 0.5

    a, b, counts, mask = arguments((5, 19))
    a[:], b[0, :3] = abs(a) / 9, (0.0, -0.0, 1e-300)
    assert_same(updates, a, b, counts, mask, 9.0)
    assert_same(updates, a, a, counts, mask, 9.0)
    assert_same(updates, a[:4], a[1:], counts[:4], mask[:4], 9.0)
    assert_same(updates, *arguments((0, 3)), 9.0)
    assert isinstance(assert_same(updates, *arguments((4, 3), (4, 2)), 0.0), IndexError)
    assert isinstance(assert_same(updates, a, b[1:], counts, mask, 0.0), ZeroDivisionError)
    assert isinstance(assert_same(updates, a, b, counts[:1], mask, 9.0), IndexError)
    assert 1 not in arrays_built(updates, a, b, counts, mask, 9.0)


def test_other_selections_are_still_gathered():
    def f(a, n, mask, other):
        n[mask] = 2 ** n[mask]
        a[mask] = a[other] + 1
        a[mask] = a[mask] - a[mask].sum()
        a[mask] = a[mask] * a[:2]
        size = len(a)
        n[mask & ~(size > 0)] += 1

    mask, other = np.array([True, False, True]), np.array([False, True, True])
    assert assert_same(f, np.arange(3.0), np.array([1, -1, 2]), mask, other) is None


def test_an_update_in_place_keeps_its_casting_rule():
    def f(n):
        n[n > 1] += 0.5

    assert isinstance(assert_same(f, np.arange(3)), TypeError)
