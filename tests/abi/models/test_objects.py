import copy
import gc
import logging
import random
import sys
import threading
import time
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import tilery
from tests.support.graphs import assert_same_graph
from tests.support.oracle import compiled
from tilery import CompileError
from tilery.api.specialise import library

MOVES = [(-1, 0), (1, 0.5)]
SEEN, CALLS, LATEST = [], 0, None


class Node:
    def __init__(self, value, following=None):
        self.value, self.following = value, following


@dataclass(frozen=True)
class Settings:
    rate: float
    axis: int = 0


class Slotted:
    __slots__ = ("count", "spare")

    def __init__(self):
        self.count = 0


class Solver:
    def __init__(self, n):
        self.u, self.v, self.time = np.arange(n * 1.0), np.zeros(n), 0
        self.history, self.best = [], None
        self.log, self.huge = logging.getLogger("solver"), [1 << 70]
        self.settings = Settings(0.25)

    def step(self):
        self.v[1:-1] = self.u[1:-1] + self.settings.rate * (self.u[2:] - self.u[:-2])
        self.time += 0.5
        self.history.append(Node((self.time, self.v.sum())))
        if self.best is None or self.time > self.best:
            self.best = self.time
        return self.log


SOLVER = Solver(5)


def chain(n):
    first = None
    for k in range(n):
        first = Node(k, first)
    return first


def test_lists_of_anything_are_read_written_and_returned():
    def f(mixed, rows, pairs, k):
        mixed[0] += 1
        mixed.append(None)
        rows[0].append(rows[1].pop())
        rows.append(rows[0])
        pairs[0] = (pairs[1][0] + "!", pairs[1][1])
        del pairs[1]
        return rows[1], [rows, rows], sum(x * y for x, y in MOVES), mixed[k]

    def arguments(k):
        mixed = [1, 2.5, True, np.float32(0.1), -0.0, "é"]
        return mixed, [[1], [2, 3]], [("a", np.ones(2)), ("b", np.zeros(3))], k

    assert_same_graph(f, lambda: arguments(3))
    assert_same_graph(f, lambda: arguments(99))  # The changes are seen after an exception too.


def test_one_object_under_two_names_has_one_shadow():
    def f(a, b, holder):
        a.append(1)
        holder.value.append(2)
        SEEN.append(3)
        return len(b), a is b

    def arguments(*choices):
        SEEN.clear()
        lists = [[0], [0], [0], SEEN]
        a, b, c = (lists[k] for k in choices)
        return a, b, Node(c)

    for choices in [(0, 1, 2), (0, 0, 2), (0, 1, 1), (0, 3, 2), (0, 1, 2)]:
        assert_same_graph(f, lambda: arguments(*choices), optimise=False)  # noqa: B023


def test_a_method_changes_its_object_and_is_compiled_once():
    kernel = assert_same_graph(Solver.step, lambda: (Solver(6),), calls=3)
    assert len(kernel._entries) == 1


def test_a_global_object_is_changed_by_its_methods():
    def f():
        before = SOLVER.time
        SOLVER.step()
        return before, SOLVER.time, len(SOLVER.history)

    kernel = compiled(f, optimise=False)
    assert [kernel(), kernel()] == [(0, 0.5, 1), (0.5, 1.0, 2)]
    assert SOLVER.best == 1.0


def test_long_chains_and_cycles_cross_without_recursion():
    def f(first, n):
        last = first
        while last.following is not None:
            last = last.following
        for k in range(n):
            last.following = last = Node(k * 0.5)
        last.following = first
        return last

    assert_same_graph(f, lambda: (chain(8000), 8000), optimise=False)


def test_a_copy_of_an_argument_is_returned_whole():
    assert_same_graph(lambda x: copy.deepcopy(x), lambda: (chain(3),), optimise=False)


def test_fields_may_be_missing_added_and_deleted():
    def f(a, b):
        a.count += 1
        a.spare = b.old
        del b.old
        b.new = hasattr(b, "absent")
        return Settings(1.0), SimpleNamespace(a=a, text="x"), {"k": [a], "n": 2}

    assert_same_graph(f, lambda: (Slotted(), SimpleNamespace(old=[1])), calls=2, optimise=False)


