"""What a strategy is given: a loop nest, its model, and the place where it stands."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tilery.analysis.definitions import Definitions
from tilery.analysis.strides import Layout
from tilery.ir.expressions import Expr, Var
from tilery.ir.names import Names
from tilery.ir.statements import Block, For, Let, Stmt
from tilery.ir.visit import flattened
from tilery.location import Location
from tilery.options import Options
from tilery.polyhedral.dependences import Dependences
from tilery.polyhedral.extract import extract
from tilery.polyhedral.scop import Loop, Scop, Statement
from tilery.polyhedral.surroundings import Surroundings
from tilery.remarks import Remark, Topic


@dataclass(frozen=True)
class Site:
    options: Options
    names: Names
    remarks: list[Remark]
    planner: Callable[[Sequence[Stmt], Site], Block]
    around: Surroundings
    threads: bool  # whether a loop here may start threads
    tiled: frozenset[Var] = frozenset()  # the counters of the loops here that are known to be short
    vouched: bool = False  # whether the model may have been told to overlook a shared element
    repeated: bool = False  # whether any loop lies around
    counters: frozenset[Expr] = frozenset()  # of the loops around
    spent: frozenset[Strategy] = frozenset()  # those that made this code, and would only repeat
    definitions: Definitions | None = None  # of the function's own lets
    plan: Callable[[Nest], Stmt] | None = (
        None  # of another target, in place of the CPU's strategies
    )

    @property
    def may_rewrite(self) -> bool:
        """Whether storing an element's own value is harmless: no other thread can be writing it."""
        return not (self.vouched or self.plan)

    def optimise(self, *body: Stmt) -> Block:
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

    def size(self, usual: int, small: int) -> int:
        """A tile size, which tests shrink."""
        return small if self.options.tuning.small_tiles else usual

    def let(self, out: list[Stmt], stem: str, value: Expr) -> Var:
        var = self.names.fresh(stem, value.type)
        out.append(Let(var, value))
        return var

    def knowing(self, *facts: Expr, bounded: Iterable[Expr] = ()) -> Site:
        return replace(self, around=self.around.knowing(*facts, bounded=bounded))

    def after(self, stmts: Iterable[Stmt]) -> Site:
        return replace(self, around=self.around.after(stmts))

    def inside(self, loop: For) -> Site:
        counters = self.counters | {loop.var}
        return replace(self, around=self.around.inside(loop), repeated=True, counters=counters)

    def without(self, *strategies: Strategy) -> Site:
        return replace(self, spent=self.spent.union(strategies))


@dataclass(frozen=True)
class Nest:
    """A loop with affine bounds, behind its guard."""

    loop: For
    site: Site

    @cached_property
    def scop(self) -> Scop:
        return extract([self.loop], self.site.around)

    @cached_property
    def dependences(self) -> Dependences:
        return Dependences(self.scop)

    @cached_property
    def layout(self) -> Layout:
        inner = self.site.around.after(private.allocation for private in self.scop.privates)
        return Layout(inner.declarations)

    @cached_property
    def deepest(self) -> list[Statement]:
        return [stmt for stmt in self.scop.statements if len(stmt.loops) == self.scop.depth]

    @cached_property
    def perfect_loops(self) -> list[Loop]:
        """The outer loops with nothing between them."""
        chain = [self.scop.root]
        while len(body := flattened(chain[-1].node.body)) == 1:
            inner = [loop for loop in self.scop.loops if loop.node is body[0]]
            if not inner:
                break
            chain += inner
        return chain

    @cached_property
    def parallel_band(self) -> list[Loop]:
        band: list[Loop] = []
        for loop in self.perfect_loops:
            if not self.is_parallel(loop):
                break
            band.append(loop)
        return band

    def is_parallel(self, loop: Loop) -> bool:
        return not self.dependences.carried_by(loop)

    def remark(self, topic: Topic, message: str, done: bool = True, detail: object = None) -> None:
        self.site.remark(topic, self.loop.loc, message, done, detail)


# Gives the nest's final code, or None if it does not apply.
Strategy = Callable[[Nest], Stmt | None]
