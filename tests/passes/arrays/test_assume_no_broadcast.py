"""A test that no axis is stretched does not copy a large nest over containers."""

import numpy as np

from tests.support.oracle import assert_same, options_of
from tilery import pipeline
from tilery.abi.signature import sig_of
from tilery.ir.expressions import Math
from tilery.ir.visit import walk


def binned(x, y, keys):
    z = x + y
    first, second = {}, {}
    for i in range(len(keys)):
        first[keys[i]] = first.get(keys[i] + 1, 0.0) + z[0]
        second[keys[i], i] = second.get((i, keys[i]), 0.0) + np.arctan(first[keys[i]])
    return z * y, sum(second.values())


def test_a_large_nest_over_containers_is_compiled_once():
    x, keys = np.arange(3.0), np.array([4, 3, 4])
    stages = {}
    pipeline.lower(binned, tuple(map(sig_of, (x, x, keys))), options_of(), stages.__setitem__)
    body = stages["assume_no_broadcast"].functions[0].body
    assert sum(isinstance(node, Math) for node in walk(body)) == 1
    assert_same(binned, x[1:2], x, keys, ulps=4)
