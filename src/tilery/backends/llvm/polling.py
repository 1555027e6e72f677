"""Makes long-running code call `runtime.native.polls.poll` now and then.

That is where a kernel lets go of the GIL, and learns of Ctrl-C or of another thread's failure. Each
function counts down a rough measure of its work: the number of IR nodes that it has run.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from tilery.abi.native.language import OFFSETS
from tilery.analysis.effects import effects
from tilery.analysis.strides import walks_memory
from tilery.backends.llvm.access import alias_tag
from tilery.backends.llvm.arithmetic import with_overflow
from tilery.backends.llvm.expressions import THREAD
from tilery.backends.llvm.frame import StackFrame
from tilery.backends.llvm.ssa import SsaValue, word
from tilery.ir import expressions as e
from tilery.ir import statements as s
from tilery.ir.types import INDEX
from tilery.ir.visit import statements
from tilery.runtime.native import polls

WORK_PER_POLL = 1 << 20  # That takes about a tenth of a millisecond.
OUTER_WEIGHT = 32  # This is the work of one iteration, without the loops inside it.


@dataclass(frozen=True)
class PollingPlan:
    """Says how a `For` counts its work and when it polls."""

    each_iteration: bool = False  # It counts and polls at the start of each iteration.
    weight: int = 0  # Or it is counted once, at this much an iteration, and an outer loop polls.
    strip: int = 0  # Or it polls after this many iterations.
    # Its weight is counted as it goes, or a search that ends at once would cause a poll each time.
    may_break: bool = False


def plan_polling(loop: s.For, *, outer_loop_polls: bool) -> PollingPlan:
    """Return the cheapest plan under which the loop cannot run for long without a poll."""
    if effects(loop.body).has_loop:
        # A call, even one that is never made, may cost a register tile its registers.
        is_tile = outer_loop_polls and _accumulates_vectors(loop) and walks_memory(loop)
        return PollingPlan(weight=OUTER_WEIGHT) if is_tile else PollingPlan(each_iteration=True)
    if loop.is_remainder:
        return PollingPlan()
    weight = loop.body.node_count
    strip = max(min(WORK_PER_POLL // weight, INDEX.limits[1] // loop.step), 1)
    plan = PollingPlan(weight=weight, may_break=bool(effects(loop.body).exits))
    match loop.start, loop.stop:
        case e.Const(start), e.Const(stop) if stop - start <= strip:
            return plan
    return plan if outer_loop_polls and walks_memory(loop) else replace(plan, strip=strip)


def _accumulates_vectors(loop: s.For) -> bool:
    inside = list(statements(loop.body))
    local = {stmt.buffer for stmt in inside if isinstance(stmt, s.Allocate)}
    written = (stmt.buffer for stmt in inside if isinstance(stmt, s.Store))
    return any(buffer.type.lanes > 1 and buffer not in local for buffer in written)


class Countdown:
    """Holds the work that one function may still do before it polls."""

    def __init__(self, frame: StackFrame) -> None:
        self._frame = frame
        self._left = frame.b.alloca("i64")
        frame.b.store(word(WORK_PER_POLL), self._left)

    def count(self, work: SsaValue) -> None:
        b = self._frame.b
        b.store(b.op("sub", b.load("i64", self._left), work), self._left)

    def clamp_at_zero(self) -> None:
        b = self._frame.b
        b.store(b.intrinsic("smax", b.load("i64", self._left), word(0)), self._left)

    def poll_if_due(self, work: int, *, is_nonnegative: bool = False) -> None:
        """Count some work, and poll if it is time. From a nonnegative count, a borrow tells."""
        self._step(self._left, work, WORK_PER_POLL, "", is_nonnegative)

    def count_call(self) -> None:
        """Count a call. Callees and tasks count for themselves, so short ones would never poll."""
        b = self._frame.b
        left = b.offset(THREAD, OFFSETS["calls_to_poll"])
        self._step(left, 1, polls.CALLS_PER_POLL, alias_tag(b, "thread"))

    def poll_if_holding_gil(self, released_gil: SsaValue) -> None:
        """Poll, and so offer the GIL, unless this field of the call says that it is released."""
        b = self._frame.b
        with b.rarely_unless(b.compare("ne", b.load("i64", released_gil), word(0))):
            self._poll()

    def hold_signals(self, holds: SsaValue) -> None:
        """Make signals wait or not. Poll now for one that has waited."""
        b = self._frame.b
        state = b.offset(THREAD, OFFSETS["holds_signals"])
        before = b.load("i64", state)
        b.store(b.select(holds, word(polls.HELD), word(0)), state)
        with b.rarely_unless(b.compare("ne", before, word(polls.MISSED))):
            self._poll()

    def _step(
        self, counter: SsaValue, work: int, full: int, tag: str, is_nonnegative: bool = False
    ) -> None:
        b = self._frame.b
        before = b.load("i64", counter, tag)
        if is_nonnegative:
            left, due = with_overflow(b, "usub", before, word(work))
        else:
            left = b.add(before, word(-work))
            due = b.compare("slt", left, word(0))
        b.store(left, counter, tag)
        with b.rarely_unless(b.op("xor", due, SsaValue("i1", "true"))):
            self._poll()
            b.store(word(full), counter, tag)

    def _poll(self) -> None:
        # What a signal handler does to an array is as unordered as what another thread does.
        attributes = "cold memory(argmem: readwrite, inaccessiblemem: readwrite)"
        goes_on = self._frame.runtime(polls.poll, THREAD, result="i64", attributes=attributes)
        self._frame.fail_unless(goes_on)
