"""What the model records of a static control part, and why it rejects one."""

import numpy as np
import pytest

from benchmarks.case import dominant, rand
from benchmarks.suites import loops
from tests.schedule.probes import EAGER, assert_optimised_same, fired, remarks
from tests.support.oracle import assert_same
from tilery.ir.printer import show
from tilery.polyhedral.dependences import Dependences
from tilery.polyhedral.detect import Reason
from tilery.remarks import Topic


def details(kernel, *args, done=True, **options):
    found = remarks(kernel, *args, **options)
    return [r.detail for r in found if r.topic is Topic.SCOP and r.done == done]


def test_a_loop_that_steps_down_by_two_is_affine():
    def f(a):
        for i in range(len(a) - 1, 0, -2):
            a[i] = a[i - 1] * 2

    for n in range(5):
        assert_same(f, rand(n), **EAGER)
    (scop,) = details(f, rand(9))
    assert not Dependences(scop).carried_by(scop.root)


def test_a_nest_whose_deepest_loop_does_nothing():
    def f(n, a, x, y):
        for i in range(n):
            for j in range(n):
                for k in range(n):
                    _ = a[j, k] * x[k]
            y[i % 3] *= y[0] - x[i % 3]

    assert_same(f, 5, rand(5, 5), rand(5), rand(6), **EAGER)


def two_nests(n, A, x, where):
    for i in range(1, n):
        for j in range(i):
            if j + 2 < i:
                A[i, j] = A[i - 1, j] + x[where[j]]
    for i in range(n):
        x[i] *= 2.0


def test_a_part_records_its_loops_conditions_and_accesses():
    (scop,) = details(two_nests, 3, rand(4, 4), rand(4, dtype=np.float32), np.zeros(4, np.int16))
    assert scop.depth == 2
    assert [show(parameter) for parameter in scop.parameters] == ["n"]
    assert [[buffer.name for buffer in group] for group in scop.alias_sets] == [["A", "x", "where"]]
    first, second = scop.statements
    assert [(show(x.node.start), show(x.node.stop)) for x in first.loops] == [
        ("1", "n"),
        ("0", "i"),
    ]
    assert len(first.conditions) == 5 and len(second.conditions) == 2
    accesses = {(a.buffer.name, a.write, a.element_size, all(a.affine)) for a in first.accesses}
    assert accesses == {
        ("A", False, 8, True),
        ("A", True, 8, True),
        ("where", False, 2, True),
        ("x", False, 4, False),
    }
    lines = [line.strip() for line in str(scop).splitlines()]
    assert {"for 0 <= j < i", "read A[i - 1, j] (8 bytes)", "may alias: A, x, where"} <= set(lines)


def test_dependences_have_carriers_and_distances():
    (scop,) = details(loops.time_warp, rand(3), rand(3), rand(4, 4))
    dependences = Dependences(scop)
    outer, inner = scop.loops
    (down,), (across,) = dependences.carried_by(outer), dependences.carried_by(inner)
    assert dependences.distances(down, outer.var).reach == 1
    assert dependences.distances(down, inner.var).least == 0
    assert dependences.distances(across, inner.var).least == 1


def searches(a):
    for i in range(len(a)):
        if a[i] > 1.0:
            return i
    return -1


def prints(a):
    for i in range(len(a)):
        print(a[i])


def settles(a):
    while a[0] > 0.5:
        for i in range(len(a)):
            a[i] *= 0.5


@pytest.mark.parametrize(
    ("kernel", "reason", "line"),
    [(searches, Reason.EARLY_EXIT, 3), (prints, Reason.HOST_CALL, 2), (settles, Reason.WHILE, 1)],
)
def test_a_rejection_has_a_reason_and_a_line(kernel, reason, line):
    (rejection,) = details(kernel, rand(3), done=False)
    assert rejection.reason is reason
    assert rejection.loc.line == kernel.__code__.co_firstlineno + line


def test_a_nest_inside_a_rejected_loop_is_still_optimised():
    assert Topic.VECTORISATION in fired(settles, rand(30), **EAGER)
    assert_optimised_same(settles, rand(30), **EAGER)


def test_past_its_budget_a_nest_runs_as_written():
    (rejection,) = details(loops.lu, dominant(9), done=False, isl_operations=200)
    assert rejection.reason is Reason.OVER_BUDGET
    assert_same(loops.lu, dominant(9), isl_operations=200)


def test_a_serial_loop_says_what_holds_it_back():
    def prefix(a):
        for i in range(1, len(a)):
            a[i] += a[i - 1]

    (remark,) = (r for r in remarks(prefix, rand(3)) if r.topic is Topic.THREADING)
    assert not remark.done and "'a'" in remark.message
