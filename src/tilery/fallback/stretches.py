"""Shares one run of a loop between a kernel and the interpreter, a stretch of iterations at a time.

| The kernel              | And then                                                            |
|-------------------------|---------------------------------------------------------------------|
| takes a side exit       | the interpreter ends that iteration, and the kernel goes on         |
| meets a limit at `k`    | it is undone, and runs up to `k`; the interpreter runs that one     |
| is entered too often    | the interpreter runs so many iterations that the loss is negligible |

After a limit the stretches are as long as the gap between the last two, so little is run twice.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from tilery.errors import CallUndone
from tilery.fallback import costs
from tilery.fallback.bailout import Bailout
from tilery.fallback.region import JitRegion
from tilery.fallback.region_summary import RegionSummary
from tilery.fallback.resumable_loops import (
    POSITION,
    START,
    STEP,
    STOP,
    ResumableLoop,
    height,
    operand_name,
)

ENDLESS = 2**62
_BAILOUT = 20 * costs.ENTRY  # It takes this long to find that a refusal still stands.
_SURVEY = 50 * _BAILOUT  # And this long, if objects have to be looked through.
_CREDIT = 16  # So many entries may fail to pay, before the interpreter takes over for a while.
_SEQUENCES = (range, list, tuple, str, np.ndarray)


class ResumableRegion(JitRegion):
    """A loop's second region, which is offered once the loop has failed to run as one kernel."""

    def __init__(self, whole: JitRegion, loop: ResumableLoop, summary: RegionSummary) -> None:
        super().__init__(summary, whole.scope, may_cut=True)
        self.whole, self.loop = whole, loop
        self.balance = _CREDIT * self.entry_cost
        self.pause = 0  # The interpreter is to run so many iterations, of this run or later ones.
        self.has_given_up = False
        self.is_flat = height(loop.original) == 1

    @property
    def cause(self) -> str:
        """Why the kernel stops before the end of a stretch."""
        return self.reason or next(iter(self.cuts.values()), "its runs are short")

    def start(self, *operands: Any) -> Cursor:
        return Cursor(self, operands)

    def is_worth_compiling(self, trips: int) -> bool:
        """Return whether to try a loop of this length. Around a nest, little is left to gain."""
        if self.is_flat and not (self.scope.is_followed or self.whole.is_beyond_limits):
            return True
        trips = ENDLESS if self.loop.may_grow else trips
        return self.warm_up(trips * (self.work.least + (not self.is_flat) * costs.ENTRY))

    def take_over(self) -> None:
        """Note that a stretch has run. A loop that was refused as one kernel is not tried again."""
        self.backoff.succeed()
        self.has_given_up = False
        self.whole.is_open &= self.whole.is_beyond_limits

    def give_up(self, reason: str | None) -> None:
        """Note that the interpreter runs the loop after all."""
        self.whole.reason, self.has_given_up = reason or self.whole.reason, True
        self.whole.warn()


