"""What a `for` can run over. Each kind of value registers its own `iter`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NamedTuple, NoReturn

from tilery.errors import CompileError
from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.constant_checks import fails_unless_folded
from tilery.frontend.core.control import Leave, branch, exitable_block, repeat
from tilery.frontend.core.emitter import Unreachable
from tilery.frontend.core.iterator_classes import SOME_ITERATOR
from tilery.frontend.core.registry import call
from tilery.frontend.core.single_use import Origin, Ticket
from tilery.frontend.core.translation import Restart
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import NONE, Static, Union, Value, ValueType, cases
from tilery.ir.expressions import Const, Expr
from tilery.ir.statements import Block, Call, For, Store, While

Body = Callable[[Value], None]

END = object()  # An iterator gives this in place of an item once it is exhausted.
EXHAUSTED = Static(END)

MAX_COPIES = 1000  # Unrolled loops may together make so many copies of a body.
_SMALL_LOOP = 1000  # All the copies of a small loop together have at most so many statements.


class Rolling(IntEnum):
    """When a loop over a short tuple is a real loop. Otherwise its body is copied for each item."""

    NEVER = 0
    IF_LARGE = 1
    ALWAYS = 2  # It is a short range, which the optimiser unrolls where that pays.


class Tracking(NamedTuple):
    """What is known of an iterator that source code holds, and so might use twice."""

    origin: Origin
    ticket: Ticket
    cls: type
    with_state: Callable[[], Value] | None  # It makes the same iterator with state, on the spot.


@dataclass(frozen=True)
class Iterator(Value):
    """An iterator without state. It is a recipe for a loop; see `single_use`."""

    is_single_use = True

    tracking: Tracking | None = field(default=None, kw_only=True)

    @property
    def cls(self) -> type:
        return self.tracking.cls if self.tracking else SOME_ITERATOR

    def value_type(self) -> ValueType:
        return self.tracking.origin if self.tracking else super().value_type()

    def describe(self) -> str:
        return "iterator"

    def run(self, b: Builder, body: Body, name: str) -> Value | None:
        """Emit the loop. Return what a generator returns."""
        raise NotImplementedError


class Nest(NamedTuple):
    """Loops within loops that visit the positions of `range(size)`, in order."""

    size: Expr
    run: Callable[[Callable[[Expr], None]], None]


@dataclass(frozen=True)
class Indexed(Iterator):
    """An iterator that gives `item(k)` for each k in `range(start, stop)`."""

    stop: Expr
    item: Callable[[Expr], Value]
    start: Expr = expr_builders.ZERO
    unrolled: bool = False  # The bounds are constants, and each item is translated by itself.
    assume_independent: bool = False  # This comes from `prange(independent=True)`.
    is_trusted: bool = False
    rolling: Rolling = Rolling.NEVER  # It overrides `unrolled` in the user's own loops.
    # It is set if the body may change the length, and is asked before each position.
    current_stop: Callable[[Expr], Expr] | None = None
    runs_code: bool = False  # Getting an item calls a function, so even a spare one matters.
    nest: Nest | None = None  # Its positions give items more cheaply than those of one loop.

    @property
    def count(self) -> Expr:
        return expr_builders.sub(self.stop, self.start)

    def run(self, b: Builder, body: Body, name: str) -> None:
        count = self.count
        if self.unrolled or (isinstance(count, Const) and 0 < count.value <= b.unroll_up_to):
            assert isinstance(self.start, Const) and isinstance(self.stop, Const)
            positions, outer = range(int(self.start.value), int(self.stop.value)), b.copies
            if outer * len(positions) > MAX_COPIES:
                b.refuse(
                    f"this loop would be unrolled into more than {MAX_COPIES:,} copies",
                    "Give the tuple's items one type, or use an array.",
                )
            b.copies *= len(positions)
            try:
                for k in positions:
                    with b.within(k):
                        body(self.item(Const(k)))
            finally:
                b.copies = outer
        elif self.current_stop:
            self._run_while(b, body, name, self.current_stop)
        elif self.nest and (self.start, self.stop) == (expr_builders.ZERO, self.nest.size):
            self.nest.run(lambda k: body(b.share(self.item(k), name)))
        else:
            counter = b.fresh(name)
            loop = For(counter, self.start, self.stop, Block(), id=b.loop_id(name))
            loop = replace(
                loop, assume_independent=self.assume_independent, is_trusted=self.is_trusted
            )
            repeat(b, loop, lambda: self._step(b, body, name, counter))

    def _step(self, b: Builder, body: Body, name: str, counter: Expr) -> None:
        outer, b.counters = b.counters, (*b.counters, counter)
        try:
            body(b.share(self.item(counter), name))
        finally:
            b.counters = outer

    def try_rolled(self, b: Builder, body: Body, name: str) -> bool:
        """Emit an unrolled loop as a real one, and return True, unless it had better be unrolled.

        Raise Restart if the body compiles only when it is unrolled.
        """
        loops, place, count = b.translation.tuple_loops, b.loc, self.count
        if not (self.unrolled and self.rolling and loops.may_roll(place)) or b.unroll_up_to:
            return False
        assert isinstance(count, Const)
        mark, bindings, powers = b.mark(), b.bindings, b.unfolded_powers
        b.bindings = dict(bindings)
        try:
            with b.inside() as draft:
                replace(self, unrolled=False).run(b, body, name)
        except CompileError:
            loops.unroll(place)
            raise Restart from None
        code = list(draft.statements())
        is_leaf = sum(isinstance(stmt, For | While | Call) for stmt in code) == 1
        is_small = is_leaf and len(code) * count.value <= _SMALL_LOOP
        # A constant exponent gives an exact power, or an int of any size.
        needs_constants = b.unfolded_powers != powers or fails_unless_folded(code)
        if needs_constants or (is_small and self.rolling is Rolling.IF_LARGE):
            draft.abandoned, b.bindings, b.unfolded_powers = True, bindings, powers
            b.rewind(mark)
            return False
        b.draft.items.append(draft)
        loops.any_rolled = True
        return True

    def _run_while(self, b: Builder, body: Body, name: str, stop: Callable[[Expr], Expr]) -> None:
        position = b.cell(name, self.start)

        def whole(done: Leave) -> None:
            def step() -> None:
                k = b.load(position)
                branch(b, expr_builders.le(stop(k), k), lambda: done(NONE))
                b.emit(Store(position, (), expr_builders.add(k, 1)))
                self._step(b, body, name, k)

            repeat(b, While(Block(), id=b.loop_id(name)), step)
            raise Unreachable

        exitable_block(b, "done", whole)


@dataclass(frozen=True)
class Generator(Iterator):
    """An iterator that makes its own loops, and hands each item to the body."""

    produce: Callable[[Body], Value | None]

    def run(self, b: Builder, body: Body, name: str) -> Value | None:
        return self.produce(body)


def advance(items: Any) -> Any:
    """Return an iterator's next item, or `END`. Each kind of iterator with state registers this."""


