"""Generated nests against CPython, with tiles and thresholds so small that every path runs."""

import numpy as np
import pytest
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st

from tests.schedule import nests
from tests.schedule.probes import EAGER, assert_optimised_same, fired
from tilery.remarks import Topic

EXPECTED = {
    "any_nest": {Topic.THREADING, Topic.VECTORISATION},
    "contraction": {Topic.REGISTER_TILING, Topic.THREADING},
    "stencil": {Topic.TIME_TILING},
    "pipeline": {Topic.STORAGE_FOLDING},
}


def check(lines, dtype, order):
    kernel = nests.define(lines)
    # At the smallest sizes, a subscript such as `n - 1` may wrap and fail the guard.
    for n, m in [(19, 21), (22, 9), (1, 4), (0, 1)]:
        args = nests.arguments(n, m, dtype, order)
        assert_optimised_same(kernel, *args, trap=n > 1, **EAGER)
    return fired(kernel, *args, **EAGER)


@pytest.mark.parametrize("family", EXPECTED)
def test_nests_give_cpythons_bits(family):
    seen = set()

    @settings(max_examples=10, phases=[Phase.generate])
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
