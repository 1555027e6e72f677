"""What one compilation serves, and the forms that the optimiser is given."""

from itertools import product

import numpy as np
import pytest

from tests.frontend.library.arrays.snippets import check, function_of, grid
from tests.support.oracle import lowered
from tilery.ir.expressions import Select
from tilery.ir.statements import Allocate, Bind, Check, For
from tilery.ir.visit import statements, walk


def body_of(snippet, *args, **options):
    return lowered(function_of(snippet), *args, **options)[0].functions[0].body


def test_every_slice_of_every_short_length():
    bounds = [-(2**63), -5, -3, -1, 0, 1, 2, 5, 2**63 - 1]
    for length, i, j, n in product(range(4), bounds, bounds, [-(2**63), -2, -1, 1, 3, 2**63 - 1]):
        check(
            "a[i:j:n], a[i:], a[:j], a[i:-1], a[1:j], a[i::-1], a[-2:3]",
            a=grid(length),
            i=i,
            j=j,
            n=n,
        )


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_reshape_is_a_view_just_when_numpys_is(order):
    base = grid(4, 6, 8)
    for view in (base, base[::2], base[:, :3], base[:, :, :4], base[::-1, ::-1], base[:, ::2]):
        a = view.transpose(order)
        for i, j in product([1, 2, 3, 4, 6, 8], repeat=2):
            check("t = a.reshape(i, j, -1); t.copy(), t.fill(9)", a=a, i=i, j=j)


def test_lengths_broadcast_or_fail_at_run_time():
    for n, m in product([0, 1, 3], repeat=2):
        check("t = a + b; a[:] = b; t", a=grid(n), b=grid(m))


def test_an_axis_of_length_one_broadcasts_at_compile_time():
    body = body_of("a * b", grid(5, 1), grid(1, 7), optimise=False)
    assert not any(isinstance(node, Check | Select) for node in walk(body))


def test_only_code_that_broadcasts_depends_on_axes_of_length_one():
    def short_axes(snippet):
        return lowered(function_of(snippet), grid(1, 4), grid(3, 4))[0].arguments[0].short_axes

    assert short_axes("a + b") == (0,)
    assert short_axes("a.sum() + b") is None


def test_views_are_index_maps():
    body = body_of("a[1:, ::n].T[::-1, None] + a.diagonal()[i]", grid(5, 5), 1, 2, optimise=False)
    assert sum(isinstance(stmt, Bind) for stmt in statements(body)) == 1


def test_an_update_of_a_part_is_one_nest_in_place():
    found = list(statements(body_of("a[i, 1:-1] *= 2", grid(5, 5), 1, optimise=False)))
    assert sum(isinstance(stmt, For) for stmt in found) == 1
    assert not any(isinstance(stmt, Allocate) for stmt in found)


def test_functions_of_numbers_allocate_nothing():
    body = body_of("np.clip(a, 0, 1) + np.where(a > 0, a, 0) + np.round(a, 1)", np.float64(2))
    assert not any(isinstance(stmt, Allocate) and stmt.dtype for stmt in statements(body))
