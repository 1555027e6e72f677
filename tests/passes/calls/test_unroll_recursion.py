from tests.support.oracle import assert_same, lowered
from tilery.ir.statements import Call
from tilery.ir.visit import statements


def steps(n, x):
    if n < 2:
        return n, x
    count, y = steps(n - 1, x + 1)
    return count + steps(n - 2, x)[0], y / (n - 9)


def test_each_call_does_the_work_of_two():
    for n in range(11):
        assert_same(steps, n, 0.5)
    body = lowered(steps, 1, 0.5)[0].functions[1].body
    assert [stmt.levels for stmt in statements(body) if isinstance(stmt, Call)] == [2] * 4
