"""What a strategy is given: a loop nest, its model, and the place where it stands."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import Any

from tilery.analysis.definitions import Definitions
from tilery.analysis.effects import effects
from tilery.analysis.failures import Exposure, Failures
from tilery.analysis.strides import Layout
from tilery.analysis.work import work
from tilery.ir.build import and_, le, lt
from tilery.ir.expressions import Const, Expr, ThreadCount, Var
from tilery.ir.names import Names
from tilery.ir.statements import Block, For, Let, Stmt
from tilery.ir.visit import flattened
from tilery.location import Location
from tilery.options import Options
from tilery.polyhedral.assume import Rewrites
from tilery.polyhedral.dependences import Dependences
from tilery.polyhedral.extract import extract
from tilery.polyhedral.scop import Loop, Scop, Statement
from tilery.polyhedral.surroundings import Surroundings
from tilery.remarks import Remark, Topic
from tilery.schedule.directives import FoldStorage, Rewrite, Strategy
from tilery.targets.policy import Policy


@dataclass(frozen=True)
class Scheduler:
    """A target's strategies, each list in order of preference, and the policy that steers them."""

    policy: Policy
    strategies: tuple[Strategy, ...]  # The last one always has a proposal.
    # These make no new nests to speak of. They alone are asked once a limit is passed.
    basic: tuple[Strategy, ...]
    # This is asked first about every loop of a part, and its result is then scheduled as usual.
    prepare: Strategy | None = None
    # This proposes to run neighbouring nests together. It takes their context and the policy.
    fold: Callable[[Sequence[Stmt], NestContext, Any], Iterator[FoldStorage]] | None = None
    # This alone is asked about a parallel loop that calls a function.
    around_calls: Strategy | None = None
    # Only these are asked about a nest that holds a pairwise sum. They keep its loops whole.
    around_sums: tuple[Strategy, ...] = ()
    on_device: bool = False  # A device runs just one version of a nest.


@dataclass
class Tally:
    """Counts down the nests of one part that may still be restructured."""

    left: float = math.inf


class Duty(Enum):
    """What code must still leave behind when it is stopped, in whatever order it runs."""

    FAILURES = "Python's state and exception, after a failure"
    STEPS = "whole steps of a time loop, after Ctrl-C"


class Duties(set[Duty]):
    """The duties that no code further out has seen to. All contexts of a function share them."""

    @contextmanager
    def waived(self, duty: Duty) -> Iterator[None]:
        """Leave a duty out for the code that is scheduled meanwhile."""
        before = set(self)
        self.discard(duty)
        try:
            yield
        finally:
            self.update(before)


@dataclass(frozen=True)
class NestContext:
    """What is known, and what is allowed, at one place in a function."""

    options: Options
    scheduler: Scheduler
    names: Names
    remarks: list[Remark]
    planner: Callable[[Sequence[Stmt], NestContext], Block]
    around: Surroundings
    failures: Failures
    duties: Duties
    threads: bool  # Whether a loop here may start threads.
    short_counters: frozenset[Var] = frozenset()  # Their loops are tiles or strips.
    assume_independent: bool = False  # Whether the user has declared any loop independent.
    in_loop: bool = False
    counters: frozenset[Expr] = frozenset()  # These belong to the loops around.
    disabled: frozenset[Strategy] = frozenset()
    definitions: Definitions | None = None  # Without them, flat subscripts stay flat.
    tally: Tally = field(default_factory=Tally)

    @property
    def rewrites(self) -> Rewrites:
        """Where an element's own value may be stored: not if another task may be writing it."""
        if self.assume_independent or self.scheduler.on_device:
            return Rewrites.NONE
        return Rewrites.COUNTERS if self.options.cpu.fast_masks else Rewrites.NARROW

    def exposure(self, code: Stmt) -> Exposure:
        """Return what a failure could show of the code's order, and nothing yet makes up for."""
        if Duty.FAILURES not in self.duties or (isinstance(code, For) and code.is_trusted):
            return Exposure.NOTHING
        return self.failures.exposure(code, self.around.declarations)

    def optimise(self, *body: Stmt) -> Block:
        """Return the statements with a schedule chosen for each nest, and applied."""
        return self.planner(body, self)

    def remark(
        self,
        topic: Topic,
        loc: Location | None,
        message: str,
        done: bool = True,
        detail: object = None,
    ) -> None:
        self.remarks.append(Remark(topic, done, loc, message, detail))

    def let(self, out: list[Stmt], stem: str, value: Expr) -> Var:
        """Append a let of the value to `out`, and return its variable."""
        var = self.names.fresh(stem, value.type)
        out.append(Let(var, value))
        return var

    def knowing(self, *facts: Expr, bounded: Iterable[Expr] = ()) -> NestContext:
        return replace(self, around=self.around.knowing(*facts, bounded=bounded))

    def after(self, stmts: Iterable[Stmt]) -> NestContext:
        around = self.around.after(stmts)
        return self if around is self.around else replace(self, around=around)

    def inside(self, loop: For) -> NestContext:
        counters = self.counters | {loop.var}
        return replace(self, around=self.around.inside(loop), in_loop=True, counters=counters)

    def may_thread(self, work: Expr) -> bool:
        """Return whether threads are allowed here, and the work is not known to be too little."""
        small = isinstance(work, Const) and work.value < self.options.tuning.thread_threshold
        return self.threads and not small

    def repays_threads(self, work: Expr) -> Expr:
        """Return the run-time test for starting threads."""
        return and_(le(self.options.tuning.thread_threshold, work), lt(1, ThreadCount()))

    def on_one_thread(self) -> NestContext:
        return replace(self, threads=False) if self.threads else self

    def silent(self) -> NestContext:
        """Return this context for a second version of some code, which leaves no remarks."""
        return replace(self, remarks=[])


