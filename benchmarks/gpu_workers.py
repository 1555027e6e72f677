"""Checks and times each case in a process of its own, since a fault on a GPU ends all its work.

Many processes compile and check at once. Then they time their cases, one after another.
"""

import multiprocessing
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection

import numpy as np

import tilery
from benchmarks.case import Case
from benchmarks.engines import ENGINES, Resident
from benchmarks.measure import Row, Timing, are_close, copied, timed

TURN_SECONDS = 0.03  # One repeat lasts at least this long.
SLOW_SECONDS = 0.3  # A call that takes longer is not repeated.


@dataclass(frozen=True)
class Job:
    title: str
    # Each engine has a function that gives the same results. That of the case is the reference.
    make: Callable[[], tuple[Case, dict[str, Callable]]]


def run_jobs(
    jobs: Sequence[Job], processes: int, repeats: int, patience: float
) -> Iterator[tuple[Job, Row, str]]:
    """Yield each job with its timings, and with the reason if it did not end."""
    context = multiprocessing.get_context("spawn")  # A GPU's driver does not survive a fork.
    for first in range(0, len(jobs), processes):
        wave = []
        for job in jobs[first : first + processes]:
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(job, repeats, theirs), daemon=True)
            process.start()
            theirs.close()
            wave.append((job, process, ours))
        deadline = time.monotonic() + patience
        problems = [_receive(pipe, process, deadline) for _, process, pipe in wave]
        for (job, process, pipe), problem in zip(wave, problems, strict=True):
            if not problem:
                with suppress(OSError):
                    pipe.send("time it")
            outcome = problem or _receive(pipe, process, time.monotonic() + patience)
            yield (job, {}, outcome) if isinstance(outcome, str) else (job, outcome, "")
        for _, process, pipe in wave:  # Until now they wait, as their ending would disturb others.
            pipe.close()
            process.join(patience)


def _receive(pipe: Connection, process: multiprocessing.Process, deadline: float) -> Row | str:
    try:
        if pipe.poll(max(deadline - time.monotonic(), 0)):
            return pipe.recv()
    except (EOFError, OSError):
        process.join()
        return f"its process ended with status {process.exitcode}"
    process.kill()
    return "it took too long"


def _serve(job: Job, repeats: int, pipe: Connection) -> None:
    warnings.simplefilter("ignore")
    warnings.simplefilter("once", tilery.FallbackWarning)
    case, functions = job.make()
    inputs = case.inputs(case.large)
    expected = timed(ENGINES["tilery"](case.function), copied(inputs))[1]
    is_written = [not np.array_equal(*pair) for pair in zip(inputs, expected, strict=False)]
    is_written += [True] * (len(expected) - len(inputs))
    written = [x for x, counts in zip(expected, is_written, strict=True) if counts]
    row, runs = {engine: Timing() for engine in functions}, {}
    for engine, timing in row.items():
        try:
            run = runs[engine] = ENGINES[engine](functions[engine])
            timing.first, actual = timed(run, copied(inputs))
            returns_all = isinstance(run, Resident) and not run.writes
            actual, wanted = (actual[len(inputs) :], written) if returns_all else (actual, expected)
            timing.exact = all(map(np.array_equal, actual, wanted))
            timing.failure = "" if timing.exact or are_close(actual, wanted) else "wrong"
        except Exception as error:
            timing.failure = _described(error)
    pipe.send("")
    pipe.recv()
    for engine, timing in row.items():
        try:
            if not timing.failure:
                timing.best = _best(runs[engine], inputs, is_written, repeats)
        except Exception as error:
            timing.failure = _described(error)
    pipe.send(row)
    with suppress(EOFError):
        pipe.recv()


def _best(run: Callable, inputs: tuple, is_written: list[bool], repeats: int) -> float:
    """Return the seconds of the quickest call. What a call writes is sent afresh for the next."""
    send = run.send if isinstance(run, Resident) else np.copy
    args = [send(x) if isinstance(x, np.ndarray) else x for x in inputs]
    best, calls, deadline = float("inf"), 0, time.perf_counter() + repeats * TURN_SECONDS
    while True:
        start = time.perf_counter()
        run(*args)
        best, calls = min(best, time.perf_counter() - start), calls + 1
        if best > SLOW_SECONDS or (calls >= repeats and time.perf_counter() > deadline):
            return best
        args = [
            send(x) if is_stale else sent
            for x, sent, is_stale in zip(inputs, args, is_written, strict=False)
        ]


def _described(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".partition("\n")[0][:200]
