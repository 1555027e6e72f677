"""Which parts of a function compile, and what the interpreter sees when they are done."""

import asyncio
import logging
import math
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from scipy import optimize, special

import tilery
from tests.support.scripts import run_script
from tests.support.undecorated import same_as_undecorated, same_in_parts, split_kernel

X = np.linspace(0.5, 3, 300)
log = logging.LoggerAdapter(logging.getLogger(__name__))  # It does not compile.


def test_a_function_that_compiles_whole_is_a_kernel():
    def total(x):
        s = 0.0
        for value in x:
            s += value
        return s

    split = same_as_undecorated(total, X)
    assert split.kernel.compiled_for and not split.kernel.regions and not split.warnings


def test_nopython_is_all_or_nothing():
    with pytest.raises(tilery.CompileError, match="open"):
        tilery.jit(lambda x: open(x), nopython=True)(1)  # noqa: SIM115


def test_loops_compile_between_calls_to_other_libraries():
    def analyse(x, options):
        log.info("starting on %d values", len(x))
        y = special.gamma(x)
        total = 0
        for i in range(len(y)):
            total += y[i] * options["scale"]
        z = y * total + x
        z = z / (1 + x)
        return {"total": total, "last": i, "z": special.erf(z), "text": f"{total:.3f}"}

    split = same_in_parts(analyse, X, {"scale": 2})
    assert (split.compiled, split.interpreted) == ([4, 6], [])


def test_effects_keep_their_order(capsys):
    def work(x, events):
        for step in range(3):
            events.append((step, x[0]))
            for i in range(2):
                x[i] += step
                print(step, i)
            sys.stdout.write("done\n")

    split = same_in_parts(work, X, [])
    assert (split.compiled, split.interpreted) == ([3], [1])
    assert capsys.readouterr().out == "".join(f"{s} 0\n{s} 1\ndone\n" for s in range(3)) * 4


def test_each_interpreted_loop_warns_once_with_its_line_and_reason():
    pytest.importorskip("scipy.special.cython_special")

    def work(x):
        counts = {}
        for _ in range(3):
            for value in x:
                counts[log.name] = log.logger.getChild(str(value)).name
        for i in range(3):
            x[i] = special.cython_special.rgamma(x[i])
        for i in range(3):
            with open(__file__):
                x[i] = i
        return counts

    split = same_in_parts(work, X)
    assert split.interpreted == [2, 3, 5, 7]
    assert all(warning.filename == __file__ for warning in split.warnings)
    for reason in ("log.", "rgamma", "open"):
        assert reason in split.reasons


@pytest.mark.parametrize("n", [0, 1, 5])
def test_variables_keep_their_types_or_stay_unbound(n):
    def work(x, n):
        total, best = 0, -1
        for i in range(n):
            total += x[i]
            best = max(best, np.uint8(i))
            if i > 0:
                change = x[i] - previous  # noqa: F821
            previous = x[i]
        return dict(locals())

    assert same_in_parts(work, X.astype(np.float32), n).compiled == [2]


def test_a_variable_that_is_read_too_early_raises():
    def work(n, extra):
        for i in range(n):
            if i == 2:
                early = late  # noqa: F821
            if i == 3:
                late = 1
        return {"early": early, "late": late}

    split = same_in_parts(work, 5, {})
    assert isinstance(split.result, UnboundLocalError) and split.compiled == [1]


def test_an_unbound_variable_is_not_taken_for_a_global():
    def work(n, extra):
        if extra:
            X = 1
        for i in range(n):
            n = X + i
        return n

    assert isinstance(same_in_parts(work, 2, {}).result, UnboundLocalError)


@pytest.mark.parametrize("limit", [1.0, 2.0, 2.5, 9.0, -1.0])
def test_code_that_leaves_a_loop_runs_in_the_interpreter(limit):
    def search(x, limit, events):
        for i in range(len(x)):
            value = x[i]
            for k in range(2):
                if value > limit > 2.2:
                    return {"found": i, "k": k}
            if limit < 0:
                raise ValueError({"limit": limit})
            if value > limit and limit < 1.5:
                events.append(f"stopped at {i}")
                break
            if value > limit:
                break
        else:
            events.append("never")
        return value

    split = same_in_parts(search, X, limit, [])
    assert (split.compiled, split.interpreted) == ([1], [])


