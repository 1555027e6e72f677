"""Results whose memory order, or strides, depend on lengths that are known only at run time."""

import random
from itertools import permutations

import numpy as np
import pytest

from tests.frontend.library.arrays.snippets import SAMPLES, check, function_of
from tests.support.oracle import compiled, lowered, options_of
from tilery import UnsupportedValueError
from tilery.abi.binding import parameter_names
from tilery.abi.models.arrays import ArraySig
from tilery.api.kernel import Kernel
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


def test_the_code_for_a_rare_order_is_compiled_once_a_call_needs_it():
    def scaled(f, v, n):
        return f[:, :n] * v

    kernel, f, v = compiled(scaled), SAMPLES["f"], SAMPLES["m"][0]
    for n, entries in ((4, 1), (1, 2), (4, 2), (1, 2)):
        assert kernel(f, v, n).strides == scaled(f, v, n).strides
        assert len(kernel._entries) == entries


def test_both_versions_come_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TILERY_CACHE_DIR", str(tmp_path))
    function, args = function_of("f[:, :n] * m[0]"), (SAMPLES["f"], SAMPLES["m"], 1)
    for _ in range(2):
        assert Kernel(function, options_of(), cache=True)(*args).flags.c_contiguous
        monkeypatch.setattr("tilery.pipeline.lower", None)


def counted(f, v, counts, widths):
    strides = 0
    for k in widths:
        counts[0] += 1
        strides += (f[:, :k] * v).strides[0]
    return strides


def printed(f, v, counts, widths):
    print("once")
    return counted(f, v, counts, widths)


def drawn(f, v, counts, widths):
    return np.random.random() + random.random() + counted(f, v, counts, widths)


@pytest.mark.parametrize("function", [counted, printed, drawn])
def test_a_call_that_meets_a_rare_order_late_has_each_effect_once(function, capsys):
    def outcome(run):
        np.random.seed(0)
        random.seed(0)
        counts = np.zeros(1)
        result = run(SAMPLES["f"], SAMPLES["m"][0], counts, np.array([4, 1, 4]))
        return result, counts[0], capsys.readouterr().out

    assert outcome(compiled(function)) == outcome(function)


@pytest.mark.parametrize(
    "snippet",
    [
        "np.add(f, m[:n])",
        "p = int(f[0, 0]); np.add(f[p:, p:], m[p:, p:])",
        "p = int(f[0, 0]); f[:, :p] * v[:p]",
    ],
)
def test_the_first_code_has_only_the_usual_order(snippet):
    function = function_of(snippet)
    args = [(SAMPLES | {"n": 2})[name] for name in parameter_names(function.__code__)]
    assert isinstance(lowered(function, *args)[0].result, ArraySig)


def test_slices_that_vary_may_be_broadcast_if_their_arrays_differ():
    for rows in (3, 2):
        check(
            "np.add(f[int(v[0] > 9) + 1 :], m[int(v[0] > 9) + 1 :])", m=SAMPLES["m"][:rows].copy()
        )


def test_a_result_that_is_only_stored_is_not_tested():
    program = lowered(function_of("m[:] = f[:, :n] * m[0]"), SAMPLES["f"], SAMPLES["m"], 4)[0]
    assert "CallDeclined" not in show(program)


def test_a_reshaped_view_never_gets_a_wrong_order():
    kernel = compiled(function_of("a.reshape(i, j, k, i, j, k, -1)"))
    with pytest.raises(UnsupportedValueError, match="rare order"):
        kernel(np.zeros((32, 2, 2), order="F"), 2, 2, 2)


def test_a_strided_view_has_the_order_of_its_strides_values():
    strided, a = "np.lib.stride_tricks.as_strided", np.arange(120.0).reshape(10, 12)
    for n in (1, 2):
        windows = f"p, q = a.strides; {strided}(a, (3, 3, 2, 4), (p, q, n * p, n * q)) * 2"
        check(windows, a=a, n=n)
    check(f"p, q = a.strides; {strided}(a, (3, 3, 2, 4), (p, q, 2 * p, 2 * q)) * 2", a=a)
    for i, j, n in (*permutations((8, 32, 96)), (8, 8, 32), (0, 8, 32)):
        check(f"{strided}(a, (2, 3, 2), (i, j, n)) * 2", a=a, i=i, j=j, n=n)
    kernel = compiled(function_of(f"{strided}(a, (2, 2, 2, 2), (i, j, i, j)) * 2"))
    with pytest.raises(UnsupportedValueError, match="rare memory order"):
        kernel(a, 8, 32)


def test_a_new_array_that_is_empty_has_strides_of_zero():
    for n in (0, 2):
        check("t = m[:n] * 2; t.strides, t.T.strides, m[:n].strides", n=n)
