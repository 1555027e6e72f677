import numpy as np
import pytest

import tilery
from tests.support.oracle import assert_same, compiled

EVENS = range(0, 8, 2)


def test_a_range_is_an_argument_a_global_and_a_result():
    def f(a, places, flag):
        total = sum(a[k] for k in places)
        return total, 3 in places, 1 << 50 in range(0, 1 << 60, 3), places[::-1] if flag else EVENS

    for places in (range(3), range(5, -1, -2), range(0), range(9)):
        assert_same(f, np.arange(6.0), places, True)
    assert_same(f, np.arange(6.0), range(2), False)
    with pytest.raises(OverflowError, match="'places' does not fit"):
        compiled(f)(np.arange(6.0), range(1 << 70), True)


def test_check_gives_a_range_no_identity():
    assert "agrees" in str(tilery.check(tilery.njit(lambda r: (r, r, [r])), range(4)))
