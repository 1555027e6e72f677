"""Estimates cycles, to choose the loop of a nest that runs in vector lanes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from tilery.analysis.cost import own_cost
from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import constant_trips
from tilery.analysis.pairwise import holds_pairwise, is_pairwise
from tilery.analysis.reductions import as_reduction
from tilery.analysis.searches import search_within
from tilery.analysis.strides import mentions
from tilery.analysis.work import UNKNOWN_TRIPS
from tilery.ir.expressions import Buffer, Expr, Load, Math, Var
from tilery.ir.statements import Allocate, Check, Exit, For, If, Let, Store, While
from tilery.ir.visit import Node, children, statements, walk
from tilery.passes.vector.vectorise import obstacle
from tilery.schedule.directives import Vectorize
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.reductions import reduces_only
from tilery.targets.cpu import MAX_SHUFFLED_STEP, Cpu
from tilery.targets.policy import CpuPolicy

_OPERATION = 0.4  # One unit of `analysis.cost` takes so many cycles.


def vector_shape(loop: For, cpu: Cpu, policy: CpuPolicy) -> Vectorize:
    """Return vectors of the widest data, as many as hide the latency and fit the registers."""
    nodes = list(_data(loop.body))
    sizes = [node.type.size for node in nodes if isinstance(node, Expr) and _is_data(node)]
    sizes += [node.value.type.size for node in nodes if isinstance(node, Store)]
    lanes = cpu.vector_bytes // max(sizes, default=8)
    cells = sum(isinstance(node, Allocate) for node in nodes)
    looping = any(isinstance(node, For | While) for node in nodes)
    summing = any(
        not s.indices for s in statements(loop.body) if isinstance(s, Store) and as_reduction(s)
    )
    expensive = len(nodes) > policy.large_body_nodes or any(
        isinstance(node, Math) for node in nodes
    )
    varying = _varying(loop) - {loop.var.name}
    indirect = any(isinstance(node, Load) and _depends_on(varying, *node.indices) for node in nodes)
    if holds_pairwise(loop.body):
        copies = 1  # Each lane has eight running sums.
    elif looping:
        # Lookups gain from overlapping their cache misses, whatever the registers.
        crowded = expensive or cells * 4 > cpu.vector_registers // 2
        copies = 2 if crowded and not indirect else 4
    else:
        copies = 1 if expensive or indirect else 4 if summing else 2
    if (trips := constant_trips(loop)) is not None:
        while lanes * copies >= 2 * max(trips, 1):
            lanes, copies = (lanes, copies // 2) if copies > 1 else (lanes // 2, 1)
    return Vectorize(lanes, copies)


def _is_data(expr: Expr) -> bool:
    """Return whether the value decides the width of a lane, as counters and conditions do not."""
    return isinstance(expr, Load) or expr.type.is_float


def _data(root: Node) -> list[Node]:
    """Return every node but those of subscripts."""
    found, stack = [], [root]
    while stack:
        found.append(node := stack.pop())
        if not isinstance(node, Load):
            stack += [node.value] if isinstance(node, Store) else children(node)
    return found


@dataclass(frozen=True)
class _Mode:
    lanes: int = 1
    counter: Var | None = None  # This one runs in lanes.
    varying: frozenset[str | Buffer] = frozenset()
    innermost: For | None = None


class CostModel:
    def __init__(self, nest: Nest, policy: CpuPolicy) -> None:
        self._nest, self._cpu, self._policy = nest, nest.context.options.cpu, policy
        self._loops = {id(loop.node): loop for loop in nest.scop.loops}
        self._counters = {loop.var for loop in nest.scop.loops}
        self._best: dict[int, float] = {}

    def prefers_lanes(self, loop: For) -> bool:
        """Return whether this loop is better run in lanes than any inside it, or than none."""
        return self._in_lanes(loop) < self._in_order(loop, _Mode())

    def _in_lanes(self, loop: For) -> float:
        model = self._loops.get(id(loop))
        if model is None:
            return math.inf
        inner = model is not self._nest.scop.root  # An inner loop can yet be split.
        search = search_within(loop) if inner and not effects(loop.body).has_loop else None
        has_own_lanes = is_pairwise(loop) or (search and search.needs_order)
        if not (
            has_own_lanes
            or reduces_only(self._nest, model)
            or (inner and self._nest.dependences.crossing(model))
        ):
            return math.inf
        lanes = vector_shape(loop, self._cpu, self._policy).lanes
        if lanes < 2 or (obstacle(loop) and not has_own_lanes):
            return math.inf
        mode = _Mode(lanes, loop.var, _varying(loop), loop)
        vectors = math.ceil(self._trips(loop) / lanes)
        fold = 0 if self._nest.is_parallel(model) else 3 * self._policy.vector_setup_cycles
        return vectors * self._block(loop.body.body, mode) + self._policy.vector_setup_cycles + fold

    def _in_order(self, loop: For, mode: _Mode) -> float:
        iteration = self._block(loop.body.body, replace(mode, innermost=loop))
        if mode.lanes == 1 and _carries_floats(loop):
            iteration = max(iteration, self._policy.chain_cycles)
        uneven = self._varies(mode, loop.start, loop.stop)
        if mode.lanes > 1 and is_pairwise(loop) and (uneven or effects(loop.body).has_loop):
            return math.inf  # Lanes would walk different trees, or divide to find each term.
        if uneven and not self._is_index(loop.start):
            iteration *= self._policy.gathered_counters
        return self._trips(loop) * iteration * (self._policy.divergence if uneven else 1)

    def _trips(self, loop: For) -> int:
        known = constant_trips(loop)
        if known is not None:
            return known
        return self._policy.usual_trips if id(loop) in self._loops else UNKNOWN_TRIPS

    def _block(self, body: Sequence[Node], mode: _Mode) -> float:
        return sum(self._node(node, mode) for node in body)

    def _node(self, node: Node, mode: _Mode) -> float:
        match node:
            case For() if mode.lanes == 1:
                if id(node) not in self._best:
                    self._best[id(node)] = min(self._in_lanes(node), self._in_order(node, mode))
                return self._best[id(node)]
            case For():
                return self._in_order(node, mode)
            case While(body):
                # On its own it waits for each result, which costs as much as waiting for lanes.
                waste = self._policy.divergence * (_idle_lanes(node) if mode.lanes > 1 else 1)
                return UNKNOWN_TRIPS * waste * self._node(body, replace(mode, innermost=None))
            case If(condition, then, otherwise):
                sides = self._block([then, otherwise], mode)
                if self._varies(mode, condition):
                    return self._node(condition, mode) + sides + 1
                on_data = mode.lanes == 1 and not self._is_index(condition)
                return (
                    self._node(condition, mode) + sides / 2 + on_data * self._policy.branch_cycles
                )
            case Load() | Store():
                value = self._node(node.value, mode) if isinstance(node, Store) else 0
                return value + self._access(node, mode)
            case Expr():
                lanes = mode.lanes if self._varies(mode, node) else 1
                own = own_cost(node, lanes, has_wide_multiply=self._cpu.fast_masks)
                return own * _OPERATION + self._block(children(node), mode)
            case Check(condition):
                return 2 * _OPERATION + self._node(condition, mode)
        return self._block(children(node), mode)

    def _access(self, node: Load | Store, mode: _Mode) -> float:
        buffer, indices, layout = node.buffer, node.indices, self._nest.layout
        store, loop = isinstance(node, Store), mode.innermost
        indirect = [index for index in indices if not self._is_index(index)]
        if not indices or (loop and not indirect and not mentions(loop.var, *indices)):
            return 0  # It stays in a register.
        cycles = self._block(indirect, mode)
        jumps = bool(loop and layout.jumps(buffer, indices, loop.var))
        element = (1.0 if store else 0.5) + jumps * self._policy.cache_line_cycles
        if mode.counter is None or not self._varies(mode, *indices):
            return cycles + element
        if self._varies(mode, *indirect):
            return cycles + mode.lanes * (element + 0.7)
        step = layout.step(buffer, indices, mode.counter)
        if step in (1, -1):
            return cycles + element
        if step is not None and abs(step) <= MAX_SHUFFLED_STEP and not store:
            return cycles + element * abs(step) + 1
        if store and indirect and loop and buffer in effects(loop).reads:
            # The next gather may want what this scatters, and must wait until it is in the cache.
            element += self._policy.scattered_update_cycles
        return cycles + mode.lanes * (element + (0.6 if store else 0.3))

    def _is_index(self, expr: Expr) -> bool:
        return self._nest.context.around.is_static(expr, self._counters)

    @staticmethod
    def _varies(mode: _Mode, *exprs: Expr) -> bool:
        return mode.lanes > 1 and _depends_on(mode.varying, *exprs)


def _idle_lanes(loop: While) -> float:
    """Return the factor lost to lanes that have finished. In a search, few lanes last long."""
    if sum(isinstance(stmt, Exit) for stmt in statements(loop)) < 2:
        return 1
    return 2 if any(isinstance(node, Expr) and node.type.is_float for node in walk(loop)) else 16


def _depends_on(varying: frozenset[str | Buffer] | set[str | Buffer], *exprs: Expr) -> bool:
    return not all(varying.isdisjoint(_inputs(expr)) for expr in exprs)


@lru_cache(4096)
def _inputs(expr: Expr) -> frozenset[str | Buffer]:
    """Return the names and the buffers that an expression reads."""
    if isinstance(expr, Var):
        return frozenset([expr.name])
    own: list[str | Buffer] = [expr.buffer] if isinstance(expr, Load) else []
    return frozenset(own).union(*map(_inputs, expr.children))


def _varying(loop: For) -> frozenset[str | Buffer]:
    """Return what differs from lane to lane, taking it that every private buffer does."""
    varying: set[str | Buffer] = {loop.var.name}
    for stmt in statements(loop.body):
        if isinstance(stmt, Allocate):
            varying.add(stmt.buffer)
        elif (isinstance(stmt, Let) and _depends_on(varying, stmt.value)) or (
            isinstance(stmt, For) and _depends_on(varying, stmt.start)
        ):
            varying.add(stmt.var.name)
    return frozenset(varying)


def _carries_floats(loop: For) -> bool:
    found = effects(loop.body)
    return any(
        isinstance(stmt, Store)
        and stmt.value.type.is_float
        and stmt.buffer in found.reads
        and stmt.buffer not in found.declares
        and not mentions(loop.var, *stmt.indices)
        for stmt in statements(loop.body)
    )
