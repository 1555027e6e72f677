"""Under `jit`, a call that meets a limit of compiled code is undone, and Python makes it again."""

import contextlib
import functools
import io
import math
import random
import sys
import threading

import numpy as np
import pytest

import tilery
from fuzz.kernels.copies import copy_arguments
from tests.support.oracle import as_if_alone, thread_count
from tests.support.scripts import run_script
from tests.support.undecorated import assert_identical, same_in_parts
from tilery import pipeline
from tilery.abi.signature import sig_of
from tilery.fallback.backoff import MAX_PAUSE, PATIENCE, Backoff
from tilery.ir.printer import show
from tilery.ir.statements import Save
from tilery.ir.visit import statements

pytestmark = pytest.mark.filterwarnings("ignore::tilery.FallbackWarning")

BIG = 2**62
SCALE = 3
jitted = functools.cache(tilery.jit)


def outcome(function, args):
    try:
        return function(*args)
    except Exception as error:
        assert error.__context__ is None
        return error


def agrees(function, *args):
    """Compare one call with Python's, on copies that keep the layout and the overlaps."""
    expected, actual = copy_arguments(args), copy_arguments(args)
    result = outcome(jitted(function), actual)
    assert_identical((result, actual), (outcome(function, expected), expected), "call")
    return result


def saved(function, *args):
    """Return the arrays that the code may save for an undo, each with whether it always does."""
    kernel = tilery.jit(function)
    program, remarks = pipeline.lower(function, tuple(map(sig_of, args)), kernel.options)
    found = (x for f in program.functions for x in statements(f.body) if isinstance(x, Save))
    names = {save.buffer.name for save in found if save.for_call}
    return {name: any(f"'{name}' is saved" in x.message for x in remarks) for name in names}


def negated(n):
    return -n


@tilery.jit
def jitted_square(n):
    return n * n


def any_limit(which, n, x):
    if which == 0:
        return n * n * n + 1
    if which == 1:
        return 2 ** negated(n)
    if which == 2:
        return x**0.5
    if which == 3:
        return int(x)
    if which == 4:
        return round(x, n)
    if which == 5:
        return jitted_square(n) - SCALE
    return math.floor(math.exp(x))


@pytest.mark.parametrize(
    "args",
    [
        (0, 10**10, 0.0),
        (0, 10**30, 0.0),
        (1, 3, 0.0),
        (1, -70, 0.0),
        (2, 0, -4.0),
        (3, 0, 1e300),
        (4, 30, 1.5e-29),
        (5, BIG, 0.0),
        (6, 0, 100.0),
    ],
)
def test_python_gives_the_answer_beyond_each_limit(args):
    assert not isinstance(agrees(any_limit, *args), Exception)
    assert jitted(any_limit).compiled_for


@pytest.mark.parametrize("args", [(3, 0, math.inf), (6, 0, 1000.0)])
def test_pythons_own_overflow_is_raised(args):
    assert type(agrees(any_limit, *args)) is OverflowError


def test_a_global_may_outgrow_64_bits_and_come_back(monkeypatch):
    for scale in (2**80, 4):
        monkeypatch.setitem(globals(), "SCALE", scale)
        assert agrees(any_limit, 5, 3, 0.0) == 9 - scale


def test_a_product_is_reduced_as_in_python():
    @tilery.jit
    def multiply(a, b, m=97):
        return a * b % m

    assert multiply(10**10, 10**10) == multiply(b=10**10, a=10**10) == 73
    assert multiply(10**30, 10**10, 10**25 + 1) == 10**40 % (10**25 + 1)


def inverse(x):
    return 1 / x


