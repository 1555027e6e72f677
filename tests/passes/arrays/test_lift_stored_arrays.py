import numpy as np
import pytest

from tests.support.oracle import assert_same, remarks_of
from tilery.remarks import Topic


class Reaction:
    def __init__(self, u, v, out):
        self.u, self.v, self.out, self.time = u, v, out, 0.0

    def step(self):
        self.out[1:-1] = self.u[2:] + self.u[:-2] - 2 * self.u[1:-1]
        self.u = self.u + 0.25 * self.out - self.v
        self.time += 1
        self.v += self.u * self.v - self.out


def react(u, v, out, steps):
    models = [Reaction(u, v, out), None]
    for _ in range(steps):
        for model in models:
            if model is not None:
                model.step()
    return models[0].u, models[0].time


def test_fields_on_the_heap_build_no_temporaries():
    u = np.arange(9.0) ** 2
    remarks = [x for x in remarks_of(react, u, u, u, 3) if x.topic is Topic.INLINING]
    assert len(remarks) >= 6 and all(x.done for x in remarks)


@pytest.mark.parametrize(
    "views",
    [
        lambda a: (a[:9], a[9:18], a[18:]),
        lambda a: (a[:9], a[9:18], a[:9]),
        lambda a: (a[:9], a[9:18], a[10:19]),
        lambda a: (a[:9], a[9:18], a[8:17]),
        lambda a: (a[:9], a[9:10], a[18:]),
        lambda a: (a[:0], a[:0], a[:0]),
    ],
)
def test_fields_that_overlap_or_broadcast(views):
    assert_same(react, *views(np.sqrt(np.arange(27.0))), 3)


def replaced_through_an_alias(u, which):
    models = [Reaction(u, u, u), Reaction(u, u, u)]
    first, other = models[0], models[which]
    first.u = first.u * 2
    other.u = u + 1
    total = first.u + first.v
    if which:
        other.v = first.v = total * 3
    return total + first.v


def test_a_store_through_another_reference_is_seen():
    for which in (0, 1):
        assert_same(replaced_through_an_alias, np.arange(4.0), which)
