"""Gives each nest to the first strategy that fits. A loop that none takes stays on the host."""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.effects import effects
from tilery.analysis.work import work
from tilery.ir.build import all_of, and_, cast, eq, or_
from tilery.ir.expressions import Const, Expr
from tilery.ir.statements import Bind, Function, Stmt
from tilery.ir.types import INDEX
from tilery.ir.visit import free_vars, statements
from tilery.options import Options
from tilery.passes.versions import behind_guard
from tilery.remarks import Remark, Topic
from tilery.schedule.gpu.atomics import add_atomically
from tilery.schedule.gpu.obstacles import obstacle
from tilery.schedule.gpu.products import tile_product
from tilery.schedule.gpu.reorder import (
    distribute,
    free_loops_first,
    run_in_waves,
    split_at_crossing,
)
from tilery.schedule.gpu.spread import spread
from tilery.schedule.gpu.trees import reduce_rows, reduce_whole
from tilery.schedule.gpu.words import named
from tilery.schedule.planner import optimise_loops
from tilery.schedule.site import Nest, Strategy

LITTLE_WORK = 256  # operations, for which one invocation will do

_STRATEGIES: tuple[Strategy, ...] = (
    distribute,
    free_loops_first,
    split_at_crossing,
    tile_product,
    reduce_rows,
    spread,
    reduce_whole,
    add_atomically,
    run_in_waves,
)


def map_to_device(function: Function, options: Options, remarks: list[Remark]) -> Function:
    params = {param.name for param in function.params}
    tests = {
        is_aligned(view): None
        for view in statements(function.body)
        if isinstance(view, Bind) and view.buffer.type.size > 1
        if free_vars(view).keys() <= params and not effects(view.address, *view.strides).uses
    }
    if tests:
        message = "shaders need aligned arrays"
        remarks.append(Remark(Topic.GUARD, True, function.loc, message, all_of(tests)))
    guarded = behind_guard(function, function, list(tests))
    return optimise_loops(guarded, replace(options, parallel=False), remarks, _plan)


def is_aligned(view: Bind) -> Expr:
    bits = cast(view.address, INDEX)
    for stride in view.strides:
        bits = or_(bits, stride)
    return eq(and_(bits, view.buffer.type.size - 1), 0)


def is_little(*code: Stmt) -> bool:
    amount = work(*code)
    return isinstance(amount, Const) and amount.value <= LITTLE_WORK


def _plan(nest: Nest) -> Stmt:
    loop, site = nest.loop, nest.site
    if is_little(loop):
        return loop
    if not (reason := obstacle(loop, has_scratch=True)):
        for strategy in _STRATEGIES:
            if strategy not in site.spent and (code := strategy(nest)) is not None:
                return code
    carried = nest.dependences.carried_by(nest.scop.root)
    if carried and not reason:
        reason = f"its iterations depend on each other through {named(carried[0].buffer)}"
    nest.remark(Topic.DEVICE, reason or obstacle(loop) or "", done=False)
    return replace(loop, body=site.inside(loop).optimise(*loop.body.body)) if carried else loop
