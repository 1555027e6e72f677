"""What the compiler learns from an object is checked again at each call, and by the disk cache."""

import builtins
import math
import operator
import sys
from abc import ABC
from enum import Enum, IntEnum
from types import FunctionType, MappingProxyType, ModuleType, SimpleNamespace
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest

import tilery
from tests.support.oracle import assert_same, compiled
from tests.support.scripts import run_command, run_script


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


def test_members_that_a_named_tuple_overrides_later():
    class Base(NamedTuple):
        x: float
        index: int

    class Point(Base):
        pass

    def given(p):
        return p.x + p.index + p.count(2.0) + len(p + p)

    def made(x):
        return Point(x, 1).x

    def agree():
        return assert_same(given, Point(2.0, 3)), assert_same(made, 2.0)

    assert agree() == (10.0, 2.0)
    Base.unused = 1
    assert agree() == (10.0, 2.0)
    Point.x = property(lambda p: -p[0])
    assert agree() == (6.0, -2.0)
    Base.count = lambda p, item: 10
    assert agree() == (15.0, -2.0)
    Base.__iter__ = lambda p: iter(())
    with pytest.raises(tilery.CompileError, match="__iter__"):
        compiled(given)(Point(2.0, 3))
    del Base.__iter__
    assert agree() == (15.0, -2.0)
    Base.__new__ = lambda cls, x, index: tuple.__new__(cls, (0.0, index))
    with pytest.raises(tilery.CompileError, match="__new__"):
        compiled(made)(2.0)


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


def uses_libraries(x):
    from math import tau

    return math.cos(x) * math.pi + tau + np.floor(x) + operator.neg(x) + abs(x) + sys.maxsize % 7


@pytest.mark.parametrize(
    ("module", "name", "replacement"),
    [
        (math, "cos", math.floor),
        (math, "pi", 3.0),
        (math, "tau", 6),
        (np, "floor", lambda x: x + 1),
        (operator, "neg", operator.pos),
        (sys, "maxsize", 5),
        (builtins, "abs", float),
    ],
)
def test_a_patch_of_a_library(module, name, replacement):
    before = assert_same(uses_libraries, -1.5, ulps=4, optimise=False)
    with mock.patch.object(module, name, replacement):
        patched = compiled(uses_libraries, optimise=False)(-1.5), uses_libraries(-1.5)
    assert patched[0] == pytest.approx(patched[1]) != before
    assert assert_same(uses_libraries, -1.5, ulps=4, optimise=False) == before


PATCHED_EARLY = """
    import math
    from unittest import mock

    f = tilery.njit(lambda a: (np.hanning(3)[1], np.arctan(a[0]) * 4, math.sin(a[0])))
    with mock.patch("math.sin", math.floor), mock.patch("math.pi", 3.0):
        with mock.patch("numpy.cos", np.sin), mock.patch("numpy.sort") as sort:
            assert np.allclose(f(np.ones(1)), (1, np.arccos(-1), 1)) and not sort.called
    assert np.allclose(f(np.ones(1)), f.py_func(np.ones(1)))
"""


def test_a_patch_does_not_reach_the_compiler(tmp_path):
    assert run_script(tmp_path, PATCHED_EARLY, TILERY_CACHE_DIR=tmp_path).returncode == 0


PATCHED_BEFORE_IMPORT = """
import builtins, math, random
import numpy as np

math.sin, math.sqrt, math.e, np.exp = lambda x: x + 1, math.ceil, 3.0, np.floor
builtins.round, np.diff, random.random = lambda x: -x, lambda a: a[1], lambda: 0.25

import tilery

def f(x):
    return math.sin(x), math.sqrt(x), math.e, np.exp(x), round(x), np.diff((1, x)), random.random()

assert tilery.njit(f, cache=False)(2.5) == f(2.5)
"""


def test_a_patch_before_the_import_is_no_original(tmp_path):
    (script := tmp_path / "early.py").write_text(PATCHED_BEFORE_IMPORT)
    assert run_command(sys.executable, script, cwd=tmp_path).returncode == 0


