"""A variable that holds an array or a list only on some paths has no memory on the others."""

import numpy as np
import pytest

from tests.frontend.sources import define
from tests.support.oracle import assert_same

A = np.arange(40.0) % 5


@pytest.mark.parametrize("result", ["w", "[w, w]", "(w, 1) if c < 2 else None"])
def test_an_absent_list_is_not_read_on_the_way_out(result):
    f = define(f"""
        def f(c):
            w = None
            if c:
                w = [c, 1]
            return {result}
    """)
    for c in range(3):
        assert_same(f, c)


def test_an_absent_list_is_not_read_to_be_printed(capsys):
    def f(c):
        w = None
        if c:
            w = [c], 2
        print(w)

    for c in range(2):
        assert_same(f, c)
    assert capsys.readouterr().out == "None\n" * 2 + "([1], 2)\n" * 2


@pytest.mark.parametrize(
    ("made", "used"),
    [
        ("a * 2", "w[0]"),
        ("np.ones(50)", "w[1]"),
        ("np.array(2.0)", "w[()]"),
        ("(a * 2, 1)", "w[0][0]"),
        ("[1.0, 2.0]", "len(w)"),
    ],
)
def test_absent_memory_is_not_read_ahead_of_its_branch(made, used):
    f = define(f"""
        def f(a, c):
            s, w = 0.0, None
            if c:
                w = {made}
            for i in range(len(a)):
                if a[i] > 0:
                    if w is not None:
                        s += {used}
            return s, w
    """)
    for c in range(2):
        assert_same(f, A, c)
