"""The passes on arrays make about as many calls for each statement, however many there are."""

import cProfile
import pstats

import numpy as np
import pytest

from tests.frontend.sources import define
from tests.support.oracle import assert_same, remarks_of
from tilery import frontend
from tilery.abi.signature import sig_of
from tilery.passes.arrays.assume_no_broadcast import assume_no_broadcast
from tilery.passes.arrays.fusion import inline_producers as inlining
from tilery.passes.arrays.fusion.fuse_loops import fuse_loops
from tilery.passes.scalar.simplify import simplify
from tilery.passes.scalar.uniquify_names import uniquify_names

LINES = {
    "one chain": "w = w * {k}.5",
    "separate updates": "w[1:] += {k}.5 * w[:-1]",
    "shared temporaries": "e = np.exp(w * {k}.5); w[:] = e * e[::-1]",
}


def kernel(line, count):
    lines = [line.format(k=k) for k in range(count)]
    return define("\n    ".join(["def f(w):", *lines, "return w"]))


def calls_to_fuse(function):
    program = frontend.translate(function, (sig_of(np.ones(3)),), fastmath=False)
    code = simplify(assume_no_broadcast(simplify(uniquify_names(program.functions[0])), []))
    with cProfile.Profile() as profile:
        fuse_loops(inlining.inline_producers(code, []), [])
    return pstats.Stats(profile).total_calls


@pytest.fixture
def short_readers(monkeypatch):
    monkeypatch.setattr(inlining, "_MAX_READER_NODES", 30)


@pytest.mark.parametrize("shape", LINES)
def test_ten_times_the_temporaries_take_about_ten_times_the_work(shape, short_readers):
    few, many = (calls_to_fuse(kernel(LINES[shape], count)) for count in (6, 60))
    assert many < 15 * few


def test_a_long_reader_takes_in_no_more(short_readers):
    function = kernel(LINES["one chain"], 12)
    assert_same(function, np.arange(5.0))
    assert any("very long" in remark.message for remark in remarks_of(function, np.ones(5)))
