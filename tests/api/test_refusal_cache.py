"""A kernel that was refused is refused again at once, until something that it read has changed."""

import collections
import copyreg
import enum
import gc
import linecache
import types
import warnings
import weakref

import numpy as np
import pytest

import tilery
from tilery import pipeline

njit, jit = tilery.njit(cache=False), tilery.jit(cache=False)


@pytest.fixture
def compilations(monkeypatch):
    """A list with an item for each time that the compiler is started."""
    started, lower = [], pipeline.lower

    def counted(*args, **keywords):
        started.append(None)
        return lower(*args, **keywords)

    monkeypatch.setattr(pipeline, "lower", counted)
    return started


def refusal(kernel, *args):
    with pytest.raises(tilery.CompileError) as caught:
        kernel(*args)
    return caught.value


def assert_remembered(compilations, kernel, *args):
    first, count = refusal(kernel, *args), len(compilations)
    second = refusal(kernel, *args)
    assert len(compilations) == count > 0
    assert second is not first and (str(second), second.loc) == (str(first), first.loc)


def unsupported(x):
    return [np.ma.isMA(x)]


def supported(x):
    return x + 1


def test_only_the_same_types_are_refused(compilations):
    @njit
    def f(x):
        return unsupported(x) if isinstance(x, float) else x

    assert_remembered(compilations, f, 1.0)
    assert f(2) == 2
    refusal(f, 3.0)
    assert len(compilations) == 2


def test_a_global_that_is_defined_later_is_seen(compilations, monkeypatch):
    @njit
    def f(x):
        return x * LATE  # noqa: F821

    with pytest.raises(NameError):
        f(2)
    monkeypatch.setitem(globals(), "LATE", np.ma.ones(1))
    assert_remembered(compilations, f, 2)
    assert "of type MaskedArray" in str(refusal(f, 2))
    monkeypatch.setitem(globals(), "LATE", 3)
    assert f(2) == 6


def test_a_cell_and_an_attribute_that_change_are_seen(compilations):
    settings = types.SimpleNamespace(gain=np.ma.ones(1))

    @njit
    def f(x):
        return helper(x) * settings.gain

    with pytest.raises(NameError):
        f(1)
    helper = unsupported
    assert_remembered(compilations, f, 1)
    helper = supported
    assert "gain" in str(refusal(f, 1))
    settings.gain = 5
    assert f(1) == 10


@pytest.mark.parametrize("decorate", [lambda f: f, njit], ids=["plain", "kernel"])
def test_a_helper_that_is_reloaded_is_seen(compilations, decorate):
    def function(x):
        return open(x)

    helper = decorate(function)
    f = njit(lambda x: helper(x))
    assert_remembered(compilations, f, 1)
    function.__code__ = supported.__code__
    assert f(1) == 2


def test_a_number_matters_only_if_it_was_compiled_in(compilations):
    length, gain = 1, 2

    @njit
    def f(x):
        return x * gain + (1 if len((x, x)[:length]) == 2 else unsupported(x))

    assert_remembered(compilations, f, 1)
    gain = 3
    refusal(f, 1)
    assert len(compilations) == 1
    length = 2
    assert f(1) == 4


def test_an_attribute_that_an_enum_gains_is_seen(compilations):
    Colour = enum.Enum("Colour", "RED")
    f = njit(lambda: Colour.RED.weight)
    with pytest.raises(AttributeError):
        f()
    Colour.RED.weight = np.ma.ones(1)
    assert_remembered(compilations, f)
    Colour.RED.weight = 7
    assert f() == 7


def test_an_attribute_that_numpy_gains_is_seen(compilations, monkeypatch):
    f = njit(lambda x: np.late(x))
    with pytest.raises(AttributeError):
        f(-1)
    monkeypatch.setattr(np, "late", unsupported, raising=False)
    assert_remembered(compilations, f, -1)
    monkeypatch.setattr(np, "late", abs, raising=False)
    assert f(-1) == 1


def test_an_operator_that_a_named_tuple_loses_is_seen(compilations):
    class Point(collections.namedtuple("Point", "x")):
        def __getitem__(self, index):
            return self

    f = njit(lambda x: Point(x).x)
    assert_remembered(compilations, f, 1)
    del Point.__getitem__
    assert f(1) == 1


def test_source_that_turns_up_is_seen(compilations, monkeypatch):
    # The decompiler does not know an empty endless loop.
    text = "def helper(x):\n    if x < 0:\n        while True: pass\n    return x + 1\n"
    scope = {"__name__": "late"}
    exec(compile(text, "<late>", "exec"), scope)
    helper = scope["helper"]
    f = njit(lambda x: helper(x))
    assert_remembered(compilations, f, 1)
    monkeypatch.setitem(linecache.cache, "<late>", (1, None, text.splitlines(True), "<late>"))
    assert f(1) == 2


def test_a_global_that_differs_at_each_read_is_refused_at_once_too(compilations):
    module, names = types.ModuleType("names"), map(str, range(1000))
    module.__getattr__ = lambda name: next(names)
    f = njit(lambda: module.name == "a")
    assert_remembered(compilations, f)
    module.name = "a"
    assert f()


def test_no_argument_and_no_frame_is_kept(compilations, monkeypatch):
    def reduce_with_traceback(error):  # as tblib does, which Dask's `distributed` installs
        return type(error), error.args, {"__traceback__": error.__traceback__}

    monkeypatch.setitem(copyreg.dispatch_table, tilery.CompileError, reduce_with_traceback)

    @njit
    def f(a, function):
        return unsupported(function(a))

    def call():
        a, local = np.zeros(3), np.zeros(3)

        def function(x):
            return x + a

        assert_remembered(compilations, f, a, function)
        return [weakref.ref(x) for x in (a, local, function)]

    references = call()
    gc.collect()
    assert [reference() is None for reference in references] == [True] * 3


@pytest.mark.filterwarnings("ignore::tilery.FallbackWarning")
def test_jit_compiles_a_loop_once_its_helper_is_mended(compilations, monkeypatch):
    @jit
    def f(a):
        for i in range(len(a)):
            a[i] = len(HELPER(i))  # noqa: F821

    a = np.zeros(500)
    monkeypatch.setitem(globals(), "HELPER", unsupported)
    f(a)
    count = len(compilations)
    f(a)
    assert len(compilations) == count and not f.regions[0].kernels and set(a) == {1}
    monkeypatch.setitem(globals(), "HELPER", lambda i: (i, i))
    f(a)
    assert f.compiled_for and set(a) == {2}


def test_jit_runs_no_code_of_the_users_to_check_a_refusal(compilations, monkeypatch):
    class Lazy:
        reads = 0

        def __getattr__(self, name):
            Lazy.reads += 1
            return 2

    monkeypatch.setitem(globals(), "LAZY", Lazy())

    def helper():
        return LAZY.gain  # noqa: F821

    monkeypatch.setitem(globals(), "HELPER", helper)

    @jit
    def f(a):
        for i in range(len(a)):
            a[i] = HELPER()  # noqa: F821

    with warnings.catch_warnings(action="ignore"):
        f(np.zeros(5))
    count, Lazy.reads = len(compilations), 0
    f(np.zeros(5))
    assert (len(compilations), Lazy.reads) == (count, 5)
