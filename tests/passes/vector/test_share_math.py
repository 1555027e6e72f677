"""A long formula calls one copy of each large function, and keeps its bits."""

import numpy as np
import pytest

from tests.frontend.sources import define
from tests.support.oracle import assert_equal, compiled, lowered


def formula(count):
    terms = " + ".join(f"np.sin(x * {k + 2}) ** 2" for k in range(count))
    return define(f"def f(x):\n    return {terms}")


def copies(function, x):
    return [f for f in lowered(function, x)[0].functions if ".shared" in f.name]


@pytest.mark.parametrize("x", [0.3, np.array([*np.linspace(-3, 1e9, 40_000), np.nan, -0.0])])
def test_a_long_formula(x):
    f = formula(32)
    assert {copy.source_name for copy in copies(f, x)} == {"sin"}
    sin = compiled(lambda x: np.sin(x))
    assert_equal(compiled(f)(x), sum(np.square(sin(x * (k + 2))) for k in range(32)))


def test_a_short_formula_stays_in_line():
    assert not copies(formula(8), 0.3)
