"""Logs, warnings, clocks, caches, dates and other parts of Python that whole programs use."""

import enum
import functools
import logging
import statistics
import time
import warnings
from dataclasses import asdict, dataclass, replace
from datetime import date, timedelta

import numpy as np
import pytest

import tilery
from tests.support.oracle import assert_same

log = logging.getLogger("tests.programs")


class Walker:
    def __init__(self):
        self.log = logging.getLogger("tests.programs")

    def info(self, text):
        self.last = text


def logs(walker, n, factor):
    total = 1
    for k in range(n):
        log.debug("step %d of %d", k, n)
        walker.log.info(f"total {total:,}")
        walker.info(f"{k}")
        if log.isEnabledFor(logging.DEBUG):
            logging.getLogger("tests.programs").log(logging.ERROR, "verbose", extra={"k": k})
        total *= factor
    logging.warning("%s", walker.last)
    return total


@pytest.mark.filterwarnings("error:.*cannot be compiled", "ignore:.*OverflowError")
@pytest.mark.parametrize("decorator, factor", [(tilery.njit, 1000), (tilery.jit, 1 << 30)])
def test_logging_follows_the_level_and_repeats_nothing(decorator, factor, caplog):
    def records(function):
        caplog.clear()
        result = function(Walker(), 4, factor)
        return result, [
            (x.name, x.levelno, x.message, x.lineno, x.funcName) for x in caplog.records
        ]

    kernel = decorator(logs)
    for level, count in (logging.DEBUG, 13), (logging.WARNING, 1):
        caplog.set_level(level, log.name)
        assert records(kernel) == records(logs)
        assert len(caplog.records) == count


def test_a_message_that_is_not_wanted_is_still_formatted():
    def function(x):
        log.debug(f"{x:d}")

    assert_same(function, 1.5)


def test_warnings_name_the_line_of_their_level():
    def check(x):
        warnings.warn(f"large: {x:.1f}", RuntimeWarning, stacklevel=2)

    def function(x):
        check(x)
        warnings.warn("to the caller", stacklevel=2)

    def issued(run):
        with warnings.catch_warnings(record=True, action="always") as found:
            run(2.5)
        return [(str(x.message), x.category, x.filename, x.lineno) for x in found]

    assert issued(tilery.njit(function)) == issued(function)


def test_clocks():
    @tilery.njit
    def wait():
        start = time.perf_counter()
        while time.perf_counter() == start:
            pass
        return start, time.monotonic_ns()

    before, (start, ticks) = time.perf_counter(), wait()
    assert before <= start <= time.perf_counter() and 0 < ticks <= time.monotonic_ns()


@functools.cache
def paths(rows, columns):
    return paths(rows - 1, columns) + paths(rows, columns - 1) if rows and columns else 1


@functools.lru_cache(8)
def bounded(n):
    return n


def test_a_cache_is_shared_with_python():
    def function(n):
        return paths(n, n)

    def history(run):
        paths.cache_clear()
        return [(x(n), paths.cache_info()) for x, n in [(run, 5), (function, 7), (run, 9)]]

    assert history(tilery.njit(function)) == history(function)
    with pytest.raises(tilery.CompileError, match="maxsize=None"):
        tilery.njit(lambda: bounded(1))()


class Side(enum.IntEnum):
    WHITE = 1
    BLACK = -1


class Phase(enum.Enum):
    SOLID = "s"
    GAS = "g"


def test_members_by_value():
    def function(n, letter):
        return Side(-Side(n)), Phase(letter), Phase(Phase.GAS)

    for arguments in (1, "g"), (-1, "s"), (0, "s"), (1, "x"):
        assert_same(function, *arguments)


def test_random_states_are_independent():
    def function(seed):
        first, second = np.random.RandomState(seed), np.random.RandomState(seed + 1)
        np.random.seed(seed)
        drawn = [x for rng in (first, second, first) for x in (rng.normal(), np.random.normal())]
        drawn += [second.rand(), first.gamma(2.5), first.gamma(0.5), second.randn()]
        pair = first.multivariate_normal(np.zeros(3), np.eye(3))
        return drawn, pair, first.standard_normal(), second.permutation(5), first.randint(0, 9, 3)

    assert_same(function, 3)


@dataclass
class Rates:
    birth: float
    count: int


def test_unpacked_arguments():
    def function(rows, factor):
        scaled = replace(Rates(1.5, 2), **{k: v * factor for k, v in asdict(Rates(0.5, 3)).items()})
        seen = set().union(*(row.tolist() for row in rows))
        return scaled.birth, scaled.count, seen, np.where(rows[0] > 1, *rows), np.maximum(*rows)

    assert_same(function, np.arange(6).reshape(2, 3), 2)
    with pytest.raises(tilery.UnsupportedValueError, match="2 items"):
        tilery.njit(lambda rows: np.maximum(*rows))(np.ones((3, 2)))


BOUNDS = {"low": 1.0, "high": 2.0}


def test_jit_compiles_whole_with_a_method_of_a_global():
    @tilery.jit
    def function(n):
        return sum(k * x for k in range(n) for x in BOUNDS.values())

    assert function(1000) == function.py_func(1000)
    assert function.runs_whole


def test_exact_statistics():
    def function(x, n):
        values = x.tolist()[:n]
        means = statistics.mean(values), statistics.mean(x), statistics.mean(range(n))
        return means, statistics.stdev(x), statistics.variance(values)

    for n in 3, 2, 1, 0:
        assert_same(function, np.array([1e16, 0.1, -1e16]), n)


def test_dates():
    def function(start, step, day):
        days = [start + k * step for k in range(1500)]
        last = date(days[-1].year, 2, day)
        gap = last - start - timedelta(hours=5, microseconds=1)
        counts = {x: x.weekday() for x in days[::100]}
        return days, counts, gap, gap.total_seconds(), max(days) > last, last.isoformat()

    for start, step, day in (
        (1898, 1, 28),
        (2400, -183, 1),
        (1996, 1, 29),
        (1997, 1, 29),
        (1, -1, 1),
    ):
        assert_same(function, date(start, 1, 1), timedelta(step), day)
