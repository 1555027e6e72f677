"""Checks and times one case."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from benchmarks.case import Case
from benchmarks.engines import ENGINES, Resident

SETTLE_SECONDS = 0.05  # The previous engine's threads stop spinning within this time.
TURN_SECONDS = 0.01
BATCH_SECONDS = 1e-4  # Quicker calls are timed in batches, lest the clock's own cost count.


@dataclass
class Timing:
    first: float = 0.0  # These are the seconds to the first result, at the small size.
    best: float = float("inf")  # These are the seconds of the quickest run at the large size.
    exact: bool = False  # The engine gave CPython's bits at the small size.
    failure: str = ""


Row = dict[str, Timing]  # A row is keyed by engine. The first is compared with the others.


def measure(case: Case, engines: list[str], repeats: int) -> Row:
    """Time each engine. They take turns, so that a noisy moment does not fall on just one."""
    row = {name: Timing() for name in engines}
    expected = timed(case.function, case.inputs(case.small))[1]
    runs = {}
    for name, timing in row.items():
        try:
            runs[name] = _prepared(name, case.function)
            timing.first, actual = timed(runs[name], case.inputs(case.small))
        except Exception as error:  # That a peer cannot compile a case is a result.
            timing.failure = type(error).__name__
            continue
        timing.exact = all(map(np.array_equal, actual, expected))
        timing.failure = "" if are_close(actual, expected) else "wrong"
    inputs, reference = case.inputs(case.large), None
    for _ in range(repeats):
        for name, timing in reversed(row.items()):
            if timing.failure:
                continue
            try:
                seconds, actual = take_turn(runs[name], inputs)
            except ValueError as error:  # A size may be too small for a case.
                timing.failure = type(error).__name__
                continue
            timing.best = min(timing.best, seconds)
            reference = reference or actual
            timing.failure = "" if are_close(actual, reference) else "differs"
    return row


@cache
def _prepared(engine: str, function: Callable) -> Callable:
    """Return the function as an engine runs it, so that it is compiled once for all sizes."""
    return ENGINES[engine](function)


def take_turn(run: Callable, inputs: tuple) -> tuple[float, list[np.ndarray]]:
    """Return the seconds of the quickest call in one turn, and the outputs of one."""
    time.sleep(SETTLE_SECONDS)
    deadline = time.perf_counter() + TURN_SECONDS
    best, outputs = timed(run, copied(inputs))
    while time.perf_counter() < deadline:
        count = int(BATCH_SECONDS / best)
        if count > 1 and not isinstance(run, Resident):
            best = min(best, _timed_batch(run, [copied(inputs) for _ in range(count)]))
        else:
            best = min(best, timed(run, copied(inputs))[0])
    return best, outputs


def copied(inputs: tuple) -> tuple:
    return tuple(np.copy(x) if isinstance(x, np.ndarray) else x for x in inputs)


def _timed_batch(run: Callable, batch: list[tuple]) -> float:
    """Return the mean seconds of a call."""
    start = time.perf_counter()
    for args in batch:
        run(*args)
    return (time.perf_counter() - start) / len(batch)


def speedup(row: Row) -> float | None:
    """Return how many times as fast the first engine is as the best of the others."""
    lead, *peers = row.values()
    times = [peer.best for peer in peers if not peer.failure]
    return min(times) / lead.best if times and not lead.failure else None


def timed(run: Callable, args: tuple) -> tuple[float, list[np.ndarray]]:
    """Return the seconds of one call, and everything that it could change or return."""
    fetch = np.asarray
    if isinstance(run, Resident):
        args, fetch = (
            tuple(run.send(x) if isinstance(x, np.ndarray) else x for x in args),
            run.fetch,
        )
    start = time.perf_counter()
    result = run(*args)
    seconds = time.perf_counter() - start
    returned = () if result is None else result if isinstance(result, tuple) else (result,)
    return seconds, [fetch(value) for value in (*args, *returned)]


def are_close(actual: list[np.ndarray], expected: list[np.ndarray]) -> bool:
    def close(got: np.ndarray, want: np.ndarray) -> bool:
        if got.shape != want.shape or want.dtype.kind not in "fc":
            return np.array_equal(got, want)
        tolerance = 1e-4 if np.finfo(want.dtype).bits == 32 else 1e-9
        return np.allclose(got, want, tolerance, tolerance * np.abs(want).max(initial=0), True)

    return len(actual) == len(expected) and all(map(close, actual, expected))
