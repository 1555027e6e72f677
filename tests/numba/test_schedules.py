"""Integers that wrap cost no optimisation: loops get the schedules that Python's rules give."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.oracle import options_of
from tilery import pipeline
from tilery.abi.signature import sig_of
from tilery.numba.dialect import NUMBA


def product(a, b, c):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                c[i, j] += a[i, k] * b[k, j]


def stencil(u, v, n):
    for i in range(1, n - 1):
        for j in range(1, u.shape[1] - 1):
            v[i, j] = (u[i + 1, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1]) / 4


def sparse(starts, columns, data, x, y):
    for i in range(len(starts) - 1):
        total = 0.0
        for k in range(starts[i], starts[i + 1]):
            total += data[k] * x[columns[k]]
        y[i] = total


def scale(x, y):
    for i in range(len(x)):
        y[i] = 2 * x[i]


def decisions(function, *args, **options):
    _, remarks = pipeline.lower(
        function, tuple(map(sig_of, args)), replace(options_of(), **options)
    )
    return [(remark.topic, remark.done) for remark in remarks]


MATRIX, VECTOR, INDICES = np.ones((3, 3)), np.ones(3), np.ones(3, np.int32)


@pytest.mark.parametrize(
    ("function", "args"),
    [
        (product, [MATRIX] * 3),
        (stencil, [MATRIX, MATRIX, 3]),
        (sparse, [INDICES, INDICES, VECTOR, VECTOR, VECTOR]),
    ],
)
def test_a_nest_has_the_same_schedule(function, args):
    expected = decisions(function, *args)
    assert expected
    assert decisions(function, *args, dialect=NUMBA) == expected


def test_unsigned_subscripts_are_affine():
    def signed(x, y, k):
        for i in range(len(y)):
            y[i] = x[i + k]

    def unsigned(x, y, k):
        for i in range(len(y)):
            y[np.uint64(i)] = x[np.uint64(i) + np.uint64(k)]

    args = (VECTOR, VECTOR, 1)
    assert decisions(unsigned, *args, dialect=NUMBA) == decisions(signed, *args)


def test_a_counter_of_a_narrow_type_is_affine_behind_a_guard():
    narrow = decisions(scale, VECTOR, VECTOR, dialect=NUMBA, local_types=(("i", np.dtype("u2")),))
    assert narrow == decisions(scale, VECTOR, VECTOR)