class Cursor:
    """How far one run has got. The residual function asks it what to do next."""

    def __init__(self, region: ResumableRegion, operands: tuple[Any, ...]) -> None:
        self._region, self._is_while = region, not operands
        self._operands = operands or (range(ENDLESS),)
        self.inputs: dict[str, Any] = {operand_name(n): x for n, x in enumerate(operands)}
        self._stretch = range(0)  # These are the counters of the kernel's stretch.
        self.is_due = False  # The kernel is next, and not the interpreter.
        self.skipped = 0  # The interpreter's stretch begins after so many iterations.
        self._done = 0
        self._count: int | None = None  # This is the interpreter's stretch, or None for the rest.
        self._latest: Any = None  # This is the iterator of that stretch.
        self._is_over = False
        self._offered = ENDLESS  # The kernel's next stretch is at most so long.
        self._limit: range | None = None  # One of these iterations is known to meet a limit.
        self._last_limit = 0
        self._owed = 0  # The interpreter must run so many before the kernel's next stretch.
        length = self._length()
        is_short = length * region.work.expected < region.entry_cost and not region.loop.may_grow
        if is_short and region.kernels:
            self._stay()
        elif length < 0 or not region.is_worth_compiling(length):
            self._stay()
            region.give_up(None)
        elif region.pause >= length > 0 and not region.loop.may_grow:
            region.pause -= length
            self._stay()
        elif region.is_flat and length > 1:
            self._owed = 1  # Most variables then have the types that they will keep.

    def _stay(self) -> None:
        self._owed = ENDLESS
        self._region.turn_down()

    def _length(self) -> int:
        """Return the number of iterations as it now is, or -1 if an operand is no sequence."""
        if all(type(x) in _SEQUENCES for x in self._operands):
            with suppress(TypeError, OverflowError):  # An array has no axis, or a range is vast.
                return min(map(len, self._operands))
        return -1

    def goes_on(self) -> bool:
        """Choose the next stretch, and return whether there is one."""
        if self._is_over:
            return False
        region, left = self._region, self._length() - self._done
        count = max(self._owed, min(region.pause, left))
        self.is_due = count <= 0 < left
        if self.is_due:
            self._offer(min(self._offered, left))
        elif not self._is_while and (
            (count >= left > 0 and not region.loop.may_grow) or left <= 0 or count >= ENDLESS
        ):
            # The iterators themselves find the end, so a list may grow and a strict `zip` fail.
            self.skipped, self._count, self._is_over = self._done, None, True
            region.pause = max(region.pause - max(left, 0), 0)
        else:
            count = min(count, left)
            self.skipped, self._count, self._owed = self._done, count, 0
            self._done += count
            region.pause = max(region.pause - count, 0)
        return True

    def items(self, index: int) -> Iterable[Any]:
        """Return an operand's items in the interpreter's stretch."""
        operand = self._operands[index]
        if type(operand) is range:
            self._latest = iter(operand[self.skipped :][: self._count])
            return self._latest  # type: ignore[no-any-return]
        if not self.skipped and self._count is None:
            return operand  # type: ignore[no-any-return]
        items = iter(operand)
        items.__setstate__(self.skipped)
        return items if self._count is None else islice(items, self._count)

    def finish(self) -> None:
        """End a `while` loop, whose test has failed in the interpreter's stretch."""
        left = self._latest.__length_hint__()
        self._latest.__setstate__(ENDLESS)
        self._is_over = True
        if left and 1 < (self._count or 0) < ENDLESS // 2:
            self._region.pause += left
            self._region.turn_down()

    def _offer(self, count: int) -> None:
        is_range = self._region.loop.is_range
        counters = self._operands[0] if is_range else range(ENDLESS)
        self._stretch = stretch = counters[self._done :][:count]
        self.inputs |= {START: stretch.start, STOP: stretch.stop, STEP: stretch.step}
        if self._is_while:
            self.inputs |= {POSITION: stretch.start - 1, STOP: stretch.stop - 1}

    def enter(self, inputs: tuple[Any, ...]) -> tuple[Any, ...] | None:
        """Run the kernel's stretch, and return as `JitRegion.enter` does."""
        region = self._region
        try:
            outcome = region.run(inputs)
        except Bailout as bailout:
            # What the loop has made of a variable says less than why it first stopped.
            region.give_up(None if bailout.subject in region.summary.assigned else str(bailout))
            region.refused(inputs)
            cost = _BAILOUT if all(map(costs.is_plain_data, inputs)) else _SURVEY
            region.pause += cost * costs.TOLERANCE // region.work.least
            return None
        except CallUndone as undone:
            region.note_undone(undone, sys._getframe(1))
            self._narrow(undone.args[-1])
            self._account(0)
            return None
        if not outcome:
            self._owed = ENDLESS
            return None
        region.take_over()
        number, stretch = outcome[0], self._stretch
        if number == 0:
            self._advance(len(stretch))
        elif type(number) is int:
            has_finished = number == region.loop.finish
            self._advance(stretch.index(outcome[region.counter]) + (not has_finished))
            if has_finished:
                self._is_over, self._owed = self._is_while, ENDLESS
        try:
            return outcome
        finally:
            del outcome  # It may hold an exception, whose traceback leads back to this frame.

    def _advance(self, count: int) -> None:
        self._done += count
        self._account(count)
        if self._limit and self._done >= self._limit.stop:
            self._limit = None
        if self._limit:
            self._approach(range(max(self._limit.start, self._done), self._limit.stop))
        elif count == self._offered:
            self._offered = min(2 * count, ENDLESS)

    def _narrow(self, counter: object) -> None:
        """Note that the stretch has met a limit, in the iteration with this counter if known."""
        first, count = self._done, len(self._stretch)
        if type(counter) is int and counter in self._stretch:
            first, count = first + self._stretch.index(counter), 1
        self._approach(range(first, first + count))

    def _approach(self, limit: range) -> None:
        """Plan the next stretch on the way to the iteration that meets a limit."""
        self._limit = limit
        self._offered = limit.start + len(limit) // 2 - self._done
        if not self._offered:
            self._limit, self._owed = None, 1
            self._offered = max(self._done - self._last_limit, 1)
            self._last_limit = self._done + 1

    def _account(self, count: int) -> None:
        """Set the iterations that were compiled against the cost of the entry."""
        region = self._region
        if region.settle(count * min(region.trip_work, region.work.expected), credit=_CREDIT):
            return
        region.pause += max(region.pause_after(-region.balance, region.work.least), 1)
        region.balance, self._limit = 0, None
        region.give_up(
            None if region.has_given_up else f"it leaves compiled code too often: {region.cause}"
        )