def test_jit_calls_a_mock():
    f = tilery.jit(lambda x: math.sqrt(x))
    assert f(4.0) == 2
    with mock.patch("math.sqrt", return_value=7) as root:
        assert (f(4.0), root.call_count) == (7, 1)


def test_what_is_undefined_raises_only_if_it_is_reached(monkeypatch):
    settings = SimpleNamespace()

    def f(k):
        return LATE if k == 1 else math.late if k == 2 else settings.late if k == 3 else k  # noqa: F821

    outcomes = [type(assert_same(f, k)) for k in range(4)]
    assert outcomes == [int, NameError, AttributeError, AttributeError]
    monkeypatch.setitem(globals(), "LATE", 5)
    monkeypatch.setattr(math, "late", 6, raising=False)
    settings.late = 7
    assert [assert_same(f, k) for k in range(4)] == [0, 5, 6, 7]


def test_an_enums_operator_runs_at_each_use():
    uses = np.zeros(1, int)

    class Step(IntEnum):
        ONE = 1

        def __add__(self, other):
            uses[0] += 1
            return uses[0] * other

        def __rmul__(self, other):
            return other - self.value

    def f(n):
        uses[0] = 0
        return (
            Step.ONE + 2,
            Step.ONE + 2,
            Step.ONE + n,
            n * Step.ONE,
            operator.mul(0.5, Step.ONE),
            operator.add(Step.ONE, n),
        )

    assert assert_same(f, 5) == (2, 4, 15, 4, 0.5, 20)


@pytest.mark.filterwarnings("ignore::tilery.FallbackWarning")
@pytest.mark.parametrize("name", ["count", "first"])
def test_code_behind_an_attribute_is_refused_unless_it_only_looks_up(name):
    class Counter:
        def __get__(self, holder, cls):
            holder.data[0] += 1
            return holder.data[0]

    class Settings:
        count, data, table = Counter(), np.zeros(1), MappingProxyType({"gain": 2.0})

        def __getattr__(self, name):
            return self.data[0]

    class Table(Settings):
        def __getattr__(self, name):
            if name not in self.table:
                raise AttributeError(f"no {name}")
            return self.table[name]

    def f(data):
        data[0] = 5
        return settings.count + settings.count if name == "count" else settings.first

    settings, table = Settings(), Table()
    assert assert_same(lambda: table.gain) == 2
    with pytest.raises(tilery.CompileError, match=f"'settings.{name}' runs code"):
        compiled(f)(settings.data)
    assert tilery.jit(f)(settings.data) == f(settings.data)


def test_code_that_runs_once_in_python_too_and_an_order_by_position():
    class Lazy:
        def __getattr__(self, name):
            setattr(self, name, np.linspace(0, 1, len(name)))
            return getattr(self, name)

    class Size(Enum):
        SMALL, LARGE = "sl"

        def __lt__(self, other):
            return list(Size).index(self) < list(Size).index(other)

    lazy = Lazy()
    assert compiled(lambda: (lazy.abc[1], Size.SMALL < Size.LARGE))() == (0.5, True)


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


def test_a_property_may_read_a_container():
    grid = Grid()
    assert compiled(lambda: grid.dt)() == grid.dt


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


def test_names_are_looked_up_again_whenever_a_scope_changes():
    library, builtin = ModuleType("library"), {"abs": abs}
    scope = {"__builtins__": builtin, "library": library, "STEP": 1.0}
    f = FunctionType(uses_three_scopes.__code__, scope)
    library.round = math.floor
    kernel = compiled(f, optimise=False)
    changes = [
        lambda: scope.update(other=0),
        lambda: scope.update(STEP=2.5),
        lambda: setattr(library, "round", math.ceil),
        lambda: builtin.update(abs=float),
        lambda: scope.update(abs=abs),
        lambda: scope.pop("abs"),
        lambda: setattr(library, "round", math.floor),
    ]
    for change in changes:
        assert kernel(-1.5) == kernel(-1.5) == f(-1.5)
        change()
    del scope["STEP"]
    with pytest.raises(NameError):
        kernel(-1.5)


def uses_three_scopes(x):
    return abs(x) + library.round(x) + STEP  # noqa: F821
