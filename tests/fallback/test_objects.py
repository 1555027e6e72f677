"""Loops that reach their data through attributes, dicts and lists."""

import sys
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import tilery
from tests.support.undecorated import same_in_parts, split_kernel

X = np.linspace(0.5, 3, 300)


class Plate:
    rate = 0.25

    def __init__(self):
        self.u, self.time, self.__steps = X.copy(), 0, 0
        self.settings = SimpleNamespace(dt=0.5)
        self.reads = 0

    @property
    def size(self):
        self.reads += 1
        return 3

    def advance(self, n):
        for _ in range(n):
            self.u[1:-1] += self.rate * (self.u[2:] - self.u[:-2])
            self.u *= 0.5
            self.time += self.settings.dt
            self.__steps += 1
            self.fresh = self.u[0]

    def replace(self, n):
        for _ in range(n):
            self.u = self.u * self.rate + 1

    def count(self):
        for _ in range(4):
            self.time += self.size


class Layered(Plate):
    def advance(self, n):
        super().advance(n)
        for i in range(n):
            self.u[i] = 0


@pytest.mark.parametrize("n", [0, 3])
def test_attributes_are_read_and_written(n):
    split = same_in_parts(Plate.advance, Plate(), n)
    assert (split.compiled, split.interpreted) == ([1], [])


def test_super():
    assert same_in_parts(Layered.advance, Layered(), 3).compiled == [2]


def test_an_array_attribute_is_rebound_in_the_objects_shadow():
    split = same_in_parts(Plate.replace, Plate(), 3)
    assert (split.compiled, split.interpreted) == ([1], [])


def test_a_property_runs_at_each_use():
    assert same_in_parts(Plate.count, Plate()).compiled == [1]


def add_up(a, b):
    for i in range(5):
        a.total += i + b.total
    return a.total


def test_two_names_for_one_attribute():
    one, other = SimpleNamespace(total=1), SimpleNamespace(total=2)
    assert same_in_parts(add_up, one, other).compiled == [1]
    assert same_in_parts(add_up, one, one).compiled == [1]


def test_slots_frozen_classes_and_setattr():
    @dataclass(slots=True)
    class Slots:
        total: int

    @dataclass(frozen=True)
    class Frozen:
        total: int

    class Doubling:
        total = 1

        def __setattr__(self, name, value):
            vars(self)[name] = 2 * value

    assert same_in_parts(add_up, Slots(1), Frozen(2)).compiled == [1]
    assert isinstance(same_in_parts(add_up, Frozen(1), Slots(2)).result, AttributeError)
    assert same_in_parts(add_up, Doubling(), Slots(2)).compiled == []
    assert isinstance(same_in_parts(add_up, Slots(1), SimpleNamespace()).result, AttributeError)


SETTINGS = {"scale": 2.0, "shifts": [1, 2]}


def test_items_of_dicts_and_lists():
    def work(x, state):
        for i in range(len(x)):
            state["sum"] += x[i] * SETTINGS["scale"] + SETTINGS["shifts"][1]
            state["out"][i] = i

    assert same_in_parts(work, X, {"sum": 0, "out": X.copy()}).compiled == [1]
    assert isinstance(same_in_parts(work, X, {}).result, KeyError)


STATE = SimpleNamespace(level=0)


def level():
    return STATE.level


def test_a_helper_never_reads_a_stale_attribute():
    def work(n):
        s = STATE.level = 0
        for i in range(n):
            STATE.level = i
            s += level()
        return s

    assert same_in_parts(work, 5).result == 10


def test_the_bounds_of_a_range_may_be_anything():
    def work(plate, names):
        for i in range(len(names), plate.size + 2):
            plate.u[i] = 0

    assert same_in_parts(work, Plate(), ["a"]).compiled == [1]


def test_a_property_of_a_global_runs_at_each_use():
    plate = Plate()

    def size():
        return plate.size

    def direct():
        s = 0
        for _ in range(4):
            s += plate.size
        return s

    def indirect():
        s = 0
        for _ in range(4):
            s += size()
        return s

    assert (split_kernel(direct)(), plate.reads) == (12, 4)
    assert (split_kernel(indirect)(), plate.reads) == (12, 8)


def test_random_generators():
    def walk(state):
        position = 0.0
        for _ in range(5):
            position += state["rng"].normal()
        for _ in range(2):
            rng = state["rng"]
        del state["rng"]
        return position, rng.random()

    assert same_in_parts(walk, {"rng": np.random.default_rng(1)}).compiled == [2]


@pytest.mark.parametrize("last", [-1, -2])
def test_keys_that_the_loop_does_not_change(last):
    def work(columns, totals, counts, last):
        for name in columns:
            sys.stdout.flush()
            for i in range(len(columns[name])):
                totals[name] += columns[name][i]
                counts[last] += counts[0]

    split = same_in_parts(work, {"a": X, "b": X[:9]}, {"a": 0, "b": 0}, [1, 1], last)
    assert split.compiled == [3]


LEVEL = 0
SPARE = SimpleNamespace(level=0)


def levels():
    return SPARE.level + LEVEL


def write_items(table, key, n):
    total = 0
    for i in range(n):
        table[key] = i
        total += levels()
    return total


def write_global(table, n):
    global LEVEL
    total = 0
    for i in range(n):
        LEVEL = i
        total += table["LEVEL"]
    return total


@pytest.mark.filterwarnings("ignore::tilery.FallbackWarning")
def test_a_write_through_an_alias_is_seen():
    items, variable = split_kernel(write_items), split_kernel(write_global)
    for table, key in [({"level": 0}, "level"), (vars(SPARE), "level"), (globals(), "LEVEL")]:
        SPARE.level = globals()["LEVEL"] = 0
        assert items(table, key, 5) == (0 if len(table) == 1 and table is not vars(SPARE) else 10)
        assert items.regions[0].kernels
    assert (variable({"LEVEL": 1}, 5), variable(globals(), 5)) == (5, 10)


def test_a_flags_test_sees_what_the_loop_writes_through_an_alias():
    def count_down(job, table):
        n = 0
        while job.floor < LEVEL and n < 50:
            table["LEVEL"] -= 1
            n += 1
        return n

    globals()["LEVEL"] = 5
    with pytest.warns(tilery.FallbackWarning, match="another way"):
        assert split_kernel(count_down)(SimpleNamespace(floor=0), globals()) == 5


class Reporter:
    def show(self, name):
        return variable_of_caller(name)


def variable_of_caller(name):
    return sys._getframe(2).f_locals.get(name)


def test_a_callee_that_reads_its_callers_frame_sees_every_variable():
    def work(n, reporter):
        total = 0
        for i in range(n):
            total += i
        return reporter.show("total"), reporter.show("i")

    kernel = split_kernel(work)
    assert kernel(5, Reporter()) == (10, 4) and kernel.regions[0].kernels
