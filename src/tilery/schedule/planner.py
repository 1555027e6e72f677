"""Walks a function from the outside in, guards each static control part, and schedules its nests.

A schedule restructures the outer loops of a nest and hands what is inside back to the planner,
which models it afresh. So schedules compose, and each is proved legal on the code as it then is.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import tilery.schedule.transforms  # noqa: F401 (This registers the transforms.)
from tilery.analysis.definitions import Definitions
from tilery.analysis.effects import effects
from tilery.analysis.work import work
from tilery.ir.build import TRUE, add, all_of, block, min_, not_
from tilery.ir.expressions import Buffer, Expr, Load
from tilery.ir.names import Names
from tilery.ir.statements import (
    Allocate,
    Bind,
    Block,
    For,
    Function,
    If,
    Labelled,
    Stmt,
    Store,
    While,
)
from tilery.ir.types import BOOL
from tilery.ir.variables import drop_stale_variables
from tilery.ir.visit import map_children, rewrite_statements, statements
from tilery.location import Location
from tilery.options import Options
from tilery.polyhedral.assume import Assumed, assume
from tilery.polyhedral.detect import Reason, Region, Rejection, regions, rejection
from tilery.polyhedral.extract import extract
from tilery.polyhedral.surroundings import Surroundings
from tilery.polyhedral.translator import OverBudgetError, Translator
from tilery.remarks import Remark, Topic
from tilery.schedule.applier import apply
from tilery.schedule.chooser import Choice, choose, consult, record
from tilery.schedule.delinearise import delinearise, is_settled
from tilery.schedule.directives import Strategy
from tilery.schedule.dry_run import dry_run, probe
from tilery.schedule.intervals import assume_intervals
from tilery.schedule.nest import Nest, NestContext, Scheduler, Tally, nest_of
from tilery.schedule.patterns.failing_calls import FailureOrder, failure_order
from tilery.schedule.transforms.fold_storage import fold_storage
from tilery.schedule.user import follow_user


def schedule_loops(
    function: Function, options: Options, remarks: list[Remark], scheduler: Scheduler
) -> Function:
    """Return the function with each of its nests scheduled by a target's strategies."""
    if not effects(function.body).has_loop:
        return function
    context = outermost_context(function, options, remarks, scheduler)
    body = rewrite_statements(function.body, lambda stmt: _pinned(stmt, context))
    if not (options.debug or options.schedule):
        context = replace(context, definitions=Definitions(replace(function, body=body)))
    return drop_stale_variables(replace(function, body=context.optimise(*body.body)))


def outermost_context(
    function: Function, options: Options, remarks: list[Remark], scheduler: Scheduler
) -> NestContext:
    around = Surroundings(Translator(options.tuning.isl_operations))
    loops = (stmt for stmt in statements(function.body) if isinstance(stmt, For))
    return NestContext(
        options,
        scheduler,
        Names(function),
        remarks,
        _optimise,
        around,
        threads=options.parallel,
        assume_independent=any(loop.vouched for loop in loops),
    )


def _pinned(stmt: Stmt, context: NestContext) -> Stmt:
    """Put into lets what bounds and declarations load, so that the model can name it."""
    if not isinstance(stmt, Block):
        return stmt
    out: list[Stmt] = []

    def pin(part: Expr | Stmt) -> Expr | Stmt:
        return (
            context.let(out, "pinned", part)
            if isinstance(part, Expr) and effects(part).reads
            else part
        )

    for inner in stmt.body:
        pinned = map_children(inner, pin) if isinstance(inner, For | Allocate | Bind) else inner
        out.append(pinned)
    return replace(stmt, body=tuple(out))


def _optimise(body: Sequence[Stmt], context: NestContext) -> Block:
    if not any(effects(stmt).has_loop for stmt in body):
        return Block(tuple(body))
    out: list[Stmt] = []
    passed = 0  # The context knows of the statements before this one.
    for item in regions(body, context.around.declarations):
        if isinstance(item, Region | For | While | If | Block | Labelled):
            context, passed = context.after(out[passed:]), len(out)
        out.append(
            _region(item, context) if isinstance(item, Region) else _look_inside(item, context)
        )
    return Block(tuple(out))