def at_poles(a, x, k, n):
    a[k:] /= x
    a[k] = float(a[k]) % x
    k //= k
    whole = k, 5 % k, *divmod(n, k)
    powers = x**-1, (x - 8) ** 0.5, (x + 10) ** 400, math.pow(x, -1), math.ldexp(x + 1, 5000)
    logs = math.log(x), math.log(x - 1), math.log(x + 2, x + 1), math.sqrt(x - 1), math.atanh(x + 1)
    gammas = math.gamma(x), math.gamma(x - 1), math.gamma(x + 200), math.lgamma(x)
    return whole, powers, logs, gammas, inverse(-x), (x + 1j) / x, math.exp(x + 1e3), n * n > 0


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_numpys_error_model_holds_in_the_interpreter():
    def run(kernel, n):
        a = np.arange(3.0)
        return repr((kernel(a, 0.0, 0, n), a))

    kernel = tilery.jit(at_poles, error_model="numpy")
    compiled = run(kernel, 3)
    assert kernel.compiled_for and not kernel.regions
    assert run(kernel, BIG) == run(kernel, BIG**2) == compiled
    errors = []
    with np.errstate(divide="call", call=lambda kind, _: errors.append(kind)):
        assert tilery.njit(lambda x: inverse(x) + 1, error_model="numpy")(0.0) == math.inf
    assert errors == ["divide by zero"]


def test_a_handler_never_sees_a_limit():
    def work(counts, x):
        product = 1
        try:
            for i in range(len(counts)):
                counts[i] += int(x)
                product *= i + 1
        except (OverflowError, ValueError):
            return "caught", product
        finally:
            counts[0] += 100
        return "done", product

    assert agrees(work, np.zeros(25), 1.0) == ("done", math.factorial(25))
    assert agrees(work, np.zeros(25), math.inf) == ("caught", 1)
    assert jitted(work).regions[0].kernels


def scatter(a, where, n):
    for k in where:
        a[k] += 1
    return n * n


@pytest.mark.parametrize("writes", [0, 3, 100, 5000])
def test_scattered_writes_are_made_once(writes):
    where = np.random.default_rng(writes).integers(-1000, 1000, writes)
    unaligned = np.zeros(8001, np.uint8)[1:].view(np.float64)
    for a in (np.arange(1000.0), np.arange(3000.0)[::-3], unaligned):
        assert agrees(scatter, a, where, BIG) == BIG**2
    for dtype in (np.uint8, np.complex64):
        agrees(scatter, (np.arange(1000) % 100).astype(dtype), where, BIG)
    agrees(scatter, np.arange(1000.0), where, 5)
    agrees(scatter, np.arange(900.0), where, BIG)


def test_a_small_table_is_saved_at_once_by_a_call_that_is_alone():
    where = np.random.default_rng(0).integers(-50, 50, 500)
    with as_if_alone():
        for a in (np.arange(50.0), np.arange(150.0)[::-3], np.arange(5000.0)):
            assert agrees(scatter, a, where, BIG) == BIG**2
    kinds = tuple(map(sig_of, (a, where, 1)))
    assert "if at_once" in show(pipeline.lower(scatter, kinds, jitted(scatter).options)[0])


def sweeps(u, v, steps):
    growth = 1
    while steps:
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1]):
                v[i, j] += u[i - 1, j] - u[i + 1, j - 1]
        u, v = v, u
        growth *= 1000
        steps -= 1
    return growth


@pytest.mark.parametrize("shape", [(2, 5), (9, 7), (40, 30)])
def test_nests_are_undone_whichever_array_they_write(shape):
    u = np.random.default_rng(0).random(shape)
    for steps in (3, 8):
        agrees(sweeps, u, u * 2, steps)
        agrees(sweeps, u, u, steps)


def test_threads_are_undone():
    def work(a, n):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                a[i, j] = a[i, j] * 3 + 1
        a[1:] += a[0]
        return n * n

    with thread_count(3):
        agrees(work, np.ones((250, 250)), BIG)


def hashes(source, out):
    h = 1
    for i in range(len(source)):
        h = h * 1000 + int(source[i])
        out[i] = h % 97
    return h


def test_an_output_is_saved_only_if_it_overlaps_an_input():
    a = np.arange(20)
    agrees(hashes, a, np.zeros(20, int))
    agrees(hashes, a, a)
    agrees(hashes, a[:-1], a[1:])
    assert saved(hashes, a, a) == {"out": False}


def test_a_read_counts_though_only_python_gets_to_use_it():
    def work(a, n):
        old = a[0]
        a[0] = 1
        return old if abs(n) + 1 > 2**63 - 1 else 0.0

    assert agrees(work, np.full(1, 5.0), 2**63 - 1) == 5.0


