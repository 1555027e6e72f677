import numpy as np

from tests.support.oracle import assert_same, lowered
from tilery.ir.statements import If, Store
from tilery.ir.visit import statements


def test_an_extreme_that_stays_in_memory_is_stored_only_when_it_changes():
    def f(low, high, steps):
        for t in range(9, len(low)):
            for v in steps:
                low[t] = min(low[t], low[t - v] + 1)
                high[t] = max(high[t - v] - 1, high[t])

    rng = np.random.default_rng(0)
    low = np.where(rng.random(50) < 0.2, np.nan, rng.random(50) * 9)
    args = low, rng.integers(0, 9, 50), np.array([3, 0, 1, 8])
    assert_same(f, *args)
    code = statements(lowered(f, *args)[0].functions[0].body)
    rare = (stmt.then.body[0] for stmt in code if isinstance(stmt, If) and stmt.rare)
    assert {stmt.buffer.name for stmt in rare if isinstance(stmt, Store)} >= {"low", "high"}
