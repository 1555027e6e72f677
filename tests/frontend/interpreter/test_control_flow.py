import numpy as np
import pytest

from tests.support.oracle import assert_same

VALUES = np.array([3.0, -1.5, 4.0, 1.0, -5.0, 9.0, 2.0])


def stepped(start, stop, step):
    total, k = 0, -99
    for k in range(start, stop, step):
        total = total * 3 + k
    return total, k, len(range(start, stop, step))


@pytest.mark.parametrize("step", [1, 2, 5, -1, -3, 0])
def test_a_step_that_is_known_only_at_run_time(step):
    for start, stop in [(0, 7), (7, 0), (7, 9), (9, 7), (-4, 4), (3, 3)]:
        assert_same(stepped, start, stop, step)


def test_constant_steps():
    def f(start, stop):
        total = i = j = k = 0
        for i in range(start, stop, 3):
            total = total * 2 + i
        for j in range(stop, start, -1):
            total = total * 2 + j
        for k in reversed(range(start, stop, 4)):
            total = total * 2 + k
        return total, i, j, k

    for start, stop in [(0, 7), (7, 0), (7, 8), (-4, 4), (3, 3)]:
        assert_same(f, start, stop)


def test_ranges_at_the_ends_of_int64():
    for bounds in [(2**63 - 3, 2**63 - 1, 5), (-(2**63) + 2, -(2**63), -7)]:
        assert assert_same(lambda a, b, c: sum(1 for _ in range(a, b, c)), *bounds) == 1


def test_assigning_to_the_loop_variable_or_its_bound_does_not_steer_the_loop():
    def f(n):
        total = 0
        for i in range(n):
            n -= 1
            i += 10
            total += i
        return total, i, n

    assert_same(f, 4)
    assert isinstance(assert_same(f, 0), UnboundLocalError)


def test_break_continue_and_else():
    def f(a, limit):
        seen = 0
        for k in range(len(a)):
            if a[k] < 0:
                continue
            if a[k] > limit:
                break
            seen += 1
        else:
            seen = -seen
        return seen, k

    for limit in (0.0, 3.5, 100.0):
        assert_same(f, VALUES, limit)


def test_a_loops_else_may_leave_the_loop_around_it():
    def f(n):
        while n < 100:
            for d in range(2, n):
                if n % d == 0:
                    break
            else:
                break
            n += 1
        else:
            return -1
        return n

    assert [assert_same(f, n) for n in (8, 24, 98)] == [11, 29, -1]


def test_a_variable_is_unbound_only_on_some_paths():
    def f(a, limit):
        for k in range(len(a)):
            if k > 0:
                a[k] += last  # noqa: F821
            last = a[k]  # noqa: F841
            if a[k] > limit:
                found = k
        return found

    assert_same(f, VALUES, 0.0)
    assert isinstance(assert_same(f, VALUES, 99.0), UnboundLocalError)


def test_del():
    def f(flag):
        x = 1
        if flag:
            del x
        return x

    assert assert_same(f, False) == 1
    assert isinstance(assert_same(f, True), UnboundLocalError)


def test_operands_are_evaluated_lazily_and_in_order():
    def note(log, k):
        log[0] = log[0] * 10 + k
        return k

    def f(log, a, k):
        inside = k < len(a) and a[k] > 0
        chain = note(log, 1) < note(log, k) < note(log, 3)
        a[note(log, 4)] = note(log, 5)
        a[note(log, 6)] += note(log, 7)
        return inside, chain, 0 if k == 0 else 10 // k, (y := k + 1) * y

    for k in (0, 2, 9):
        assert_same(f, np.zeros(1, np.int64), VALUES, k)


def test_a_value_is_read_before_a_later_operand_changes_it():
    def bump(a):
        a[0] += 100
        return 1

    def f(a):
        a[0], a[1] = a[1], a[0]
        a[0] += bump(a)
        return a[0] + bump(a)

    assert_same(f, VALUES)


def test_arrays_that_are_swapped_and_rebound():
    def f(u, v, steps):
        for _ in range(steps):
            for i in range(len(v)):
                v[i] = u[i % len(u)] * 2 + 1
            u, v = v, u
        w = np.ones(2) if steps > 2 else u
        for _ in range(steps):
            longer = np.zeros(len(w) + 1)
            longer[-1] = w[0] + w[-1]
            w = longer
        return u, w

    for steps in range(4):
        assert_same(f, VALUES, np.zeros(10)[::2], steps)


def test_a_variable_may_hold_arrays_of_different_dtypes():
    def f(a, b, flag):
        chosen = a if flag else b
        chosen[0] = 2.75
        return chosen[0] / 3, chosen

    for flag in (True, False):
        assert_same(f, VALUES, np.arange(3), flag)


def test_none_until_the_first_iteration():
    def f(a):
        best = None
        for x in a:
            if best is None or x > best:
                best = x
        return best

    assert assert_same(f, VALUES) == 9
    assert assert_same(f, VALUES[:0]) is None


def test_branches_on_constant_arguments_are_pruned():
    def f(a, weights=None, mode="sum"):
        if mode == "other":
            return {"cannot": "compile"}
        total = 0.0
        for k in range(len(a)):
            total += a[k] if weights is None else a[k] * weights[k]
        return total if mode in ("sum", "total") else total / len(a)

    assert_same(f, VALUES)
    assert_same(f, VALUES, VALUES, "mean")


def test_results_of_different_types():
    def f(a, which):
        if which == 0:
            return a
        if which == 1:
            return 1, 2.5
        if which == 2:
            return "text"

    for which in range(4):
        assert_same(f, VALUES, which)


def test_an_array_from_one_iteration_keeps_its_own_shape():
    def f(n):
        kept = None
        for k in range(n):
            fresh = np.ones(k)
            if k == 2:
                kept = fresh
        return kept, fresh

    assert_same(f, 5)
