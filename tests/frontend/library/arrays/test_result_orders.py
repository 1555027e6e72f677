"""Results whose memory order, or strides, depend on lengths that are known only at run time."""

import numpy as np
import pytest

from tests.frontend.library.arrays.snippets import SAMPLES, check, function_of
from tests.support.oracle import compiled, lowered
from tilery import UnsupportedValueError
from tilery.ir.printer import show


@pytest.mark.parametrize(
    "snippet",
    [
        "t = f + m[:n]; t.ravel()[0] = 99; t, np.concatenate((f[:n], f[-n:]))",
        "np.divmod(f, m[:n])[0], (f + m[:n]) * m[:n]",
        "np.lib.stride_tricks.as_strided(r, (3, 3), (n * 8, k * 8)) * 2",
        "np.where(m[: n + int(m[0, 0] > 9)] > 0, f, 1)",
        "t = m[n - 1 : n] * 2; f + t, f[:, n : n + 1].copy() * m[0]",
    ],
)
def test_an_axis_of_length_one_has_no_say_in_the_order(snippet):
    for n in (1, 3):
        check(snippet, n=n)


def test_a_slice_that_is_broadcast_among_operands_of_one_order_is_a_limit():
    kernel, f = compiled(function_of("f[:, :n] * m[0]")), SAMPLES["f"]
    assert kernel(f, SAMPLES["m"], 4).flags.f_contiguous
    with pytest.raises(UnsupportedValueError, match="memory order"):
        kernel(f, SAMPLES["m"], 1)


def test_a_result_that_is_only_stored_is_not_tested():
    program = lowered(function_of("m[:] = f[:, :n] * m[0]"), SAMPLES["f"], SAMPLES["m"], 4)[0]
    assert "memory order" not in show(program)


def test_a_reshaped_view_never_gets_a_wrong_order():
    kernel = compiled(function_of("a.reshape(i, j, k, i, j, k, -1)"))
    with pytest.raises(UnsupportedValueError, match="rare order"):
        kernel(np.zeros((32, 2, 2), order="F"), 2, 2, 2)


def test_a_new_array_that_is_empty_has_strides_of_zero():
    for n in (0, 2):
        check("t = m[:n] * 2; t.strides, t.T.strides, m[:n].strides", n=n)
