"""The run-time tests of overlap are compared with the sets of bytes themselves."""

import itertools
import random

import numpy as np

from tilery.analysis.integers.constants import evaluate
from tilery.analysis.overlap import apart, elements_apart
from tilery.ir.build import TRUE
from tilery.ir.expressions import Buffer, Const, Var
from tilery.ir.statements import Bind
from tilery.ir.types import ADDRESS, INT16, OWNER


def view(address, shape, strides, *, is_constant):
    """Return a view and its bytes. A stride that is no constant is named by its value."""
    steps = tuple(Const(x) if is_constant() else Var(str(x)) for x in strides)
    start, buffer = Const(address, type=ADDRESS), Buffer("a", INT16, len(shape))
    offsets = [int(np.dot(at, strides)) for at in itertools.product(*map(range, shape))]
    declaration = Bind(buffer, Const(0, type=OWNER), start, tuple(map(Const, shape)), steps)
    return declaration, [address + offset + byte for offset in offsets for byte in (0, 1)]


def holds(test):
    return evaluate(test, lambda x: Const(int(x.name)) if isinstance(x, Var) else None) == TRUE


def test_a_test_that_holds_means_that_no_byte_is_shared():
    rng, distinct, separate = random.Random(0), 0, 0

    def any_view():
        rank = rng.randint(1, 3)
        shape = rng.choices([0, 1, 2, 2, 3, 3], k=rank)
        strides = rng.choices([2, 2, 2, -2, 0, 1, 3, 4, 6, -6, 12, 18], k=rank)
        return view(rng.randrange(100, 140), shape, strides, is_constant=lambda: rng.random() < 0.6)

    for _ in range(1500):
        (a, of_a), (b, of_b) = any_view(), any_view()
        if holds(elements_apart(a)):
            distinct += 1
            assert len(set(of_a)) == len(of_a), a
        if holds(apart(a, b)):
            separate += 1
            assert set(of_a).isdisjoint(of_b), (a, b)
    assert min(distinct, separate) > 500


def test_every_order_of_a_dense_array_has_distinct_elements():
    for shape in (3, 4, 2), (1, 4, 2), (3, 1, 1):
        for axes, constant in itertools.product(itertools.permutations(range(3)), (True, False)):
            array = np.empty(shape, np.int16).transpose(axes)[::-1]
            declaration, _ = view(500, array.shape, array.strides, is_constant=lambda c=constant: c)
            assert holds(elements_apart(declaration))
