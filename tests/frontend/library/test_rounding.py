"""`round` where the power of ten is not a float."""

import numpy as np

from tests.support.oracle import assert_same


def test_many_digits():
    def rounded(x, digits):
        return round(float(x), digits), round(x, digits)

    rng = np.random.default_rng(0)
    for digits in [*range(-330, 330), *range(305, 324)]:
        for shift in rng.integers(-1, 18, 3).tolist():
            assert_same(rounded, np.float64(f"{rng.normal():.17f}e{shift - digits}"), digits)
    for x in (2.0**-24, 5e22, 1.5e23, -0.0, 1.7e308, 5e-324, np.inf, np.nan):
        for digits in (23, -23, -308, 323, 1000, -1000):
            assert_same(rounded, np.float64(x), digits)
