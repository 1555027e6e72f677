"""A region at run time: it takes the function's variables, runs a kernel, and hands them back."""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from operator import itemgetter
from types import FrameType
from typing import Any

import numpy as np

from tilery.abi.models.scalars import fits_64_bits
from tilery.errors import CallUndone, FloatLimitError
from tilery.fallback import costs
from tilery.fallback.backoff import Backoff
from tilery.fallback.bailout import Bailout, NeedsObjects, describe_limit, warn_about_loop
from tilery.fallback.bailout_kernel import BailoutKernel
from tilery.fallback.cold_branches import Branch, to_blame
from tilery.fallback.gains import ONE_PASS
from tilery.fallback.ledger import Heat
from tilery.fallback.own_frames import merged
from tilery.fallback.places import MISSING, Missing, Place, follow
from tilery.fallback.probing import Probe
from tilery.fallback.region_summary import RegionSummary
from tilery.fallback.scope import Offer, Scope
from tilery.fallback.variant import Variant
from tilery.runtime.printing import skip_printed

MIN_ELEMENTS = 256  # Array statements gain from being compiled once an operand has this many.
UNTESTED_RUNS = 50  # So many runs of a loop may be too short to pay, before it is offered less.
MAX_CUTS = 12
_CLEAR_GAIN = 4  # A loop with so many times the work of its copying is sure to gain.
_MAX_LOSSES = 16
_LEAST_RUNS = 4  # An estimate from fewer runs is not acted on.

_TOO_SHORT = "short runs are left to the interpreter, which is done before a kernel starts"
_KINDS: dict[type, type] = {cls: cls for cls in (Missing, np.ndarray, list)}
_INTEGERS = frozenset({int, bool, *(np.dtype(code).type for code in np.typecodes["AllInteger"])})
_SIZED = (range, list, tuple, str, np.ndarray, dict, set)


