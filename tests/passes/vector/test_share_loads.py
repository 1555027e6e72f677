"""Strided vectors that together read a whole run of elements."""

import numpy as np
import pytest

from tests.support.oracle import assert_same, lowered
from tilery.ir.expressions import Load, Shuffle
from tilery.ir.visit import walk
from tilery.targets.cpu import runnable_models

RNG = np.random.default_rng(0)


def shares(function, *args, **options):
    nodes = walk(lowered(function, *args, **options)[0].functions[0].body)
    return any(isinstance(x, Shuffle) and isinstance(x.a, Load) and x.a.indices for x in nodes)


def interleaved(a, pixels, out):
    for i in range(len(out)):
        gray = pixels[3 * i + 1] * 0.5 + pixels[3 * i + 3] * 0.25 - pixels[3 * i + 2]
        out[i] = max(a[0, 2 * i], a[0, 2 * i + 1]) - a[1, 2 * i + 1] * a[1, 2 * i] + gray


@pytest.mark.parametrize("cpu", runnable_models())
def test_whole_runs_are_loaded_once(cpu):
    for n in 0, 1, 16, 37, 200:
        args = RNG.random((2, 2 * n + 2)), RNG.integers(256, size=3 * n + 1, dtype=np.uint8)
        assert_same(interleaved, *args, np.zeros(n), cpu=cpu)
    assert shares(interleaved, *args, np.zeros(n))


def test_a_run_with_a_gap_is_not_read():
    def gaps(a, out):
        for i in range(len(out)):
            out[i] = a[0, 3 * i] + a[0, 3 * i + 1] + a[1, 3 * i + 2]

    assert not shares(gaps, np.zeros((2, 9)), np.zeros(3))
