"""What the compiler learns from an object is checked again at each call, and by the disk cache."""

import sys
from abc import ABC
from enum import Enum, IntEnum
from typing import NamedTuple

import numpy as np
import pytest

import tilery
from tests.support.oracle import assert_same, compiled
from tests.support.scripts import run_script


def test_attributes_and_properties_of_an_enum():
    class Filter(Enum):
        BOX = 1

        def __init__(self, value):
            self.weights, self.gain, self.axis = np.ones(2), 2.0, 0

        @property
        def total(self):
            return self.weights.sum() * self.gain

    def f(a, kind):
        return (a * Filter.BOX.weights).sum(axis=kind.axis) * kind.gain + kind.total

    a = np.arange(4.0).reshape(2, 2)
    assert_same(f, a, Filter.BOX)
    for name, value in ("weights", np.arange(2)), ("gain", 5.0), ("axis", 1):
        setattr(Filter.BOX, name, value)
        assert_same(f, a, Filter.BOX)


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x + 1,
        lambda x: 1 if x else 2,
        lambda x: f"{x!r}",
        lambda x: float(x),
        lambda x: np.zeros(1, x),
    ],
)
def test_special_methods_of_an_enum(use):
    class Odd(Enum):
        ONE = 1

    for n, dtype in enumerate("fd"):
        Odd.__add__ = lambda self, other, n=n: n + other
        Odd.__bool__ = lambda self, n=n: bool(n)
        Odd.__repr__ = lambda self, n=n: str(n)
        Odd.__float__ = lambda self, n=n: float(n)
        Odd.ONE.dtype = np.dtype(dtype)
        assert_same(use, Odd.ONE)


def test_an_operation_that_no_longer_fails():
    class Odd(IntEnum):
        ONE = 1

    def f():
        return Odd.ONE + "x"

    assert isinstance(assert_same(f), TypeError)
    Odd.__add__ = lambda self, other: 3
    assert assert_same(f) == 3


def test_methods_properties_and_defaults_of_a_named_tuple():
    class Point(NamedTuple):
        x: float
        y: float = 1.0

    def f(x):
        return Point(x).scaled(2) + Point(x).size

    assert isinstance(assert_same(f, 2.0), AttributeError)
    Point.scaled, Point.size = lambda p, k: p.x * k, property(lambda p: p.y)
    assert_same(f, 2.0)
    Point.scaled = lambda p, k: p.x - k
    assert_same(f, 2.0)
    Point.size = property(lambda p: -p.y)
    assert_same(f, 2.0)
    Point.__new__.__defaults__ = (np.arange(2.0),)
    assert_same(f, 2.0)


def test_a_class_that_is_registered_later():
    class Real(ABC):  # noqa: B024
        pass

    def f(x):
        return isinstance(x, Real)

    assert not assert_same(f, 1.0)
    Real.register(float)
    assert assert_same(f, 1.0)


def test_the_command_line(monkeypatch):
    def f():
        return "--twice" in sys.argv

    monkeypatch.setattr(sys, "argv", ["script"])
    assert not assert_same(f)
    sys.argv.append("--twice")
    assert assert_same(f)


class Grid:
    def __init__(self):
        self.x, self.table, self.inner = np.zeros(3), {"dt": 0.5}, self

    @property
    def total(self):
        return self.inner.x.sum()

    @property
    def dt(self):
        return self.table["dt"]


class Doubled(Grid):
    @property
    def total(self):
        return 2 * self.x.sum()


@pytest.mark.parametrize("decorate", [tilery.njit, tilery.jit])
def test_a_property_of_a_global_runs_at_each_use(decorate):
    @decorate
    def f(x):
        grid.x[0] = x
        return grid.total

    grid = Grid()
    assert (f(5.0), f(6.0)) == (5.0, 6.0)
    grid = Doubled()
    assert f(5.0) == 10.0


def test_a_property_that_cannot_be_compiled_is_refused():
    grid = Grid()
    with pytest.raises(tilery.CompileError, match="table"):
        compiled(lambda: grid.dt)()


EDITED = """
    import enum, typing
    N = int(sys.argv[1])

    class Rate(enum.IntEnum):
        FAST = N

    class Mode(enum.Enum):
        UP = 1
        def __init__(self, value):
            self.gain = N
        def __str__(self):
            return "up" * N

    class Point(typing.NamedTuple):
        x: float
        y: int = N
        scaled = (lambda p: p.x * 2) if N == 2 else (lambda p: p.x * 3)

    class Grid:
        x = np.zeros(1)
        first = 1.5 if N == 2 else property(lambda self: self.x[0])

    grid = Grid()

    def write_and_read(x):
        grid.x[0] = x
        return grid.first

    for f in (
        lambda x: x * Rate.FAST,
        lambda x: x * Rate.FAST.value,
        lambda x: x * Mode.UP.gain,
        lambda x: str(Mode.UP),
        lambda x: Point(x).y,
        lambda x: Point(x, 0).scaled(),
        write_and_read,
    ):
        assert tilery.njit(f)(2.5) == f(2.5), f.__code__.co_firstlineno
    print("tilery.frontend" in sys.modules)
"""


def test_the_disk_cache_sees_edited_classes(tmp_path):
    runs = [run_script(tmp_path, EDITED, n, TILERY_CACHE_DIR=tmp_path / "cache") for n in "2323"]
    assert [run.stdout.strip() for run in runs] == ["True", "True", "False", "False"]
