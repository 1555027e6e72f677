import copy
import inspect
import random
import sys
import threading
from itertools import product

import numpy as np
import pytest

import tilery
from tests.frontend.sources import define
from tests.support.oracle import assert_equal, compiled
from tilery.frontend.library.random.distributions import DISTRIBUTIONS
from tilery.runtime import draws

RNG = np.random.default_rng(0)


def assert_same_stream(f, a):
    """Compare the result or the ValueError of `f(rng, a, m)`, and where it leaves the streams."""

    def stream(function):
        np.random.seed(3)
        rng = np.random.default_rng(3)
        try:
            drawn = function(rng, copy.copy(a), np.arange(12).reshape(6, 2))
        except ValueError:
            drawn = ValueError.__name__
        return drawn, rng.random(), np.random.randn(), np.random.rand()

    assert_equal(stream(compiled(f)), stream(f))


def test_a_generator_gives_numpys_stream():
    def f(rng, n):
        total = 0.0
        for k in range(n):
            total = total / 2 + rng.random() - rng.uniform(-1, k) + rng.normal(k, 2.0)
            total += rng.integers(k + 1) + rng.integers(-5, 2**40, endpoint=True)
            total += rng.standard_normal() + rng.exponential(3) + rng.random(dtype=np.float32)
        return total, rng.random(3), rng.normal(size=(2, 2)), rng.integers(0, 9, 5)

    for bit_generator in (np.random.PCG64, np.random.MT19937, np.random.Philox):
        ours, theirs = (np.random.Generator(bit_generator(7)) for _ in range(2))
        assert_equal(compiled(f)(ours, 50), f(theirs, 50))
        assert ours.random() == theirs.random()


def test_a_global_generator(monkeypatch):
    def f():
        return RNG.random()

    for seed in (1, 2):
        monkeypatch.setitem(globals(), "RNG", np.random.default_rng(seed))
        assert [compiled(f)(), f()] == np.random.default_rng(seed).random(2).tolist()


def test_the_functions_of_np_random():
    def f(n):
        total = 0.0
        for k in range(n):
            total = total / 2 + np.random.random() + np.random.rand() + np.random.randn()
            total += np.random.randint(k + 1) + np.random.randint(-3, 2**50)
            total += np.random.uniform(1, 3) * np.random.normal(k, 0.5)
        return total, np.random.rand(2, 3), np.random.randn(3), np.random.randint(0, 7, 4)

    def stream(function):
        np.random.seed(3)
        return np.random.randn(), function(21), function(2), np.random.randn(), np.random.rand()

    assert_equal(stream(compiled(f)), stream(f))


@pytest.mark.parametrize(
    "calls",
    [
        "rng.normal(a, 2.0), rng.uniform(-9, a, (2, 3)), rng.exponential(a), rng.poisson(a * 9)",
        "rng.gamma(0.5), rng.beta(a, 2), rng.lognormal(1, 2), rng.poisson(), rng.choice(9)",
        "rng.standard_normal(3, np.float32), rng.standard_exponential(), rng.choice(a, 4, p=a / 6)",
        "rng.integers(9, size=3, dtype=np.int32), rng.integers(a.astype(int), 5), rng.choice(m)",
        "rng.shuffle(a), rng.shuffle(m), a, m, rng.permutation(7), rng.permutation(m)",
        "np.random.exponential(a), np.random.lognormal(), np.random.poisson(30, 2)",
        "np.random.choice(9), np.random.choice(a, (2, 2)), np.random.choice(3, p=a / 6)",
        "np.random.choice(9, 4, replace=False), np.random.shuffle(m), m, np.random.permutation(a)",
        "rng.choice(m, 2, False, axis=1), rng.integers(9, size=2, dtype='u8'), rng.dirichlet(a)",
        "np.random.randn(), np.random.multivariate_normal([0, 1.5], np.eye(2)), np.random.randn()",
        "rng.random(out=a), rng.permuted(m.T), rng.permuted(m, axis=0, out=m), rng.shuffle(m, 1)",
        "rng.choice(a, (), False), rng.choice(20_000, 500, False), rng.dirichlet(a / 99, 2)",
        "np.random.dirichlet(a), np.random.multinomial(500, a / 6), rng.integers(-9, 9, 5, 'i1')",
        "rng.random(), rng.choice(a, 4, replace=False)",
    ],
)
def test_distributions_and_shuffles(calls):
    assert_same_stream(define(f"def f(rng, a, m): return {calls}"), np.array([1.0, 2.0, 3.0]))


@pytest.mark.parametrize("source", ["rng", "np.random"])
def test_each_distribution_and_its_bad_parameters(source):
    values = {"p": "x", "n": "int(x * 900)", "mode": "1", "right": "2", "a": "x * 2"}
    values |= {"ngood": "int(x * 9)", "nbad": "30", "nsample": "12"}
    lines = ["def f(rng, given, m):", "which, x = given"]
    for k, definition in enumerate(DISTRIBUTIONS):
        _, *names, _ = inspect.signature(definition).parameters
        draw = f"{source}.{definition.__name__}({', '.join(values.get(x, 'x') for x in names)})"
        lines.append(f"if which == {k}: return {draw}")
    f = define("\n    ".join(lines))
    for given in product(range(len(DISTRIBUTIONS)), (-1.0, -0.0, 0.0, 0.02, 0.6, 1.0, 1.7)):
        assert_same_stream(f, given)