def test_dicts_keep_their_class_and_order():
    def f(config, counts, groups, recent, word):
        config["runs"] += 1
        counts[word] += config["step"]
        groups[len(word)].append(word)
        recent.move_to_end(1)
        del recent[2]
        return {key: len(x) for key, x in groups.items()}, config

    def arguments():
        config = {"runs": 0, "step": 2, "name": "x", "file": sys.stdout}
        recent = OrderedDict({1: 0.5, 2: 1.5, 3: None})
        return config, Counter("abca"), defaultdict(list, {3: ["one"]}), recent, "b"

    assert_same_graph(f, arguments, calls=2, optimise=False)


def test_sets_keep_their_order():
    def f(numbers, names):
        order = list(numbers)
        numbers.add(numbers.pop() + 64)
        names.add("c")
        return order, numbers.pop(), {x * 8 for x in numbers}, frozenset(order)

    def arguments():
        numbers = set(range(0, 900, 16))
        numbers -= {32, 160}
        numbers.pop()
        return numbers, {"a", "b"}

    assert_same_graph(f, arguments, calls=2, optimise=False)


def test_a_deque_keeps_its_maximum_length():
    def f(window):
        window.append(window[0] + 0.5)
        return deque(window, 5)

    assert_same_graph(f, lambda: (deque([1, 2], 2),), calls=2, optimise=False)


def test_an_item_that_the_sample_missed_is_found():
    def f(items):
        return list(items)

    items = list(range(50_000))
    items[25_000] = 0.5
    assert compiled(f, optimise=False)(items) == f(items)


def test_unchanged_items_keep_their_objects_and_nothing_leaks():
    def f(items, holder):
        for k in range(len(items)):
            items[k] = items[k] if k else 2.5
        holder.following = holder.value
        return holder

    kernel, text, number = compiled(f, optimise=False), "".join(["a", "b"]), float("1e9")
    items, holder = [1.5, text, number], Node(np.ones(2))
    watched = items, holder, text, number, holder.value
    kernel(items, holder)
    gc.collect()
    before = list(map(sys.getrefcount, watched))
    assert kernel(items, holder) is holder
    assert list(map(sys.getrefcount, watched)) == before
    assert (items[0], items[1] is text, items[2] is number) == (2.5, True, True)


@pytest.mark.filterwarnings("ignore::tilery.FallbackWarning")
def test_an_undone_call_changes_nothing_twice():
    @tilery.jit
    def f(holder, n):
        for _ in range(n):
            holder.value[0] += 1
            holder.following.append(len(holder.following))
            holder.total *= 1000

    holder = Node(np.zeros(1), [])
    holder.total = 1
    f(holder, 9)
    assert (holder.value[0], holder.following, holder.total) == (9, list(range(9)), 1000**9)


def test_print_shows_the_changes_so_far(capsys):
    def f(rows):
        rows[0].append(2)
        print(rows)
        rows[0].append(3)

    compiled(f, optimise=False)([[1]])
    assert capsys.readouterr().out == "[[1, 2]]\n"


def test_fields_are_as_good_as_arguments():
    def f(solver):
        solver.v[:] = solver.u * 2.0 + 1.0
        return solver.u.reshape(2, -1).sum(axis=solver.settings.axis)

    assert_same_graph(f, lambda: (Solver(6),))
    report = str(compiled(f).explain(Solver(6)))
    assert "solver.u" in report


def test_only_the_use_of_what_has_no_model_is_refused():
    solver = Solver(2)
    solver.lock = threading.Lock()
    for function, cause in [
        (lambda x: x.huge, "a list holds an int beyond 64 bits"),
        (lambda x: x.lock.locked(), "a lock can only be passed along"),
    ]:
        with pytest.raises(CompileError, match=cause):
            compiled(function)(solver)


def copied_by(kernel, *args):
    counter = library().copied_values
    before = counter.value
    kernel(*args)
    return counter.value - before