def test_an_else_clause_jumps_in_the_loop_around_it():
    def primes(n):
        found = {}
        for candidate in range(2, n):
            log.debug("%d", candidate)
            divisor = 2
            while divisor * divisor <= candidate:
                if candidate % divisor == 0:
                    break
                divisor += 1
            else:
                found[candidate] = divisor
                continue
            if candidate > 30:
                break
        return found

    assert same_in_parts(primes, 50).compiled == [5]


def test_generators_and_coroutines():
    def sums(x):
        for n in range(3):
            s = 0.0
            for i in range(n):
                s += x[i]
            yield s

    async def total(x):
        await asyncio.sleep(0)
        s = 0.0
        for value in x:
            s += value
        return s

    split = same_in_parts(sums, X)
    assert (split.compiled, split.interpreted) == ([3], [1])
    kernel = split_kernel(total)
    assert asyncio.run(kernel(X)) == asyncio.run(total(X)) and kernel.regions[0].kernels


def test_inner_functions_compile_once_and_see_the_loop():
    def work(x, scale):
        def weight(value):
            return value * scale + k

        s = 0.0
        for k in range(len(x)):
            s += weight(x[k])
        return {"s": s, "again": weight(1.0)}

    split = same_in_parts(work, X, 2.0)
    assert split.compiled == [5]
    assert len(split.kernel.regions[-1].kernels[0].compiled_for) == 1


def test_a_closure_never_reads_a_stale_variable():
    def work(n, extra):
        if n:
            current = lambda: k  # noqa: E731
        s = 0
        for k in range(n):  # noqa: B007
            s += current()
        return s

    assert "'k'" in same_in_parts(work, 5, {}).reasons


calls = 0


def test_globals_and_nonlocals_are_written_back():
    total = 0

    def work(n):
        global calls
        nonlocal total
        calls = total = 0
        for i in range(n):
            calls += 1
            total += i
        return (lambda: (globals()["calls"], total))()

    assert same_in_parts(work, 5).compiled == [4]
    assert (calls, total) == (5, 10)


def test_integers_may_outgrow_64_bits():
    def work(out):
        product = 1
        for i in range(len(out)):
            product *= i + 1
            out[i] = product % 1_000_003
        return {"product": product}

    split = same_in_parts(work, np.zeros(30, np.int64))
    assert split.result == {"product": math.factorial(30)} and "OverflowError" in split.reasons
    assert same_in_parts(lambda n: n + 1, 2**70).result == 2**70 + 1


def test_a_loop_that_has_changed_its_input_starts_again_too():
    def work(counts):
        product = 1
        for i in range(len(counts)):
            counts[i] += 1
            product *= i + 1
        return {"product": product}

    assert same_in_parts(work, np.zeros(30)).result == {"product": math.factorial(30)}


def test_errstate_is_obeyed():
    def work(x):
        with np.errstate(divide="raise"):
            for i in range(len(x)):
                x[i] = 1 / x[i]

    assert isinstance(same_in_parts(work, np.zeros(3)).result, FloatingPointError)


def test_array_statements_are_left_alone_if_small_or_scalar():
    def work(x, extra):
        y = x * 2 + 1
        for i in range(3):
            log.debug(extra)
            s = x[i] * x[i] + 1
        return y, s

    assert same_in_parts(work, X[:5], {}).compiled == []
    assert same_in_parts(work, X, {}).compiled == [1]


def test_one_statement_does_not_spoil_its_run():
    def work(x, masked):
        y = x * 2 + 1
        z = masked * y + 1
        x[1:] += y[:-1] * 2
        return (y - x) * 2, z

    split = same_in_parts(work, X, np.ma.masked_less(X, 1))
    assert (split.compiled, split.interpreted) == ([1, 3], [])