def test_the_older_algorithms_over_a_long_stream():
    def f(rng, k, m):
        counts = np.arange(1, 90)
        urns = (
            np.random.hypergeometric(counts % 23 * k, 90, counts),
            np.random.logseries(1 - 1 / counts),
        )
        return urns, np.random.vonmises(counts - 40.0, 0.7**counts * k)

    assert_same_stream(f, 9)


def test_parameters_that_cannot_be_cast():
    with pytest.raises(TypeError):
        compiled(lambda a: np.random.exponential(a))(np.ones(2, complex))
    f = define("def f(rng, a, m): return rng.integers(a, 5)")
    for low in (1, 2**63 + 1):
        assert_same_stream(f, np.array([low], np.uint64))


@pytest.mark.parametrize("kind", ["MT19937", "PCG64", "Philox", "SFC64", "subclass"])
def test_an_undone_call_leaves_each_stream_as_python_does(kind):
    cls = getattr(np.random, kind, type(kind, (np.random.PCG64DXSM,), {}))

    def stream(function):
        np.random.seed(3), random.seed(3)
        rng = np.random.Generator(cls(3))
        return [function(rng, n) for n in (1, 2**40, 2**40, 1, 2**40, 1)]

    assert stream(tilery.jit(draws_and_squares)) == stream(draws_and_squares)


def draws_and_squares(rng, n):
    return rng.random(dtype=np.float32), np.random.randn(), random.gauss(0, 1), n * n


def test_a_call_that_draws_runs_no_python():
    kernel, frames = tilery.njit(lambda rng: rng.random() + RNG.random()), []
    kernel(rng := np.random.default_rng(0))
    sys.setprofile(lambda frame, event, _: frames.append(frame) if event == "call" else None)
    try:
        kernel(rng)
    finally:
        sys.setprofile(None)
    assert not frames


def test_a_kernel_makes_its_own_generators():
    def f(rng, seed, m):
        made = [np.random.default_rng((seed, k)) for k in range(3)]
        total = 0.0
        for k in range(6):
            total += made[k % 3].normal() + rng.multinomial(9, (0.5, 0.5))[0]
            rng = np.random.default_rng(k)
        return total

    for seed in (5, -1):
        assert_same_stream(f, seed)


def test_numpys_method_stands_in_for_a_missing_function(monkeypatch):
    monkeypatch.setattr(draws, "functions", None)
    assert_same_stream(define("def f(rng, a, m): return rng.gumbel(a), rng.random(2)"), 1.0)
    with pytest.raises(tilery.CompileError, match="lacks 'random_interval'"):
        assert_same_stream(define("def f(rng, a, m): rng.shuffle(m)"), 1.0)


def test_the_random_module():
    def f(n, seed):
        if seed:
            random.seed(seed)
        total, items = 0.0, list(range(n))
        for k in range(n):
            total = total / 2 + random.random() + random.uniform(k, 3) + random.gauss(1, 2)
            total += random.randint(-k, k) + random.randrange(5, 2**40, 3) % 1000
            total += random.expovariate(2) + random.normalvariate(0, 1) + random.choice(items)
        random.shuffle(items)
        return total, items

    def stream(function):
        random.seed(3)
        first = random.gauss(), function(200, 0), random.gauss(), function(3, 0), random.gauss()
        return first, function(3, 7), random.gauss(), random.random()

    assert stream(compiled(f)) == stream(f)


@pytest.mark.parametrize("call", ["standard_gamma(2, out=a)", "bytes(2)"])
def test_what_numpy_takes_is_refused_rather_than_raised(call):
    with pytest.raises(tilery.CompileError):
        compiled(define(f"def f(rng, a): return rng.{call}"))(RNG, np.zeros(2))


def test_a_report_names_the_draws_as_what_keeps_a_loop_in_order():
    @tilery.njit
    def fill(out):
        for k in range(len(out)):
            out[k] = random.random()

    assert "it draws random numbers" in str(fill.explain(np.zeros(9)))


def test_seeding_in_compiled_code():
    def f(seed):
        np.random.randn()
        np.random.seed(seed)
        return np.random.randn(), np.random.rand()

    assert compiled(f)(5) == f(5)


@pytest.mark.parametrize("call", ["integers(x, 0)", "normal(0, -x)", "uniform(x, 0)", "random(-x)"])
def test_bad_parameters(call):
    f = define(f"def f(rng, x): return rng.{call}")
    for function in (f, compiled(f)):
        with pytest.raises(ValueError):
            function(np.random.default_rng(), 1)


def test_threads_share_a_generator_without_losing_draws():
    @tilery.njit
    def fill(out):
        for k in range(len(out)):
            out[k] = np.random.random()

    out = np.zeros((4, 50_000))
    np.random.seed(1)
    threads = [threading.Thread(target=fill, args=(row,)) for row in out]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.random.seed(1)
    assert np.array_equal(np.sort(out, axis=None), np.sort(np.random.random(out.size)))


def test_a_handler_sees_a_seed_that_is_out_of_range():
    def seeded(seed):
        try:
            np.random.seed(seed)
        except ValueError:
            return False
        return True

    assert compiled(seeded)(-1) is seeded(-1) is False
