import numpy as np

from tests.support.oracle import assert_same, lowered
from tilery.ir.expressions import Binary, Op
from tilery.ir.statements import If, Store
from tilery.ir.visit import statements, walk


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


def test_the_first_or_best_element_of_a_flat_array_takes_a_branch_and_no_division():
    def f(a):
        best, place = -np.inf, -1
        for i, x in enumerate(a.flat):
            if x > best or (place == -1 and not np.isnan(x)):
                best, place = x, i
        return best, place

    a = np.random.default_rng(0).choice([np.nan, -np.inf, -0.0, 0.0, 1.0, 2.0], (6, 5, 7))
    for part in a, a[::-1, 1:], a[:, :0], a[:, :, :1], np.minimum(a, -np.inf), a * np.nan:
        assert_same(f, part)
    body = lowered(f, a)[0].functions[0].body
    assert any(isinstance(x, If) and x.rare for x in statements(body))
    assert not any(isinstance(x, Binary) and x.op in (Op.MOD, Op.FLOORDIV) for x in walk(body))