@pytest.mark.parametrize("reach", [3, 3000])
def test_large_containers_that_are_probed_are_loaded_on_demand(reach):
    def f(numbers, nodes, counts, seen, first, reach):
        k = total = 0
        while k < reach:
            numbers[k * 7 % 5000] += 1
            numbers.append(k)
            nodes[k].value = nodes[k + 1].following
            counts[np.int64(k)] += 1
            counts[-k] = counts.pop(k + 1)
            counts[k + 1] = len(counts)
            seen.add(k * 64)
            seen.discard(k)
            total, first, k = total + first.value, first.following, k + 1
        while len(numbers) > 4900:
            numbers.pop()
        numbers.append(total)
        return nodes[-1], len(seen), 77 in seen

    def arguments():
        nodes = [Node("x", str(k)) for k in range(5000)]
        counts = {k: k for k in range(5000)}
        return list(range(5000)), nodes, counts, set(range(5000)), chain(5000), reach

    kernel = assert_same_graph(f, arguments, optimise=False)
    assert (copied_by(kernel, *arguments()) < 1000) == (reach == 3)


def test_an_unexpected_item_that_is_loaded_late_undoes_the_call():
    def f(items, a, k):
        a[0] += 1
        items.append(0)
        return items[k]

    kernel, items, a = compiled(f), list(range(1000)), np.zeros(1)
    kernel(items, a, 5)
    items[500] = "odd"
    assert (kernel(items, a, 500), a[0], len(items)) == ("odd", 2, 1002)


def test_globals_cells_and_attributes_of_classes_are_assigned():
    class Agent:
        count, last = 0, None

        def __init__(self):
            Agent.count += 1
            Agent.last = self.count

    def note():
        global CALLS, LATEST
        CALLS += 1
        LATEST = Node(CALLS)

    def f(n):
        nonlocal total
        for _ in range(n):
            note()
            Agent()
            total += LATEST.value * 0.5
        return CALLS, Agent.last, 1 // (n - 3)

    total, kernel = 0, compiled(f, optimise=False)
    globals().update(CALLS=0, LATEST=None)
    assert kernel(2) == (2, 2, -1)
    with pytest.raises(ZeroDivisionError):
        kernel(3)
    assert (CALLS, LATEST.value, total, Agent.count, Agent.last) == (5, 5, 7.5, 5, 5)
    assert len(kernel._entries) == 1


def test_a_dict_that_is_also_a_namespace_is_refused():
    def f(node, fields):
        fields["value"] = 2
        return node.value

    kernel, node = compiled(f, optimise=False), Node(1)
    assert kernel(node, dict(vars(node))) == 1
    for namespace in (vars(node), globals()):
        with pytest.raises(CompileError):
            kernel(node, namespace)


def test_a_namespace_that_is_shared_or_captured_is_refused():
    def f(first, second):
        first.time = 2
        return second.time

    def g(fields):
        fields["time"] = 2
        return SOLVER.time

    first, second = SimpleNamespace(time=1), Solver(1)
    twin = copy.copy(second)
    twin.__dict__ = vars(second)
    assert compiled(f, optimise=False)(first, second) == 0
    for function, arguments in [(f, (twin, second)), (g, (vars(SOLVER),))]:
        with pytest.raises(CompileError, match="__dict__"):
            compiled(function, optimise=False)(*arguments)


def test_an_exception_holds_the_callers_own_objects():
    def f(node):
        node.value.append(2)
        print(node.value)
        node.following = [3]
        raise ValueError(node, node.following, [node.value], f"{node.value}")

    node = Node([1])
    with pytest.raises(ValueError, match="Node") as caught:
        compiled(f, optimise=False)(node)
    own, made, (inner,), text = caught.value.args
    assert (own is node, made is node.following, inner is node.value) == (True,) * 3
    assert (made, text) == ([3], "[1, 2]")


def test_an_operator_in_place_leaves_a_field_as_good_as_an_argument():
    def f(solver):
        for _ in range(3):
            solver.v += 0.5 * solver.u
            solver.u -= 0.5 * solver.v

    def g(solver):
        solver.v += 1.0
        solver.u, solver.v = solver.v, solver.u
        solver.u *= 2.0

    kernel = assert_same_graph(f, lambda: (Solver(6),))
    assert "rebinds" not in str(kernel.explain(Solver(6)))
    assert_same_graph(g, lambda: (Solver(3),), calls=2, optimise=False)


