"""Generators that are consumed once, and so are inlined."""

import numpy as np
import pytest

import tilery
from tests.support.oracle import assert_same, compiled, lowered
from tilery.ir.statements import Call, For, While
from tilery.ir.visit import walk


def above(values, least):
    for x in values:
        if x < 0:
            return "negative"
        if x > least:
            yield x
    return "all"


def differences(values):
    last = None
    for x in values:
        if last is not None:
            yield x - last
        last = x


def framed(values, log):
    log.append(1)
    yield -1
    how = yield from above(values, 1)
    log.append(2 if how == "all" else 3)
    yield from (7, 8.5)


def scaled(values, factor):
    return (factor * x for x in values)


def pipelines(a, stop):
    log, found = [], []
    stream = differences(differences(scaled(a, 2)))
    lazy = framed(a, log)
    log.append(0)
    for k, x in enumerate(lazy):
        if k == stop:
            break
        if k % 3 == 2:
            continue
        found.append(x)
    else:
        log.append(4)
    shift = 1
    late = map(abs, (x + shift for x in a))
    if stop > 2:
        shift = 5
    pairs = [(x, y) for x in above(a, 3) for y in above(a, 3)]
    total = sum(stream) if stop else max(stream, default=0)
    return log, found, total, list(late), pairs, any(x > 5 for x in above(a, 0))


@pytest.mark.parametrize("values", [[], [2], [1, 4, 9, 2, 6], [5, -1, 7]])
@pytest.mark.parametrize("stop", [0, 2, 99])
def test_pipelines_are_lazy_and_can_be_left(values, stop):
    assert_same(pipelines, np.array(values, float), stop)


def test_a_pipeline_is_one_counted_loop():
    def f(a):
        stream = differences(scaled(a, 2))
        return sum(stream)

    program = lowered(f, np.ones(4), parallel=False)[0]
    kinds = {type(node) for node in walk(program.functions[0].body)}
    assert For in kinds
    assert not kinds & {While, Call}


def test_a_generator_cannot_leave_compiled_code():
    def f(a):
        return differences(a)

    with pytest.raises(tilery.CompileError, match="cannot leave compiled code"):
        compiled(f)(np.ones(3))


def runs(values):
    start = None
    for k, x in enumerate(values):
        if start is None:
            start = k if x else None
        elif not x:
            yield start, k
            start = None


def test_a_type_that_a_test_rules_out_is_not_yielded():
    def f(a):
        mixed = [None if x == 0 else k if x == 1 else (k,) for k, x in enumerate(a)]
        found = [x for x in mixed if x is not None and x != 3]
        plain = [x[0] if isinstance(x, tuple) else x for x in found]
        last, seen = None, []
        for x in mixed:
            if last is not None:
                last = x
                seen.append(last)  # It may be None again.
            if x is None:
                continue
            last = x
            seen.append(np.array([0 if isinstance(x, tuple) else x]))
        return np.array([start for start, _ in runs(a)]), np.array(plain), seen

    assert_same(f, np.array([0, 1, 2, 0, 0, 1, 0, 2]))
