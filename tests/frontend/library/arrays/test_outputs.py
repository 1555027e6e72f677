"""`out=` of another dtype than the result's, for functions that are not ufuncs."""

import numpy as np
import pytest

from tests.frontend.library.arrays.snippets import check, function_of, listed
from tests.support.oracle import compiled
from tilery import CompileError, UnsupportedValueError

CAST = """
p = np.zeros((5, 4)); (f32 / 7).sum(0, out=p[0]), (f32 / 7).mean(0, out=p[1]),
    np.cumsum(f32[0] / 7, out=p[2]), i8.max(0, out=p[3]), np.ptp(i8, 0, out=p[4])
p = np.zeros((5, 3), 'i2'); np.einsum('ij->i', i8, out=p[0]), np.matmul(i8, i8[0], out=p[1]),
    m.argmax(1, out=p[2]), np.cumsum(r[:3], out=p[3]), np.take(i64, picks[:3], out=p[4])
np.concatenate((u64 + 2**60, picks), out=np.zeros(12, int))
"""
REJECTED = """
np.dot(m, m[0], out=f32[:, 0].copy())
np.einsum('ij->j', m, out=f32[0])
m.argmax(0, out=f32[0])
np.stack((v, w), out=np.zeros((2, 7), int))
"""


@pytest.mark.parametrize("snippet", listed(CAST))
def test_out_takes_part_as_in_numpy(snippet):
    assert isinstance(check(snippet), tuple | np.ndarray)


@pytest.mark.parametrize("snippet", listed(REJECTED))
def test_each_function_has_its_own_casting_rule(snippet):
    assert isinstance(check(snippet), TypeError | ValueError)


@pytest.mark.parametrize("call", ["m.sum(0, out=i64[0])", "m.std(0, out=i64[0])"])
def test_what_numpy_leaves_in_out_between_steps_is_refused(call):
    with pytest.raises(CompileError, match="float64 cannot be computed into an `out` of int64"):
        check(call)


def test_an_extreme_of_integers_that_would_wrap_in_out_is_a_limit():
    snippet = "np.max(a, 0, out=np.zeros(2, 'i1'))"
    check(snippet, a=np.array([[100, 2], [1, 3]]))
    with pytest.raises(UnsupportedValueError, match="do not fit its `out` of int8"):
        compiled(function_of(snippet))(np.array([[200, 2], [1, 3]]))
