"""Writes read first, however the memory is shared, in optimised code too."""

from itertools import product

import numpy as np
import pytest

from tests.frontend.library.arrays.snippets import check, grid


@pytest.mark.parametrize(
    "snippet",
    ["a[:n] = b[:n]", "a += b", "a[:] = b * 2 + a", "np.subtract(b, a, out=a)", "a[b > 0] = -1"],
)
def test_arguments_that_share_memory(snippet):
    base = grid(200)
    views = [base[:90], base[1:91], base[33:123], base[100:190]]
    for a, b in product(views, repeat=2):
        check(snippet, a=a, b=b, n=70)
    check(snippet, a=base, b=base[::-1], n=200)


@pytest.mark.parametrize(
    "snippet",
    [
        "a[1:, 1:] -= a[:-1, :-1].T",
        "a -= a[i]",
        "a /= a[:, j, None]",
        "a[i], a[j] = a[j], a[i]",
        "a[[i, j]] = a[[j, i]]",
        "a[:] = np.roll(a, 1, 0) + a",
        "t = a * 2; a[i] = 0; t + a",
        "t = a.reshape(-1); t[1:] = a.ravel()[:-1]",
        "t = a + 1; s = t.reshape(-1, n); s[:] = t[::-1].T; t",
    ],
)
def test_views_of_one_array(snippet):
    for i, j in [(0, 5), (5, 5), (-1, 0)]:
        check(snippet, a=grid(37, 37), i=i, j=j, n=37)


def test_a_returned_view_keeps_its_base_alive():
    view = check("(a + 1)[::2, 1:].T", a=np.zeros((300, 300)))
    others = [np.full((300, 300), 7.0) for _ in range(4)]
    assert (view == 1).all() and not any(np.shares_memory(view, other) for other in others)
