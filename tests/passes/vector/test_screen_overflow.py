"""A lane's overflow is still found behind the screen, and an idle lane's is still ignored."""

import numpy as np
import pytest

from tests.frontend.sources import define
from tests.support.oracle import assert_same, compiled, lowered
from tilery.ir.expressions import Op, Reduce
from tilery.ir.statements import If
from tilery.ir.visit import statements

SOURCE = """
def f(a, b):
    out = np.zeros_like(a)
    for i in range(len(a)):
        x, y, steps = int(a[i]), int(b[i]), 0
        while x & 1 and steps < 1:
            x = {step}
            steps += 1
        out[i] = x
    return out
"""
ODD = [sign * (2**n + by) for n in (29, 31, 32, 60, 61, 62) for by in (-1, 1) for sign in (1, -1)]


@pytest.mark.parametrize("step", ["3 * x + 1", "x * -5", "x * y", "x + y", "x - y"])
def test_only_an_active_lane_overflows(step):
    f, ones = define(SOURCE.format(step=step)), np.ones(40, np.int64)
    code = statements(lowered(f, ones, ones)[0].functions[0].body)
    screens = [x.condition for x in code if isinstance(x, If) and isinstance(x.condition, Reduce)]
    assert any(x.op is Op.OR and x.value.op is Op.NE for x in screens)
    for x in ODD:
        for y in x, -x, 3:
            a, b = ones.copy(), ones.copy()
            a[[7, 21]], b[[7, 21]] = (x, -(2**63)), y
            if -(2**63) <= eval(step) < 2**63:
                assert_same(f, a, b)
            else:
                with pytest.raises(OverflowError):
                    compiled(f)(a, b)