def test_a_kind_of_argument_that_failed_does_not_spoil_the_next():
    @tilery.jit
    def total(x):
        s = 0
        for value in x:
            s += value
        return s

    with pytest.warns(tilery.FallbackWarning, match="iterator"):
        assert total(iter([1, 2])) == 3
    assert total(np.arange(4)) == 6 and total.compiled_for


def test_changing_functions_do_not_compile_without_end(monkeypatch, true_counts):
    monkeypatch.setattr("tilery.fallback.bailout_kernel.MAX_VERSIONS", 2)

    @tilery.jit
    def count(n, function):
        for _ in range(3):
            n += function(1)
        return n

    with pytest.warns(tilery.FallbackWarning, match="keeps changing"):
        assert [count(0, lambda k, i=i: k * i) for i in range(8)] == list(range(0, 24, 3))


def test_a_bug_in_the_compiler_is_only_a_warning(monkeypatch):
    def work(n):
        for i in range(3):
            n += i
        return n

    monkeypatch.setattr("tilery.pipeline.lower", lambda *args: 1 / 0)
    assert "ZeroDivisionError" in same_in_parts(work, 1, cache=False).reasons


def test_the_warning_can_be_made_an_error():
    @split_kernel
    def work(items):
        for key in items:
            log.debug(key)

    with warnings.catch_warnings(action="error"), pytest.raises(tilery.FallbackWarning):
        work({"a": 1})


def test_nothing_to_compile_costs_no_compiler_and_no_wrapper(tmp_path):
    source = """
        import json

        @tilery.jit
        def describe(name, *values, indent=None, **extra):
            return json.dumps({name: values, **extra}, indent=indent)

        assert describe("a", 1, b=2) == '{"a": [1], "b": 2}'
        assert "tilery.backends" not in sys.modules
        describe("b")
        callers = []
        sys.setprofile(lambda frame, event, _: callers.append(frame.f_code.co_filename))
        describe("c")
        sys.setprofile(None)
        assert not any(file.startswith(tilery.__path__[0]) for file in callers)
        assert "tilery.frontend" not in sys.modules
    """
    assert run_script(tmp_path, source).stderr == ""


def test_a_busy_loop_that_is_very_short_goes_back_to_the_interpreter(monkeypatch):
    @split_kernel
    def work(n):
        s = 0
        for i in range(n):
            s += i
        return {"s": s}

    assert [work(3) for _ in range(100)] == [{"s": 3}] * 100
    entries = []
    monkeypatch.setattr(work.regions[0], "enter", entries.append)
    assert (work(3), work(1000)) == ({"s": 3}, {"s": 499500})
    assert entries == [(1000, 0)]


def test_inner_functions_are_split_unless_they_escape():
    def fit(x, apply):
        calls = 0

        def cost(centre):
            nonlocal calls
            calls += 1
            s = 0.0
            for value in x:
                s += (value - centre) * (value - centre)
            return s

        def callback(n):
            for i in range(3):
                n += i
            return n

        return {"centre": optimize.brent(cost), "calls": calls, "n": apply(callback)}

    apply = tilery.njit(lambda function: function(1))
    assert same_in_parts(fit, X, lambda function: apply(function)).compiled == [7]


def test_comprehensions_over_arrays():
    def work(x, names):
        squares = [value * value for value in x if value > 1]
        names += [name.upper() for name in names]
        energy = sum((x[i] - x[i - 1]) / 2 for i in range(1, len(x)))
        return {"squares": squares, "energy": energy}

    split = same_in_parts(work, X, ["a"])
    assert (split.compiled, split.interpreted) == ([1, 3], [])


def test_threads_share_one_function_while_it_is_split():
    @partial(split_kernel, cache=False)
    def work(state):
        for i in range(1000):
            state["sum"] += i * state["factor"]
        return state

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, ({"sum": 0, "factor": k} for k in range(40))))
    assert [state["sum"] for state in results] == [499_500 * k for k in range(40)]
    assert len(work.regions[0].kernels[0].compiled_for) == 1