def test_nothing_is_saved_where_no_limit_can_follow():
    def counts(a):
        found = 0
        for i in range(len(a)):
            a[i] *= 2
            if a[i] > 0:
                found += 1
        return found

    def limit_first(a, n):
        a[: n * n] += 1

    def own_array(a, n):
        b = a.copy()
        b += 1
        return b, n * n

    a = np.ones(5)
    assert not saved(counts, a) and not saved(limit_first, a, 1) and not saved(own_array, a, 1)


def test_nothing_is_saved_while_the_sizes_keep_the_limits_out_of_reach():
    def by_sizes(a, start):
        total, j = start, len(a) - 1
        while j >= 0 and a[j] > 0:
            a[j] -= 1
            j -= 1
        for i in range(len(a)):
            a[i] *= 2
            total += i
        return total + j

    def by_data(a):
        total = 0
        for i in range(len(a)):
            a[i] *= 2
            total += int(a[i])
        return total

    a = np.full(9, 2**61)
    assert saved(by_sizes, a, 1) == {"a": False} and saved(by_data, a) == {"a": True}
    for start in (0, 2**31, 2**63 - 20):
        agrees(by_sizes, a, start)


def test_writes_of_a_recursive_helper_are_undone():
    def fill(a, low, high):
        if high - low == 1:
            a[low] += low
            return 7
        middle = (low + high) // 2
        return fill(a, low, middle) * fill(a, middle, high)

    def work(a):
        return fill(a, 0, len(a))

    assert agrees(work, np.ones(100)) == 7**100
    assert agrees(work, np.ones(10)) == 7**10


def test_what_another_thread_wrote_is_not_undone():
    def work(a, n):
        for k in range(600):
            a[k * k % 50] += 1
        print(end="")
        return n * n

    class Meddler(io.StringIO):
        def write(self, text):
            thread = threading.Thread(target=a.__setitem__, args=(slice(50, None), 7))
            thread.start()
            thread.join()

    a = np.zeros(100)
    with contextlib.redirect_stdout(Meddler()):
        assert tilery.jit(work)(a, BIG) == BIG**2
    assert a[:50].sum() == 600 and np.all(a[50:] == 7)


def test_a_split_function_changes_attributes_and_lists_once():
    class Tally:
        def __init__(self):
            self.calls, self.data = 0, np.zeros(30)

    def work(tally):
        found, product = [], 1
        for i in range(30):
            tally.calls += 1
            tally.data[i] += 1
            product *= i + 1
            found.append(product)
        return {"found": found}

    split = same_in_parts(work, Tally())
    assert split.compiled == [2] and "OverflowError" in split.reasons


class Lines:
    __slots__ = ("pieces",)

    def write(self, text):
        self.pieces.append(text)


def noisy(n):
    product = 1
    for i in range(1, n):
        product *= i
        print(i, product, sep=":")
        if i % 7 == 0:
            print()
    return product


def test_text_is_printed_once(capsys):
    kernel, slotted = tilery.jit(noisy), Lines()
    for n in (5, 30, 25):
        noisy(n)
        expected, slotted.pieces = capsys.readouterr().out, []
        kernel(n)
        with contextlib.redirect_stdout(slotted):
            kernel(n)
        assert capsys.readouterr().out == "".join(slotted.pieces) == expected
    assert "write" not in vars(sys.stdout) and not isinstance(vars(Lines)["write"], property)


def test_draws_are_made_once():
    def work(rng, n):
        total, product = 0.0, 1
        for i in range(1, n):
            total += rng.random() + np.random.standard_normal() + random.gauss(0.0, 1.0)
            product *= i
        return total, product

    def stream(function):
        rng = np.random.default_rng(1)
        np.random.seed(2)
        random.seed(3)
        return [function(rng, n) for n in (4, 30, 4)], rng.random(), random.random()

    kernel = tilery.jit(work)
    assert stream(kernel) == stream(work) and kernel.compiled_for


def test_recursion_goes_as_deep_as_in_python(tmp_path):
    source = """
        @tilery.jit
        def factorial(n):
            return 1 if n < 2 else n * factorial(n - 1)

        @tilery.jit
        def there(seen, n):
            seen[n % 10] += 1
            return back(seen, n - 1) * 0.5 + 1.0 if n else 0.0

        @tilery.jit
        def back(seen, n):
            return there(seen, n)

        assert factorial(950) == math.factorial(950)
        sys.setrecursionlimit(10**6)
        seen = np.zeros(10)
        assert there(seen, 399_999) == 2.0 and set(seen) == {40_000}
    """
    run_script(tmp_path, "\n        import math" + source)


