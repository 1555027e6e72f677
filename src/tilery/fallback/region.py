"""A region at run time: it takes the function's variables, runs a kernel, and hands them back."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from typing import Any

import numpy as np

from tilery.abi.models.scalars import fits_64_bits
from tilery.errors import CallUndone, FloatLimitError
from tilery.fallback.backoff import Backoff
from tilery.fallback.bailout import Bailout, describe_limit, warn_about_loop
from tilery.fallback.bailout_kernel import BailoutKernel
from tilery.fallback.own_frames import merged
from tilery.fallback.places import MISSING, Missing, Place, follow
from tilery.fallback.region_summary import RegionSummary
from tilery.fallback.short_loops import break_even
from tilery.fallback.variant import Variant
from tilery.options import Options
from tilery.runtime.printing import skip_printed

UNTESTED_RUNS = 50  # A region runs this often on small operands before its loop's length is tested.

_KINDS: dict[type, type] = {cls: cls for cls in (Missing, np.ndarray, list)}


class JitRegion:
    """A loop or a run of array statements that the residual function offers to the compiler."""

    # These are for the residual function, in which any global or builtin may be shadowed.
    MISSING = MISSING
    Unbound = NameError

    def __init__(self, summary: RegionSummary, options: Options, cache: bool) -> None:
        self.summary = summary
        self.reason = summary.obstacle  # This says why it last stayed in the interpreter.
        self.backoff = Backoff()
        self.is_beyond_limits = False  # It last stayed there for the sake of a big int or the like.
        self._options, self._cache = options, cache
        self.break_even = break_even(summary)
        self._small_runs = 0
        self._has_warned = False
        self._variants: dict[Hashable, Variant | str] = {}

    @property
    def kernels(self) -> list[BailoutKernel]:
        """The kernels that have been compiled for it."""
        kernels = (v.kernel for v in self._variants.values() if isinstance(v, Variant))
        return [kernel for kernel in kernels if kernel.compiled_for]

    def is_long(self, first: object, second: object = None, step: object = 1) -> bool:
        """Return whether a loop over this `range` is worth a kernel. The first runs always are."""
        if self._small_runs < UNTESTED_RUNS or type(first) is not int or type(step) is not int:
            return True
        if second is None:
            return first > self.break_even
        return type(second) is not int or abs(second - first) > self.break_even * abs(step)

    def enter(self, inputs: tuple[Any, ...]) -> tuple[Any, ...] | None:
        """Run the region, or return None if the interpreter must.

        The outcome is the number of an exit or else an exception, and then the outputs.
        """
        try:
            if outcome := self._run(inputs):
                self.backoff.succeed()
                return outcome
        except Bailout as bailout:
            self.reason, self.is_beyond_limits = str(bailout), not fits_64_bits(inputs)
        except CallUndone as undone:
            if undone.args[0].exception is not FloatLimitError:  # The user has asked for that.
                self.reason, self.is_beyond_limits = describe_limit(undone), True
            skip_printed(undone, sys._getframe(1))
        self.backoff.fail()
        self.warn()
        return None

    def warn(self) -> None:
        summary = self.summary
        if self.reason and summary.is_loop and not self._has_warned:
            self._has_warned = True
            warn_about_loop(summary.info.function, summary.first.lineno, self.reason)

    @staticmethod
    def retrace() -> None:
        """Mend the traceback of the exception that is being handled."""
        error = sys.exception()
        assert error and error.__traceback__
        error.__traceback__ = merged(error.__traceback__)

    def _run(self, inputs: tuple[Any, ...]) -> tuple[Any, ...] | None:
        values = inputs
        places: list[Place] = []
        depths: tuple[int, ...] = ()
        if paths := self.summary.paths:
            variables = dict(zip(self.summary.inputs, inputs, strict=True))
            for path, writes in paths.items():
                places.append(place := follow(path, variables, writes=writes))
                values += (place.value,)
                depths += (len(place.steps),)
        key = depths, tuple(map(_KINDS.get, map(type, values)))
        variant = self._variants.get(key) or self._variants.setdefault(key, self._variant(*key))
        if isinstance(variant, str):
            raise Bailout(variant)
        if variant.has_large_operand(values):
            self._small_runs = 0
        elif self.summary.is_loop:
            self._small_runs += 1
        else:
            return None
        return variant.run(values, places)

    def _variant(self, depths: tuple[int, ...], kinds: tuple[type | None, ...]) -> Variant | str:
        try:
            return Variant(self.summary, depths, kinds, self._options, self._cache)
        except Exception as error:
            return str(Bailout.of(error))
