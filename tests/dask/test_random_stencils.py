"""Whenever a halo is derived for a generated kernel, CPython confirms that it is enough."""

import linecache

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import tilery
from tests.support.oracle import assert_equal
from tilery.dask.halo import Stencil

SIZE = 90
ARRAYS = st.permutations("uvw")
SUBSCRIPTS = st.sampled_from(["i", "i - 2", "i + 1", "max(i - 3, 1)", "min(i + 3, n - 2)"])
CONDITIONS = st.sampled_from(["True", "i > 3", "i != n - 4", "i < 4 or i > n - 6", "u[i] > 0.5"])


@st.composite
def statements(draw):
    a, b, c = draw(ARRAYS)
    x, y = draw(st.integers(0, 3)), draw(st.integers(1, 3))
    loop = (
        f"for i in range({x + 2}, n - {y}):\n"
        f"            if {draw(CONDITIONS)}:\n"
        f"                {a}[{draw(SUBSCRIPTS)}] = {b}[{draw(SUBSCRIPTS)}] - {c}[i]"
    )
    edges = [f"{a}[{x}] = {b}[{y}]", f"{a}[-{y}] = {b}[-{x + 1}]", f"{a}[:2] = {b}[2:4]"]
    others = [f"{a}[{y}:] += {a}[:-{y}] * {b}[{y}:]", f"{a}, {b} = {b}, {a}"]
    return draw(st.sampled_from([loop, loop, *edges, *others]))


def define(body, steps):
    lines = "".join(f"        {line}\n" for line in body)
    text = (
        "def kernel(u):\n    n, v, w = len(u), u * 2, u * u\n"
        f"    for _ in range({steps}):\n{lines}    return u + 3 * v + 5 * w\n"
    )
    linecache.cache["<stencil>"] = (len(text), None, text.splitlines(True), "<stencil>")
    exec(compile(text, "<stencil>", "exec"), scope := {})
    return scope["kernel"]


def test_a_derived_halo_is_enough():
    u, depths = np.random.default_rng(0).random(SIZE), []

    @settings(max_examples=40)
    @given(st.lists(statements(), min_size=1, max_size=3), st.integers(1, 2))
    def check(body, steps):
        function = define(body, steps)
        try:
            halo = Stencil(tilery.njit(function), [None], {0: u.dtype}, u.shape, {0}).halo(0)
        except tilery.CompileError as error:
            assert "no halo is enough" in str(error)
            return
        depths.append(halo.depth)
        whole, size = function(u.copy()), max(*halo, 1)
        for start in (0, 40, SIZE - size):
            first = max(start - halo.depth, 0)
            part = function(u[first : start + size + halo.depth].copy())
            assert_equal(part[start - first :][:size], whole[start : start + size])

    check()
    assert len(depths) > 20 and max(depths) > 4