def test_short_slices_and_walks_by_while_load_on_demand():
    def f(items, start, stop):
        total = len(items[-3:]) + len(items[start : start + 2])
        while start < stop:
            items[start], total, start = str(total), total + len(items[start]), start + 1
        return total

    for stop in (0, 1100, 5000):
        kernel = assert_same_graph(f, lambda: (["ab"] * 5000, 900, stop), optimise=False)  # noqa: B023
    assert copied_by(kernel, ["ab"] * 5000, 900, 0) < 100


def test_a_kernel_for_small_lists_is_compiled_again_for_many_large_ones():
    def f(items, k):
        return [items[k] for _ in range(2)]

    kernel, large = compiled(f, optimise=False), [0.5] * 200_000
    kernel([0.5], 0)
    assert [copied_by(kernel, large, 7) < 100 for _ in range(4)] == [False, False, True, True]


@pytest.mark.parametrize("prints", [False, True])
def test_a_call_that_draws_or_prints_is_lazy_and_is_repeated_unseen(prints, capsys):
    def draw(items, k):
        items[0] += np.random.random()
        return items[k], items[0]

    def show(items, k):
        print(k, random.random())
        return draw(items, k)

    function, outcomes = show if prints else draw, []
    for run in (function, compiled(function, optimise=False)):
        np.random.seed(1)
        random.seed(1)
        items = [0.5] * 5000
        assert copied_by(run, items, 7) < 100
        items[900] = "odd"
        outcomes.append((run(items, 900), run(items, 900), capsys.readouterr().out))
    assert outcomes[0] == outcomes[1]
    assert len(run._entries) == 1


def test_a_dict_whose_keys_keep_changing_is_not_compiled_for_each():
    def f(counts, config):
        return sum(counts.values()) * config["scale"]

    kernel = compiled(f, optimise=False)
    assert [kernel({f"word{k}": k}, {"scale": 2}) for k in range(9)] == list(range(0, 18, 2))
    assert len(kernel._entries) == 4


@pytest.mark.parametrize("size", [1, 1000])
def test_a_loop_sees_another_thread_change_a_dict_a_set_or_a_deque(size):
    def f(values, keys, queue, progress):
        while not values.get(0):
            pass
        while -1 not in keys:
            pass
        progress[0] = 2
        while not queue:
            pass
        return values[0], len(values), len(keys), queue[0]

    def change():
        time.sleep(0.05)
        values.update({0: 7, -1: 0})
        keys.add(-1)
        while progress[0] < 2:
            time.sleep(0.01)
        queue.append(5)

    values, keys, queue = dict.fromkeys(range(size), 0), set(range(size)), deque([1])
    kernel, progress = compiled(f), np.zeros(1)
    kernel({**values, 0: 1}, keys | {-1}, queue, progress)
    queue.clear()
    progress[0] = 0
    threading.Thread(target=change, daemon=True).start()
    assert kernel(values, keys, queue, progress) == (7, size + 1, size + 1, 5)


def test_a_large_frozen_set_is_probed_unless_it_is_a_key():
    def f(words, word):
        return word in words, len(words), words

    def g(ranks, words):
        return ranks[words], 7 in words

    words = frozenset(map(str, range(3000)))
    kernel = compiled(f, optimise=False)
    assert [kernel(words, x) for x in ("7", "x")] == [(True, 3000, words), (False, 3000, words)]
    assert copied_by(kernel, words, "7") < 10
    numbers = frozenset(range(3000))
    assert compiled(g, optimise=False)({numbers: 1}, frozenset(range(3000))) == (1, True)


def test_only_lists_are_passed_in_without_a_gil(monkeypatch):
    monkeypatch.setattr("tilery.frontend.objects.given.FREE_THREADED", True)
    assert tilery.njit(lambda items: items[0], cache=False)([1.5]) == 1.5
    with pytest.raises(tilery.CompileError, match="free-threaded"):
        tilery.njit(lambda table, key: table[key], cache=False)({1: 2}, 1)
