"""Loop distribution: statements that need not share a loop each get their own."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import pairwise

from tilery.analysis.cost import cost
from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import box_of
from tilery.ir.expressions import Const, Expr, Var
from tilery.ir.statements import Allocate, Block, Let, Stmt
from tilery.passes.vector.vectorise.obstacles import accumulators
from tilery.polyhedral.scop import Private, Statement, loops_of
from tilery.remarks import Topic
from tilery.schedule.patterns.graph import components
from tilery.schedule.patterns.steady import DEAR
from tilery.schedule.site import Nest, Site
from tilery.schedule.transforms.detach import detach
from tilery.schedule.transforms.expand import expanded, expansion
from tilery.schedule.transforms.small import unless_small
from tilery.schedule.transforms.tasks import Axis, Cutter, Task, restricted

Group = list[Statement]
_LEAST_WORK = 2000  # that repays setting up several nests


def distribute_for_parallelism(nest: Nest) -> Stmt | None:
    """Part the statements that hold a loop back from those that could run in any order."""
    sums = accumulators(nest.loop.body)
    if all(found.buffer in sums for found in nest.dependences.carried_by(nest.scop.root)):
        return None
    if (free := detach(nest, cut=True, lift=nest.scop.depth == 1)) is None or len(
        free.scop.statements
    ) < 2:
        return None
    carried = free.dependences.carried_by(free.scop.root)

    def is_parallel(group: Group) -> bool:
        return not any(found.source in group and found.target in group for found in carried)

    groups = independent_groups(free, [nest.loop.var])
    heavy = [group for group in groups if any(stmt in free.deepest for stmt in group)]
    if free.scop.depth == 1:
        gains = any(
            is_parallel(g) and cost(*(s for stmt in g for s in stmt.body)) >= DEAR for g in heavy
        )
    else:
        # A smaller perfect nest is open to strategies that the whole was not.
        simple = not shared_privates(free, groups)
        gains = any(is_parallel(g) or (simple and _is_perfect(g)) for g in heavy)
    if len(groups) < 2 or not gains:
        return None

    def finish(nest: Nest) -> Stmt:
        return distributed(
            nest,
            independent_groups(nest, [nest.loop.var]),
            nest.site.without(distribute_for_parallelism),
        )

    if not shared_privates(free, groups):
        return unless_small(nest, finish(free), _LEAST_WORK)
    length = nest.site.size(4096 if free.scop.depth == 1 else 256, 5)
    return unless_small(nest, in_strips(free, Const(length), finish), _LEAST_WORK)


def _is_perfect(group: Group) -> bool:
    return all(stmt.loops == group[0].loops for stmt in group)


def in_strips(nest: Nest, length: Expr, body_of: Callable[[Nest], Stmt]) -> Stmt:
    """Strip-mine the outer loop, in order, so that what is expanded along it stays small."""

    def strip(task: Task) -> Stmt:
        return body_of(
            Nest(
                restricted([nest.loop], task.spans),
                replace(task.site, tiled=frozenset([nest.loop.var])),
            )
        )

    axis = Axis(box_of([nest.loop])[nest.loop.var], cap=length)
    return Cutter(nest.site, [axis]).loop(strip, nest.loop.loc)


def independent_groups(nest: Nest, short: Collection[Var], long_axes: int = 0) -> list[Group]:
    """The finest partition of a detached nest that can run one group after another.

    A private buffer keeps its users together if, expanded, it would have more long axes than given.
    """
    statements = nest.scop.statements
    edges = {(found.source.index, found.target.index) for found in nest.dependences.all}
    for private in nest.scop.privates:
        long = [loop for loop in loops_of(private.controls) if loop.var not in short]
        if len(long) + private.allocation.buffer.rank > long_axes:
            users = [stmt.index for stmt in statements if _uses(stmt, private)]
            edges.update(pairwise([*users, *users[:1]]))
    for stmt in statements:
        if effects(*stmt.body).checks:  # what follows a check may rely on it
            edges.update((stmt.index, later) for later in range(stmt.index, len(statements)))
    return [[statements[n] for n in group] for group in components(len(statements), edges)]


def shared_privates(nest: Nest, groups: Sequence[Group]) -> list[Private]:
    return [
        private
        for private in nest.scop.privates
        if sum(any(_uses(stmt, private) for stmt in group) for group in groups) > 1
    ]


def _uses(stmt: Statement, private: Private) -> bool:
    return any(access.private is private for access in stmt.accesses)


def merged(groups: Sequence[Group], stays_alone: Callable[[Group], bool]) -> list[Group]:
    """Join neighbouring groups again, so that they share their loops as in the source."""
    out: list[Group] = []
    for group in groups:
        if out and not stays_alone(group) and not stays_alone(out[-1]):
            out[-1] = sorted([*out[-1], *group], key=lambda stmt: stmt.index)
        else:
            out.append(group)
    return out


def distributed(nest: Nest, groups: Sequence[Group], site: Site) -> Stmt:
    expansions = {
        private.allocation.buffer: expansion(
            nest, private, [loop.node for loop in loops_of(private.controls)]
        )
        for private in shared_privates(nest, groups)
    }
    nest.remark(Topic.DISTRIBUTION, f"split into {len(groups)} nests")
    nests = expanded(
        [stmt for group in groups for stmt in nest.scop.assemble(group)], expansions, False
    )
    return each_optimised([*(new.allocation for new in expansions.values()), *nests], site)


def each_optimised(body: Sequence[Stmt], site: Site) -> Stmt:
    """Optimise the statements one by one, so that nothing joins them again."""
    site = site.after(body)
    return Block(tuple(s if isinstance(s, Allocate | Let) else site.optimise(s) for s in body))
