import numpy as np
import pytest

from tests.frontend.sources import define
from tests.support.oracle import assert_same, compiled


class Diverged(Exception):
    def __init__(self, step, *, value):
        super().__init__(step, value)


@pytest.mark.parametrize(
    "statement",
    [
        "raise ValueError",
        "raise KeyError('{braces} and %s stay')",
        "raise ValueError(k, x)",
        "raise RuntimeError(f'step {k}: {x:.2f} {x!r:>{k}}')",
        "raise ValueError('at %d of %s' % (k, x) + '!')",
        "raise ValueError('at {} of {x}'.format(k, x=x))",
        "assert x < 0",
        "assert x < 0, f'{x} is not negative'",
        "raise 5",
    ],
)
def test_raise(statement):
    f = define(f"""
        def f(a):
            for k, x in enumerate(a):
                if x > 2:
                    {statement}
                a[k] = 0
    """)
    a = np.array([1.0, 2.5, 3.0])
    with pytest.raises(Exception) as expected:
        f(a.copy())
    assert assert_same(f, a).args == expected.value.args


def test_an_exception_class_of_the_users():
    def f(x):
        raise Diverged(3, value=x * 2)

    assert assert_same(f, 1.5).args == (3, 3.0)


def test_print(capsys):
    def f(a, n):
        total = 0
        for k in range(n):
            print(k, total, f"{a[k]:5.1f}", None, (k, 1j), sep="|", end=";\n")
            total += a[k]
        print(a, [k for k in range(n)], "done: " + str(n))  # noqa: C416

    a = np.array([1.5, 2.25], np.float32)
    f(a, 2)
    expected = capsys.readouterr().out
    compiled(f)(a, 2)
    assert capsys.readouterr().out == expected
