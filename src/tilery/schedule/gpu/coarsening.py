"""Let one invocation run several independent iterations, and load for all of them first.

                                    t0, t1, t2 = a[i], a[i + 1], a[i + 2]
    b[i] = a[i] + a[i + 1]    ->    b[i] = t0 + t1
                                    b[i + 1] = t1 + t2

A GPU's memory is kept busy only by many loads in flight. Where the iterations are neighbours along
a slow axis of a stencil, they also share their loads.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tilery.analysis.cost import cost
from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import tidy
from tilery.analysis.strides import mentions
from tilery.ir.build import add, block
from tilery.ir.copying import Copier
from tilery.ir.expressions import Binary, Buffer, Expr, Load, Op, Var
from tilery.ir.names import Names
from tilery.ir.statements import Allocate, Block, Function, If, Let, Store
from tilery.ir.types import FLOAT64
from tilery.ir.visit import Node, flattened, free_vars, map_children, rewrite, substitute, walk
from tilery.schedule.gpu.shader_support import REGISTER_BYTES
from tilery.targets.gpu import GpuPolicy


@dataclass(frozen=True)
class Coarsening:
    count: int = 1  # Each invocation runs so many iterations.
    # If it is given, they are neighbours along this counter. Otherwise they are a workgroup apart.
    along: Var | None = None


ONE_EACH = Coarsening()


def coarsening_for(body: Block, slow: Sequence[Var], policy: GpuPolicy) -> Coarsening:
    """Return what suits an iteration's body. `slow` are the counters that it may go along."""
    found = effects(body)
    if found.has_loop or found.allocates or found.jumps:
        return ONE_EACH
    loads = _early_loads(body)
    shifts = ((x, {_shifted(load, x) for load in loads if mentions(x, load)}) for x in slow)
    along = next((x for x, shifted in shifts if not shifted.isdisjoint(loads)), None)
    limit = policy.max_stencil_cost if along and not found.has_math else policy.max_coarsened_cost
    count = policy.iterations_each if cost(body) <= limit else 1
    if any(map(_is_wide_division, walk(body))):
        count = max(count // 2, 1)  # Each takes many registers, and so leaves room for fewer warps.
    while count > 1 and _registers(loads, along, count) > policy.max_loaded_registers:
        count //= 2
    return Coarsening(count, along if count > 1 else None)


def copies_of(body: Block, iterations: Sequence[Mapping[str, Expr]], names: Names) -> Block:
    """Return the body once for each of these values of the counters, with the loads ahead."""
    loaded: dict[Load, Var] = {}
    copies = [_loading_early(Copier(names, x).copy(body), loaded, names) for x in iterations]
    return block(*(Let(var, load, loc=load.loc) for load, var in loaded.items()), *copies)


def _loading_early(body: Block, loaded: dict[Load, Var], names: Names) -> Block:
    """Return the body with variables for the loads that can come first, and add those to `loaded`.

    They are those that surely run, and that neither a store nor a check of the body precedes.
    """
    inside, out = effects(body), list(flattened(body))
    changed: set[Buffer] = set(inside.declares)

    def rule(node: Node) -> Node:
        if not isinstance(node, Load) or not node.indices or node.buffer in changed:
            return node
        if effects(*node.indices).reads or not inside.binds.isdisjoint(free_vars(node)):
            return node
        if (load := _tidied(node)) not in loaded:
            loaded[load] = names.fresh("loaded", load.type)
        return loaded[load]

    def visit(child: Node) -> Node:
        return rewrite(child, rule) if isinstance(child, Expr) else child

    for position, stmt in enumerate(out):
        if not isinstance(stmt, Let | Store | Allocate | If):
            break
        out[position] = map_children(stmt, visit)
        if (found := effects(stmt)).checks or found.jumps or not found.falls_through:
            break
        changed.update(found.writes)
    return block(*out)


def _early_loads(body: Block) -> set[Load]:
    loaded: dict[Load, Var] = {}
    _loading_early(body, loaded, Names(Function("", (), (), body), free_vars(body)))
    return set(loaded)


def _registers(loads: set[Load], along: Var | None, count: int) -> float:
    """Return how many registers the loads of so many iterations fill."""
    held = [*loads] * count
    if along:
        held = [*{_shifted(load, along, n) for load in loads for n in range(count)}]
    return sum(max(load.type.size / REGISTER_BYTES, 1) for load in held)


def _is_wide_division(node: Node) -> bool:
    return isinstance(node, Binary) and node.op is Op.DIV and node.type is FLOAT64


def _shifted(load: Load, counter: Var, by: int = 1) -> Load:
    return _tidied(substitute(load, {counter.name: add(counter, by)}))


def _tidied(load: Load) -> Load:
    return map_children(load, tidy)