class JitRegion(Offer):
    """A loop or a run of array statements that the residual function offers to the compiler.

    If it `may_cut`, a branch that cannot be compiled is left to the interpreter.
    """

    # These are for the residual function, in which any global or builtin may be shadowed.
    MISSING = MISSING
    Unbound = NameError

    def __init__(self, summary: RegionSummary, scope: Scope, *, may_cut: bool = False) -> None:
        super().__init__(scope)
        self.patience *= 16 if summary.is_loop else 1
        self.backoff = Backoff()
        self.has_failed = False  # Its last run met an obstacle.
        self.rest: JitRegion | None = None  # The loop is then offered to this, in stretches.
        self.is_beyond_limits = False  # It last stayed there for the sake of a big int or the like.
        self.short = -1  # A `range` of up to so many items is left to the interpreter.
        self.long = sys.maxsize  # A longer one is offered even in a turn that is skipped.
        self.cuts: dict[Branch, str] = {}  # These are the branches left out, with the reasons.
        self.remark = ""  # This says why it was last found not to be worth a kernel.
        self._least_cost = costs.REGION + costs.PATH * len(summary.paths)
        self._least_cost += costs.REGION * summary.is_resumable
        self.entry_cost = self._least_cost
        self.balance = UNTESTED_RUNS * self.entry_cost
        self._may_cut, self._has_warned, self._heat = may_cut, False, Heat(scope.ledger)
        self._probe: Probe | None = None  # This has counted a run, of so many iterations.
        self._probed_trips = self._cold_runs = self._numbers = self._losses = 0
        self._at_hand = 0  # This is the work of the present run, if its length is plain.
        self._uncut, self._is_hot, self._runs = summary, False, 0
        self._blamed: set[object] = {(None, "")}  # These obstacles have been looked into.
        self._adopt(summary)
        self._bounds = list(map(self._getter, summary.bounds))
        while self.summary.obstacle and self._cut(self.summary.obstacle):
            pass
        obstacle = self.summary.obstacle
        self.reason = obstacle and str(obstacle)  # This says why it last stayed in the interpreter.
        self.is_open, self.has_failed = not obstacle, bool(obstacle)

    def _adopt(self, summary: RegionSummary) -> None:
        self.summary = summary
        # One assignment changes both, since other threads may be running the region.
        self._plan: tuple[RegionSummary, dict[Hashable, Variant | Bailout]] = summary, {}
        self.work = costs.work_of(summary.info, *summary.iteration).then(costs.Work(1, 1))
        self.trip_work = self.work.least  # To compile one iteration gains at least this much.

    @property
    def kernels(self) -> list[BailoutKernel]:
        """The kernels that have been compiled for it."""
        kernels = (v.kernel for v in self._plan[1].values() if isinstance(v, Variant))
        own: list[BailoutKernel] = [kernel for kernel in kernels if kernel.compiled_for]
        return own + self.rest.kernels if self.rest else own

    def is_long(self, *bounds: Any) -> bool:
        """Return whether a loop over this `range` may be worth a kernel."""
        if self.short < 0 or not all(isinstance(x, int | np.integer) for x in bounds):
            return True
        return (len(bounds) == 3 and not bounds[2]) or bool(range(*bounds)[self.short :])

    def enter(self, inputs: tuple[Any, ...]) -> tuple[Any, ...] | None:
        """Run the region, or return None if the interpreter must.

        The outcome is the number of an exit or else an exception, and then the outputs.
        """
        self.has_failed = False
        try:
            return self._enter_loop(inputs) if self.summary.is_loop else self.run(inputs)
        except Bailout as bailout:
            self.reason, self.has_failed = str(bailout), True
            self.refused(inputs)
        except CallUndone as undone:
            self.note_undone(undone, sys._getframe(1))
            self.turn_down()
        if not self.rest:
            self.warn()
        return None

    def _enter_loop(self, inputs: tuple[Any, ...]) -> tuple[Any, ...] | None:
        trips = self._trips(inputs)
        self._at_hand = (trips or 0) * self.work.least
        if self.scope.is_followed and trips is not None and not self._is_hot:
            if trips * self.work.least < self.entry_cost and not self.work.depth:
                self.scope.cold_work += trips * self.work.least
                self._too_short(self.entry_cost)
                return None
            if not self.warm_up(trips * self.work.expected, trips * self.work.least):
                self.long = _CLEAR_GAIN * trips
                return None
            self.long = sys.maxsize
        if trips and self._is_in_doubt(trips):
            file = self.summary.info.function.__code__.co_filename
            self._probe, self._probed_trips = Probe(file, _CLEAR_GAIN * self.entry_cost), trips
            lines = range(self.summary.first.lineno, self.summary.last_line + 1)
            self._probe.count_while_in(sys._getframe(2), lines)
            return None
        if not (outcome := self.run(inputs)):
            return None
        if self.summary.counter and type(outcome[self.counter]) is float:
            trips = int(outcome[self.counter])
        gain = (
            costs.TRIPS * max(self.trip_work, costs.TRIPS)
            if trips is None
            else trips * self.trip_work
        )
        self._runs += 1
        if self.settle(gain) or self._runs < _LEAST_RUNS or self.scope.meets_device_arrays:
            self.backoff.succeed()
        else:
            self._too_short(gain)
        try:
            return outcome
        finally:
            del outcome  # It may hold an exception, whose traceback leads back to this frame.

    def _is_in_doubt(self, trips: int) -> bool:
        """Return whether only inner loops, of unknown lengths, can repay copying its objects."""
        if self._probe or self._runs < _LEAST_RUNS or not self.summary.takes_objects:
            return False
        return bool(self.work.depth) and trips * self.work.least < _CLEAR_GAIN * self.entry_cost

    @property
    def counter(self) -> int:
        """The position in an outcome of the variable that counts the iterations."""
        return self.summary.outputs.index(self.summary.counter) + 1

    def _trips(self, inputs: Sequence[Any]) -> int | None:
        """Return the length of a `for` loop, if that is plain to see."""
        summary = self.summary
        try:
            if self._bounds:
                bounds = [get(inputs) for get in self._bounds]
                return len(range(*bounds)) if _INTEGERS.issuperset(map(type, bounds)) else None
            if summary.sequence:
                steps, value = follow(
                    summary.sequence, dict(zip(summary.inputs, inputs, strict=True))
                )
                is_plain = type(value) in _SIZED and len(steps) == len(summary.sequence.steps)
                return len(value) if is_plain else None  # type: ignore[arg-type]
        except (Bailout, KeyError, OverflowError, TypeError, ValueError):
            pass
        return None

    def _getter(self, bound: ast.expr) -> Callable[[Sequence[Any]], Any]:
        """Return what finds the value of a range's bound, given the inputs."""
        summary = self.summary
        if not isinstance(bound, ast.Name):
            return lambda _: (
                bound.value if isinstance(bound, ast.Constant) else ast.literal_eval(bound)
            )
        if bound.id in summary.inputs:
            return itemgetter(summary.inputs.index(bound.id))
        return lambda _: summary.info.global_value(bound)

    def warm_up(self, work: int, least: int = 0) -> bool:
        """Note some work that is at hand, and return whether it is time to compile.

        While it is not, a region that is often entered for the `least` work skips some turns.
        """
        self._cold_runs += 1
        if least and not self._is_hot and self._cold_runs > UNTESTED_RUNS:
            turns = min(self.entry_cost * costs.TOLERANCE // least, self._cold_runs // 4)
            self.backoff.skip(turns)
            self._cold_runs += turns
            work += turns * (work + self.entry_cost)
        # The whole function gets hot first, if it is called often.
        factor = 1 + self.scope.is_followed
        is_hot = self._is_hot or self._heat.add(work + self.entry_cost, factor=factor)
        if is_hot or self.scope.has_device or self.scope.meets_device_arrays:
            self.remark, self._is_hot = "", True
            return True
        self.remark = "it has done too little work so far to repay compiling"
        self.scope.cold_work += work
        self.scope.gain += work
        return False

    def settle(self, gain: int, *, credit: int = UNTESTED_RUNS) -> bool:
        """Set the gain of a run against the cost of its entry. Return whether the runs pay."""
        cost = self.entry_cost
        self.balance = max(min(self.balance + gain - cost, credit * self._least_cost), -2 * cost)
        self.scope.gain += max(gain - cost, 0)
        self._losses *= gain <= cost
        return self.balance >= 0

    def _too_short(self, gain: int) -> None:
        self.remark = _TOO_SHORT
        if self.summary.bounds:
            self.short = self.entry_cost // self.trip_work
        else:
            loss = max(self.entry_cost - gain, 0)
            self.backoff.fail(self.pause_after(loss, max(gain, self.trip_work)))

    def pause_after(self, loss: int, work: int) -> int:
        """Return for how many turns of this work the interpreter takes over, after a loss.

        The estimates are rough, so the pauses grow for as long as the losses go on.
        """
        self._losses = min(self._losses + 1, _MAX_LOSSES)
        return loss * costs.TOLERANCE * self._losses // work

    def turn_down(self) -> None:
        self.backoff.fail()

    def refused(self, inputs: Sequence[object]) -> None:
        turns = self.backoff.refuse(inputs)
        self.is_beyond_limits = not all(fits_64_bits(x) for x in inputs if type(x) is int)
        if not self.is_beyond_limits:
            self.miss(turns)

    def note_undone(self, undone: CallUndone, frame: FrameType) -> None:
        if undone.args[0].exception is not FloatLimitError:  # The user has asked for that.
            self.reason, self.is_beyond_limits, self.has_failed = describe_limit(undone), True, True
        skip_printed(undone, frame)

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

    def run(self, inputs: tuple[Any, ...]) -> tuple[Any, ...] | None:
        """Return the kernel's outcome, or None if the region is not worth a kernel.

        Raises Bailout or CallUndone if the interpreter must run the region.
        """
        while True:
            try:
                return self._run(inputs)
            except Bailout as bailout:
                if not self._adapt(bailout):
                    raise

    def _adapt(self, bailout: Bailout) -> bool:
        """Change the region so that it may avoid an obstacle, and return whether that was done."""
        if not isinstance(bailout, NeedsObjects) and self._cut(bailout):
            return True
        summary = self.summary
        # A place cannot be given a new array or list, as an object's field can.
        may_help = isinstance(bailout, NeedsObjects) or (
            bailout.loc and any(summary.paths.values())
        )
        if may_help and summary.is_loop and not (summary.takes_objects or self.scope.has_device):
            self._uncut = self._uncut.with_objects()
            self._adopt(self._uncut.without(self.cuts.keys()))
            return True
        return self._cut(bailout)

    def _cut(self, bailout: Bailout) -> bool:
        """Leave out the branches that are to blame, and return whether there are any."""
        summary = self.summary
        if not self._may_cut or len(self.cuts) >= MAX_CUTS:
            return False
        if (place := (bailout.loc, bailout.subject)) in self._blamed:
            return False
        self._blamed.add(place)
        found = to_blame(summary.info, summary.first, summary.body, bailout).difference(self.cuts)
        if found:
            self.cuts |= dict.fromkeys(found, str(bailout))
            self._adopt(self._uncut.without(self.cuts.keys()))
        return bool(found)

    def _weigh_objects(self, inputs: tuple[Any, ...]) -> bool:
        """Note what to copy these inputs costs, and return whether the loop may repay that."""
        objects, numbers = costs.items_to_copy(inputs)
        self._numbers = numbers
        self.entry_cost = self._least_cost + costs.copying(objects, numbers)
        # An inner loop is likely to go through them.
        self.trip_work = self.work.least * (1 + (objects + numbers) // 2 * bool(self.work.depth))
        if self._probe and not self._probe.has_enough:
            # Compiled code too takes time over objects, so only half of that work is gained.
            self.trip_work = max(self._probe.work // (2 * self._probed_trips), 1)
        return not objects or bool(self.work.depth) or self.work.least >= costs.OBJECT

    def _run(self, inputs: tuple[Any, ...]) -> tuple[Any, ...] | None:
        summary, variants = self._plan
        if summary.takes_objects and not self._weigh_objects(inputs):
            self.remark = ONE_PASS
            self.miss(self.backoff.fail())
            return None
        values = inputs
        places: list[Place] = []
        depths: tuple[int, ...] = ()
        if paths := summary.paths:
            variables = dict(zip(summary.inputs, inputs, strict=True))
            for path, writes in paths.items():
                places.append(place := follow(path, variables, writes=writes))
                values += (place.value,)
                depths += (len(place.steps),)
        key = depths, tuple(map(_KINDS.get, map(type, values)))
        if not summary.is_loop and np.ndarray not in key[1]:
            self.miss(self.backoff.fail())
            return None
        variant = variants.get(key) or variants.setdefault(key, self._variant(summary, *key))
        if isinstance(variant, Bailout):
            raise variant.again()
        size = variant.largest_operand(values)
        work = size * self.work.least // costs.ELEMENTS_PER_NODE if size >= MIN_ELEMENTS else 0
        if not summary.is_loop:
            work = size * self.work.least if work and self.work.depth else work
            if not work:
                self.turn_down()
            if not work or not (variant.kernel.has_code or self.warm_up(work, work)):
                return None
            self.backoff.succeed()
        self.balance += work
        self.scope.gain += work
        variant.kernel.forgone += max(work, self._at_hand) or self.work.expected * costs.TRIPS
        before = summary.takes_objects and variant.kernel.tally()
        outcome = variant.run(values, places)
        if before:  # The inputs' shapes do not show a tree or a chain, nor what is copied back.
            cost = self._least_cost + variant.kernel.tally().cost_since(before, self._numbers)
            self.entry_cost = max(self.entry_cost, cost)
        self.misses = 0
        try:
            return outcome
        finally:
            del outcome

    def _variant(
        self, summary: RegionSummary, depths: tuple[int, ...], kinds: tuple[type | None, ...]
    ) -> Variant | Bailout:
        options = replace(self.scope.options, cold_branches=summary.cold_branches)
        try:
            return Variant(summary, depths, kinds, options, self.scope)
        except Exception as error:
            return Bailout.of(error)