@dataclass(frozen=True)
class Rewritten:
    """The result of a `Rewrite`: a nest, with what must run before and after it."""

    nest: Nest
    before: Sequence[Stmt] = ()
    after: Sequence[Stmt] = ()
    remarks: Sequence[Remark] = ()


class Nest:
    """A loop with affine bounds, behind its guard. Each analysis runs when it is first needed."""

    def __init__(self, loop: For, context: NestContext) -> None:
        self.loop, self.context = loop, context
        self.rewrites: dict[Rewrite, Rewritten | None] = {}  # The applier keeps its results here.
        self._original: Nest | None = None

    def under(self, context: NestContext) -> Nest:
        """Return this nest in a context with the same surroundings, and share its analyses."""
        assert context.around is self.context.around
        nest = Nest(self.loop, context)
        nest._original = self
        return nest

    @property
    def policy(self) -> Policy:
        return self.context.scheduler.policy

    @cached_property
    def scop(self) -> Scop:
        return self._original.scop if self._original else extract([self.loop], self.context.around)

    @cached_property
    def dependences(self) -> Dependences:
        return self._original.dependences if self._original else Dependences(self.scop)

    @cached_property
    def work(self) -> Expr:
        """An estimate of the operations that the nest performs."""
        return self._original.work if self._original else work(self.loop)

    @cached_property
    def layout(self) -> Layout:
        outer, own = self.context.around.declarations, effects(self.loop).declares
        return Layout({**outer, **own} if own else outer)

    @cached_property
    def deepest(self) -> list[Statement]:
        depth = self.scop.depth
        return [stmt for stmt in self.scop.statements if len(stmt.loops) == depth]

    @cached_property
    def perfect_loops(self) -> list[Loop]:
        """The outer loops that have nothing between them."""
        chain = [self.scop.root]
        while len(body := flattened(chain[-1].node.body)) == 1:
            inner = [loop for loop in self.scop.loops if loop.node is body[0]]
            if not inner:
                break
            chain += inner
        return chain

    @cached_property
    def parallel_band(self) -> list[Loop]:
        """The perfect loops, down to the first that carries a dependence."""
        band: list[Loop] = []
        for loop in self.perfect_loops:
            if not self.is_parallel(loop):
                break
            band.append(loop)
        return band

    @property
    def is_serial(self) -> bool:
        """Whether the outer loop carries a dependence."""
        return not self.is_parallel(self.scop.root)

    def is_parallel(self, loop: Loop) -> bool:
        return not self.dependences.carried_by(loop)

    def perfect_loop(self, counter: Var) -> Loop:
        return next(loop for loop in self.perfect_loops if loop.var == counter)

    def remark(self, topic: Topic, message: str, done: bool = True, detail: object = None) -> None:
        self.context.remark(topic, self.loop.loc, message, done, detail)


def nest_of(stmt: Stmt, context: NestContext) -> Nest | None:
    """Return the statement as a nest, or None unless it is a loop that the model describes."""
    return nest if isinstance(stmt, For) and (nest := Nest(stmt, context)).scop.loops else None
