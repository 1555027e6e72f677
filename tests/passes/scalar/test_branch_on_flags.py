import numpy as np

from tests.support.oracle import assert_same, lowered
from tilery.ir.printer import show


def test_a_state_machine_tests_its_flag_once():
    def f(prices, fee):
        cash, held = 0.0, False
        for p in prices:
            if p < 0.3 and not held and p > fee:
                cash, held = cash - p / 3, True
            elif held and p > 0.6:
                cash, held = cash + p / 3, False
        return cash, held

    prices = np.random.default_rng(0).random(101)
    for count in (0, 1, 2, 100, 101):
        assert_same(f, prices[:count], 0.1)
    assert "if ~held:" in show(lowered(f, prices, 0.1)[0])
