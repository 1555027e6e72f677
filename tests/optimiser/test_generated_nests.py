"""Generated nests against CPython, with tiles and thresholds so small that every path runs."""

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, note, settings
from hypothesis import strategies as st
from optimiser import nests
from optimiser.probes import EAGER, assert_optimised_path_runs, fired

from oracle import assert_same
from tilery.remarks import Topic

EXPECTED = {
    "any_nest": {Topic.THREADING, Topic.VECTORISATION},
    "contraction": {Topic.REGISTER_TILING, Topic.THREADING},
    "stencil": {Topic.TIME_TILING},
    "pipeline": {Topic.STORAGE_FOLDING},
}


def check(lines, dtype, order):
    kernel = nests.define(lines)
    for threads, (n, m) in zip((3, 2, 5, 1), [(19, 21), (22, 9), (1, 4), (0, 1)], strict=True):
        args = nests.arguments(n, m, dtype, order)
        assert_same(kernel, *args, threads=threads, **EAGER)
    assert_optimised_path_runs(kernel, *nests.arguments(19, 21, dtype, order))
    return fired(kernel, *args, **EAGER)


@pytest.mark.parametrize("family", EXPECTED)
def test_nests_give_cpythons_bits(family):
    seen = set()

    @settings(
        max_examples=12,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )
    @given(
        getattr(nests, family)(),
        st.sampled_from([np.float64, np.float32, np.int32]),
        st.sampled_from("CCF"),
    )
    def run(lines, dtype, order):
        note("\n".join(lines))
        seen.update(check(lines, dtype, order))

    run()
    assert seen >= EXPECTED[family]