def _look_inside(stmt: Stmt, context: NestContext) -> Stmt:
    """Optimise the loops within a statement that is not modelled itself."""
    match stmt:
        case For(body=body) | While(body=body):
            if not context.around.apart and (why := rejection(stmt)):
                if isinstance(stmt, For) and effects(stmt).calls and context.may_thread(work(stmt)):
                    if not isinstance(outcome := _around_calls(stmt, context), Rejection):
                        return outcome
                    why = outcome
                context.remark(Topic.SCOP, stmt.loc, f"left as written: {why}", False, why)
            inner = (
                context.inside(stmt) if isinstance(stmt, For) else replace(context, in_loop=True)
            )
            return replace(stmt, body=inner.optimise(*body.body))
        case If(condition, then, otherwise):
            then = context.knowing(condition).optimise(*then.body)
            if not stmt.guard:
                otherwise = context.knowing(not_(condition)).optimise(*otherwise.body)
            return replace(stmt, then=then, otherwise=otherwise)
        case Labelled(body=body):
            return replace(stmt, body=context.optimise(*body.body))
        case Block(body):
            return context.optimise(*body)
    return stmt


def _around_calls(loop: For, context: NestContext) -> Stmt | Rejection:
    """Return a loop that makes calls on threads, or else why it stays in order.

    No other schedule applies, since each would have to rewrite the accesses in the callee.
    """
    if why := rejection(loop, allows_calls=True):
        return why
    if (strategy := context.scheduler.around_calls) is None:
        return Rejection(Reason.CALL, loop.loc)
    made = len(context.remarks)
    try:
        with context.around.translator.budget():
            return _threaded_around_calls(loop, context, strategy)
    except OverBudgetError:
        del context.remarks[made:]
        return Rejection(Reason.OVER_BUDGET, loop.loc)


def _threaded_around_calls(loop: For, context: NestContext, strategy: Strategy) -> Stmt | Rejection:
    assumed = assume([loop], context.around)
    behind = replace(context, around=assumed.around)
    (fast,), test, testing = _with_dry_run(assumed, behind)
    nest = nest_of(fast, behind)
    if not nest or not effects(assumed.guard).uses.keys().isdisjoint(effects(loop).declares):
        return Rejection(Reason.CALL, loop.loc)
    if nest.is_serial:
        return Rejection(Reason.DEPENDENT_CALLS, None)
    order = failure_order(nest.loop, context.around.declarations)
    if order is FailureOrder.SERIAL:
        return Rejection(Reason.FAILING_CALL, None)
    context.remark(Topic.SCOP, loop.loc, f"{nest.scop.depth} loops deep", detail=nest.scop)
    first: list[Stmt] = []
    if order is FailureOrder.FIRST_ALONE:
        second = add(nest.loop.start, 1)
        first += (
            behind.silent().optimise(replace(nest.loop, stop=min_(second, nest.loop.stop))).body
        )
        nest = Nest(replace(nest.loop, start=second), behind)
    code = block(*first, apply(consult(strategy, nest), nest))
    return _guarded(code, block(loop), test, testing, assumed, context, loop.loc)


def _region(region: Region, context: NestContext) -> Stmt:
    loc = next(stmt.loc for stmt in region.body if isinstance(stmt, For))
    made = len(context.remarks)
    try:
        with context.around.translator.budget():
            if code := _with_rows(region, context, loc):
                return code
            assumed = assume_intervals(assume(region.body, context.around, context.may_rewrite))
            return _behind_guard(assumed, block(*region.body), context, loc)
    except OverBudgetError:
        del context.remarks[made:]
        why = Rejection(Reason.OVER_BUDGET, loc)
        context.remark(Topic.SCOP, loc, f"left as written: {why}", False, why)
        return block(*region.body)


def _with_rows(region: Region, context: NestContext, loc: Location | None) -> Stmt | None:
    """Return the region optimised with its flat subscripts read as rows, or None if it has none.

    Where rows may overlap, as a filter's windows do, the flat nest is optimised as well.
    """
    if context.definitions is None or context.around.apart:
        return None
    if (rows := delinearise(region.body, context, context.definitions)) is None:
        return None
    if context.scheduler.on_device and not any(
        x.name in rows.names for x in effects(*region.body).writes
    ):
        return None  # Loads need not be affine for iterations to be independent.
    inner = context.after(rows.before)
    assumed = assume(rows.body, inner.around, context.may_rewrite)
    if not is_settled(assumed.body):
        return None
    assumed = assume_intervals(replace(assumed, guard=all_of([rows.condition, assumed.guard])))
    names = ", ".join(f"'{name}'" for name in rows.names)
    context.remark(Topic.DELINEARISATION, loc, f"the subscripts of {names} are read as rows")
    flat = block(*region.body)
    if not rows.is_sure and not context.scheduler.on_device:
        flat = block(_region(region, replace(context, definitions=None, remarks=[])))
    return block(*rows.before, _behind_guard(assumed, flat, inner, loc))


