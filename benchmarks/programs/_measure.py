"""Checks and times one program."""

import os
import tempfile
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import tilery
from benchmarks.programs import TOLERANCE, load
from tilery.tools.checking.comparison import difference


class Result(NamedTuple):
    plain: float  # These are the seconds of the quickest runs.
    compiled: float
    first: float  # These are the seconds to the first result, in a new process with no cache.
    is_whole: bool  # `njit` compiles it.
    error: str | None


def measure(name: str, repeats: int) -> Result:
    program = load(name)
    warnings.simplefilter("ignore", tilery.FallbackWarning)

    def timed(function: Callable, size: int) -> tuple[float, object]:
        args = program.inputs(size)
        start = time.perf_counter()
        result = function(*args)
        return time.perf_counter() - start, result

    with tempfile.TemporaryDirectory() as os.environ["TILERY_CACHE_DIR"]:
        kernel = tilery.jit(program.function, cache=False)
        first, _ = timed(kernel, program.SMALL)
        engines = program.function, kernel
        plain, compiled = zip(
            *([timed(run, program.LARGE) for run in engines] for _ in range(repeats)), strict=True
        )
        try:
            timed(tilery.njit(program.function, cache=False), program.SMALL)
            is_whole = True
        except (tilery.CompileError, tilery.UnsupportedValueError):
            is_whole = False
    error = difference(compiled[-1][1], plain[-1][1], TOLERANCE, "the result")
    best = (min(seconds for seconds, _ in runs) for runs in (plain, compiled))
    return Result(*best, first, is_whole, error)