def returned(items: Any) -> Any:
    """Return the result of a generator that has just finished, and otherwise None."""


def without_end(b: Builder, item: Value) -> Value:
    """Return an item, where it is known not to be `END`."""
    found = tuple(case for case in cases(item) if case[1] != EXHAUSTED)
    if not found:
        b.fail(StopIteration, "")
    return Union(found) if len(found) > 1 else found[0][1]


def pull(b: Builder, items: Value, done: Callable[[], NoReturn]) -> Value:
    """Return the next item of an iterator with state. If there is none, leave by `done`."""
    item = call(b, advance, items)
    branch(b, expr_builders.any_of(when for when, x in cases(item) if x == EXHAUSTED), done)
    return without_end(b, item)


def _run_with_state(b: Builder, items: Value, body: Body) -> Value:
    def loop(leave: Leave) -> NoReturn:
        head = While(Block(), id=b.loop_id("while"))
        repeat(b, head, lambda: body(pull(b, items, lambda: leave(NONE))))
        raise Unreachable

    exitable_block(b, "done", loop)
    return call(b, returned, items)


def tracked(
    b: Builder,
    items: Iterator,
    origin: Origin,
    cls: type,
    with_state: Callable[[], Value] | None = None,
) -> Iterator:
    """Return an iterator that source code may hold."""
    return replace(items, tracking=Tracking(origin, Ticket(b), cls, with_state))


def iterator(b: Builder, iterable: Value) -> Iterator:
    """Return the iterator of a value, which the caller must be the only one to consume."""
    found = iterable if isinstance(iterable, Iterator) else call(b, iter, iterable)
    if not isinstance(found, Iterator):
        return Generator(lambda body: _run_with_state(b, found, body))
    if found.tracking and not found.tracking.ticket.use(b):
        found.tracking.origin.needs_state()
    if found.tracking and isinstance(found, Indexed) and found.current_stop:
        # It may have been made long ago.
        found = replace(found, stop=b.let(found.current_stop(found.start)))
    return replace(found, tracking=None)


def for_each(
    b: Builder, iterable: Value, body: Body, name: str = "k", *, may_roll: bool = False
) -> Value:
    """Emit a loop. Unless it `may_roll`, a loop over a short tuple sees each item as it is."""

    def run(plain: Value) -> Value | None:
        items = iterator(b, plain)
        if may_roll and isinstance(items, Indexed) and items.try_rolled(b, body, name):
            return None
        return items.run(b, body, name)

    return each(b, run, iterable)
