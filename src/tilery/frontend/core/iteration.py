"""What a `for` can run over. Each kind of value registers its own `iter`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import Leave, branch, leavable, repeat
from tilery.frontend.core.emitter import Unreachable
from tilery.frontend.core.registry import call
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import NONE, Value
from tilery.ir.expressions import Const, Expr
from tilery.ir.statements import Block, For, Store, While

Body = Callable[[Value], None]


class Iterator(Value):
    is_single_use = True

    @property
    def cls(self) -> type:
        return type(iter(()))

    def describe(self) -> str:
        return "iterator"

    def run(self, b: Builder, body: Body, name: str) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class Indexed(Iterator):
    """Gives `item(k)` for each k in `range(start, stop)`."""

    stop: Expr
    item: Callable[[Expr], Value]
    start: Expr = expr_builders.ZERO
    unrolled: bool = False  # the bounds are constants, and each item is translated by itself
    vouched: bool = False  # as in `For`
    current_stop: Callable[[], Expr] | None = None  # if the body may change the length

    @property
    def count(self) -> Expr:
        return expr_builders.sub(self.stop, self.start)

    def run(self, b: Builder, body: Body, name: str) -> None:
        count = self.count
        if self.unrolled or (isinstance(count, Const) and 0 < count.value <= b.unroll_up_to):
            assert isinstance(self.start, Const) and isinstance(self.stop, Const)
            positions, outer = range(int(self.start.value), int(self.stop.value)), b.copies
            b.copies *= len(positions)
            try:
                for k in positions:
                    with b.within(k):
                        body(self.item(Const(k)))
            finally:
                b.copies = outer
        elif self.current_stop:
            self._run_while(b, body, name, self.current_stop)
        else:
            counter = b.fresh(name)
            loop = For(counter, self.start, self.stop, Block(), id=b.loop_id(name))
            loop = replace(loop, vouched=self.vouched)
            repeat(b, loop, lambda: body(b.share(self.item(counter), name)))

    def _run_while(self, b: Builder, body: Body, name: str, stop: Callable[[], Expr]) -> None:
        position = b.cell(name, self.start)

        def whole(done: Leave) -> None:
            def step() -> None:
                k = b.load(position)
                branch(b, expr_builders.le(stop(), k), lambda: done(NONE))
                b.emit(Store(position, (), expr_builders.add(k, 1)))
                body(b.share(self.item(k), name))

            repeat(b, While(Block(), id=b.loop_id(name)), step)
            raise Unreachable

        leavable(b, "done", whole)


@dataclass(frozen=True)
class Generator(Iterator):
    """Makes its own loops, and hands each item to the body."""

    produce: Callable[[Body], None]

    def run(self, b: Builder, body: Body, name: str) -> None:
        self.produce(body)


def iterator(b: Builder, iterable: Value) -> Iterator:
    found = iterable if isinstance(iterable, Iterator) else call(b, iter, iterable)
    assert isinstance(found, Iterator)
    return found


def for_each(b: Builder, iterable: Value, body: Body, name: str = "k") -> None:
    each(b, lambda plain: iterator(b, plain).run(b, body, name), iterable)
