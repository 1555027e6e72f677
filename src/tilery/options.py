"""Everything besides a function and its argument types that decides what code is made."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntFlag
from typing import Any

import numpy as np

from tilery.dialect import PYTHON, Dialect
from tilery.syntax.schedules import UserSchedule
from tilery.targets.cpu import Cpu
from tilery.targets.target import CPU, Target
from tilery.types import Signature

# This is the dtype of a number, or the same for each item of a tuple. `()` leaves a value as it is.
NumberTypes = np.dtype[Any] | tuple["NumberTypes", ...]
# Whatever is assigned to one of these variables is converted. RESULT stands for each `return`.
LocalTypes = tuple[tuple[str, NumberTypes], ...]
RESULT = "return"


class FloatErrors(IntFlag):
    """The errors of `np.errstate`. Each has the lowest of its three bits in NumPy's own mask."""

    NONE = 0
    DIVIDE = 0o1
    OVER = 0o10
    UNDER = 0o100
    INVALID = 0o1000


@dataclass(frozen=True)
class Tuning:
    """The thresholds of the optimiser. Tests shrink them, so that small inputs take every path."""

    optimise: bool = True
    thread_threshold: int = 100_000  # A loop estimated at fewer operations stays on one thread.
    small_tiles: bool = False  # Tiles have a few elements, in place of sizes that fit the caches.
    inline_helpers: bool = True  # Otherwise a helper is inlined only if it cannot be called.
    isl_operations: int = 1_000_000  # A static control part of up to eight loops gets so many.
    verify: bool = False  # The verifier runs after every pass.
    pass_limit: int | None = None  # After so many passes, only the indispensable ones run.


@dataclass(frozen=True)
class Options:
    cpu: Cpu
    fastmath: bool = False
    parallel: bool = True
    tuning: Tuning = Tuning()
    debug: bool = False  # The code has DWARF and keeps its schedule, but has no threads or lanes.
    error_model: str = "python"  # With "numpy", division by zero and `math` give NumPy's values.
    dialect: Dialect = PYTHON
    trusts_prange: bool = False  # The user answers for the races in a dialect's parallel loops.
    signatures: tuple[Signature, ...] = ()  # Arguments and results are converted to one of these.
    local_types: LocalTypes = ()
    inherited: tuple[str, ...] = ()  # A compiled caller of the same dialect decides these options.
    is_pasted: bool = False  # To such a caller that names it, it is an undecorated helper.
    schedule: UserSchedule = ()  # This is the user's own, for the nests that it names.
    inline_all: bool = False  # Inline every helper, as under `schedule`.
    target: Target = CPU
    handled_errors: FloatErrors = FloatErrors.NONE  # Python makes a call that meets one of these.
    varying_texts: tuple[str, ...] = ()  # These globals are strings that keep changing.
    loads_on_demand: bool = True  # A large container that is only probed is not copied whole.
    rare_orders: bool = False  # The code assumes nothing of sizes, and so declines no call.
    undo: bool = False  # A call that meets a `LimitError` is undone, and Python makes it again.
    # The statement at each file, line and column is not compiled: to reach it is a limit.
    cold_branches: tuple[tuple[str, int, int], ...] = ()