def _behind_guard(
    assumed: Assumed, plain: Block, context: NestContext, loc: Location | None
) -> Stmt:
    outermost, behind = not context.around.apart, replace(context, around=assumed.around)
    testing: list[Stmt] = []
    body, test = assumed.body, assumed.guard
    if outermost:
        body, test, testing = _with_dry_run(assumed, behind)
        scop = extract(body, assumed.around)
        context.remark(Topic.SCOP, loc, f"{scop.depth} loops deep", detail=scop)
    fast = _nests(body, behind.after(body), outermost)
    return _guarded(fast, plain, test, testing, assumed, context, loc)


def _guarded(
    fast: Block,
    plain: Block,
    test: Expr,
    testing: Sequence[Stmt],
    assumed: Assumed,
    context: NestContext,
    loc: Location | None,
) -> Stmt:
    if test == TRUE:
        return fast
    message = "sizes and overlap are tested once, ahead of the nest"
    context.remark(Topic.GUARD, loc, message, detail=assumed.guard)
    return block(*testing, If(test, fast, plain, guard=True, loc=loc))


def _with_dry_run(
    assumed: Assumed, context: NestContext
) -> tuple[tuple[Stmt, ...], Expr, list[Stmt]]:
    """Return the fast code, its guard, and the statements that work the guard out."""
    passed = Buffer("passed", BOOL)
    if (split := dry_run(assumed.body, passed, context.around.declarations)) is None:
        return assumed.body, assumed.guard, []
    start = [Allocate(passed), Store(passed, (), assumed.guard)]
    checks = context.silent().after(start).optimise(*split.checks)
    stages = [block(probe(split.checks, passed)), checks]
    return split.rest, Load(passed), [*start, *(If(Load(passed), stage) for stage in stages)]


def _nests(body: Sequence[Stmt], context: NestContext, outermost: bool) -> Block:
    """Return the statements of a guarded part, with a schedule applied to each nest."""
    scheduler = context.scheduler
    if outermost and context.options.schedule and (code := _as_the_user_asks(body, context)):
        return code
    if outermost and scheduler.prepare:
        body = [_prepared(stmt, context, scheduler.prepare) for stmt in body]
    final: dict[int, Stmt] = {}
    for directive in scheduler.fold(body, context, scheduler.policy) if scheduler.fold else ():
        first = body[directive.positions[0]]
        record(Choice("each band", (directive,)), context, first.loc)
        final |= fold_storage(directive, body, _counted(context, outermost))
    out = []
    for position, stmt in enumerate(body):
        if position in final:
            out.append(final[position])
        elif isinstance(stmt, For) and (nest := nest_of(stmt, _counted(context, outermost))):
            out.append(apply(choose(nest), nest))
        else:
            out.append(_look_inside(stmt, context))
    return Block(tuple(out))


def _counted(context: NestContext, outermost: bool) -> NestContext:
    return replace(context, tally=Tally()) if outermost else context


def _as_the_user_asks(body: Sequence[Stmt], context: NestContext) -> Block | None:
    """Return the part under `schedule=`, or None if that names no nest here."""
    nests = [nest_of(stmt, _counted(context, True)) for stmt in body]
    schedules = [consult(follow_user, nest) if nest else () for nest in nests]
    if not any(schedules):
        return None
    triples = zip(body, nests, schedules, strict=True)
    return block(
        *(
            apply(schedule, nest)
            if nest
            else context.optimise(stmt)
            if isinstance(stmt, For)
            else stmt
            for stmt, nest, schedule in triples
        )
    )


def _prepared(stmt: Stmt, context: NestContext, strategy: Strategy) -> Stmt:
    """Return a statement with the strategy applied to the outermost nests that it has plans for."""
    if not (nest := nest_of(stmt, context)) or nest.scop.depth < 2:
        return stmt
    if schedule := consult(strategy, nest):
        return apply(schedule, nest)
    inner = context.inside(nest.loop).after(nest.loop.body.body)
    body = map_children(nest.loop.body, lambda part: _prepared(part, inner, strategy))
    return stmt if body is nest.loop.body else replace(nest.loop, body=body)