def test_recursion_through_plain_functions_and_methods_goes_as_deep(tmp_path):
    source = """
        def step(n, by=1):
            return product(n - by)

        @tilery.jit
        def product(n):
            return 1 if n < 2 else n * step(n)

        class Parser:
            @tilery.jit
            def group(self, n):
                return self.item(n - 1) + 1 if n else 0

            def item(self, n):
                return Parser.atom(self, n)

            @staticmethod
            @tilery.jit
            def atom(parser, n):
                return parser.group(n)

        assert product(480) == math.factorial(480) and Parser().group(320) == 320
        step.__defaults__ = (2,)
        assert product(61) == math.prod(range(1, 62, 2))
        sys.setrecursionlimit(10**6)
        assert Parser().group(100_000) == 100_000
    """
    run_script(tmp_path, "\n        import math" + source)


def test_recursion_through_arguments_and_decorators_goes_as_deep(tmp_path):
    source = """
        def apply(f, n):
            return f(f, n)

        def by_argument(f, n):
            return len({n}) + f(f, n - 1) if n else 0

        def with_a_loop(f, n):
            total = 0.0
            for i in range(100):
                total += i
            return {"n": n} and (apply(f, n - 1) if n else total)

        def cached(decorate):
            @functools.cache
            @decorate
            def count(n):
                return count(n - 1) + 1 if n else 0

            return lambda _, n: count(n)

        for make, depth in (
            (lambda decorate: decorate(by_argument), 950),
            (lambda decorate: decorate(with_a_loop), 470),
            (cached, 470),
        ):
            plain, kernel = make(lambda f: f), make(tilery.jit)
            assert kernel(kernel, depth) == plain(plain, depth)

        kernel = tilery.jit(by_argument)
        for limit in (1000, 10**7):  # The second time it is the C stack that is full.
            sys.setrecursionlimit(limit)
            try:
                kernel(kernel, -1)
            except RecursionError:
                assert kernel(kernel, 950) == 950
    """
    run_script(tmp_path, "\n        import functools" + source)


def test_a_method_recurs_as_deep_as_in_python():
    class Link:
        def __init__(self, rest):
            self.rest = rest

        @tilery.jit
        def length(self):
            return 1 + (self.rest.length() if self.rest else 0)

    count = sys.getrecursionlimit() * 2 // 3
    assert functools.reduce(lambda rest, _: Link(rest), range(count), None).length() == count


def test_a_loop_on_big_ints_offers_nothing_in_its_iterations(monkeypatch):
    @tilery.jit
    def fibonacci(n, a, b):
        for _ in range(n):
            a, b = b, a + b
            a = a * b // b + 0 * n
        return a

    assert fibonacci(100, 0, 1) == 354224848179261915075 < fibonacci(400, 0, 1)
    _, statement = fibonacci.regions[:2]
    offers = []
    monkeypatch.setattr(statement, "enter", offers.append)
    assert fibonacci(100, 0, 1) == fibonacci.py_func(100, 0, 1)
    assert fibonacci(1, 0, 2**70) == 2**70 and not offers


def test_a_function_that_was_split_still_compiles_whole():
    @tilery.jit
    def total(items, start):
        for item in items:
            start += item
        return start

    assert [total(iter([1]), 0) for _ in range(100)] == [1] * 100
    assert total(np.ones(3), 2**70) == 2**70 and not total.compiled_for
    assert total(np.ones(3), 1) == 4 and total.compiled_for


def test_what_keeps_failing_is_seldom_tried_and_soon_recovers():
    backoff, tries = Backoff(), 0
    for _ in range(100 * MAX_PAUSE):
        if backoff.is_due():
            tries += 1
            backoff.fail()
    assert PATIENCE < tries < 300
    assert any(backoff.is_due() for _ in range(MAX_PAUSE + 1))
    backoff.succeed()
    backoff.fail()
    assert backoff.is_due()
