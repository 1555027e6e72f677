"""Walks a function from the outside in, guards each static control part, and schedules its nests.

A schedule restructures the outer loops of a nest and hands what is inside back to the planner,
which models it afresh. So schedules compose, and each is proved legal on the code as it then is.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import tilery.schedule.transforms  # noqa: F401 (This registers the transforms.)
from tilery.analysis.definitions import Definitions
from tilery.analysis.effects import effects
from tilery.analysis.failures import Exposure, Failures
from tilery.analysis.work import work
from tilery.ir.build import all_of, block, not_
from tilery.ir.expressions import Expr
from tilery.ir.names import Names
from tilery.ir.statements import (
    Allocate,
    Bind,
    Block,
    For,
    Function,
    If,
    Labelled,
    LoopKind,
    Stmt,
    While,
)
from tilery.ir.variables import drop_stale_variables
from tilery.ir.visit import map_children, rewrite_statements, statements
from tilery.location import Location
from tilery.options import Options
from tilery.passes.versions import with_statements
from tilery.polyhedral.assume import assume
from tilery.polyhedral.detect import Reason, Region, Rejection, regions, rejection
from tilery.polyhedral.extract import extract
from tilery.polyhedral.surroundings import Surroundings
from tilery.polyhedral.translator import OverBudgetError, Translator
from tilery.remarks import Remark, Topic
from tilery.schedule.applier import apply
from tilery.schedule.around_calls import thread_around_calls
from tilery.schedule.chooser import Choice, choose, consult, record
from tilery.schedule.delinearise import delinearise, has_no_row_checks
from tilery.schedule.directives import Strategy
from tilery.schedule.guards import behind_guard
from tilery.schedule.intervals import assume_intervals
from tilery.schedule.nest import Duties, Duty, Nest, NestContext, Scheduler, Tally, nest_of
from tilery.schedule.rare_exits import has_exits, with_checks_for_exits
from tilery.schedule.transforms.fold_storage import fold_storage
from tilery.schedule.triangles import align_triangles

_LOOPS_PER_BUDGET = 8  # isl's budget for a part grows by one for so many loops.
_USER_BUDGETS = 3  # A user's schedule has no simpler one to fall back on.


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
        Failures(function),
        Duties(() if scheduler.on_device else Duty),  # A device makes its own promises.
        threads=options.parallel,
        assume_independent=any(loop.assume_independent for loop in loops),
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
    return with_statements(stmt, out)


def _optimise(body: Sequence[Stmt], context: NestContext) -> Block:
    if not any(effects(stmt).has_loop for stmt in body):
        return Block(tuple(body))
    out: list[Stmt] = []
    # A part within another has passed this test, and the user's schedule may name any nest.
    any_nest = context.around.guarded or bool(context.options.schedule)
    passed = 0  # The context knows of the statements before this one.
    for item in regions(body, context.around.declarations, allows_difficult=any_nest):
        if isinstance(item, Region | For | While | If | Block | Labelled):
            context, passed = context.after(out[passed:]), len(out)
        out.append(
            _region(item, context) if isinstance(item, Region) else _look_inside(item, context)
        )
    return Block(tuple(out))


def _look_inside(stmt: Stmt, context: NestContext) -> Stmt:
    """Optimise the loops within a statement that is not modelled itself."""
    match stmt:
        case For(kind=LoopKind.PAIRWISE):  # It is scheduled as a whole, and needs no model.
            return apply(choose(nest := Nest(stmt, context)), nest)
        case For(kind=LoopKind.PARALLEL, body=body):  # A library function or the user chose them.
            # Other tasks have run on meanwhile, so no replay could restore an order.
            with context.duties.waived(Duty.FAILURES):
                inner = context.inside(stmt).on_one_thread()
                return replace(stmt, body=inner.optimise(*body.body))
        case For(body=body) | While(body=body):
            if not context.around.guarded and (why := rejection(stmt)):
                if isinstance(stmt, For) and (code := _without_rare_exits(stmt, context)):
                    return code
                if isinstance(stmt, For) and _has_calls_to_share(stmt, context):
                    if not isinstance(outcome := thread_around_calls(stmt, context), Rejection):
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


def _has_calls_to_share(loop: For, context: NestContext) -> bool:
    """Return whether threads may repay a loop of calls. One with no outcome only gives hints."""
    found = effects(loop)
    has_outcome = bool(found.writes) or found.may_fail or found.opaque or found.draws
    return found.calls and has_outcome and context.may_thread(work(loop))


def _without_rare_exits(loop: For, context: NestContext) -> Stmt | None:
    """Return a nest optimised behind a guard that rules out its jumps to handlers, if one can."""
    checked = with_checks_for_exits(loop)
    if checked is loop or rejection(checked):
        return None
    made = len(context.remarks)
    code = _region(Region((checked,)), context)
    restored = rewrite_statements(code, lambda stmt: loop if stmt is checked else stmt)
    if has_exits(restored):
        del context.remarks[made:]
        return None
    return restored


def _region(region: Region, context: NestContext) -> Stmt:
    """Return a part optimised within isl's budget: fully, or else simply, or else as written."""
    loc = next(stmt.loc for stmt in region.body if isinstance(stmt, For))
    if context.around.guarded:
        return _guarded(region, context, loc)  # The outermost part has opened the budget.
    full, made = context.scheduler, len(context.remarks)
    simple = replace(full, strategies=full.basic, prepare=None, fold=None)
    loops = sum(isinstance(stmt, For) for stmt in statements(*region.body))
    size = math.ceil(loops / _LOOPS_PER_BUDGET) * (_USER_BUDGETS if context.options.schedule else 1)
    for scheduler in (full,) if context.options.schedule else (full, simple):
        tally = Tally(full.policy.spare_nests + full.policy.nests_per_loop * loops)
        try:
            with context.around.translator.budget(size):
                code = _guarded(region, replace(context, scheduler=scheduler, tally=tally), loc)
        except OverBudgetError:
            del context.remarks[made:]
            continue
        if scheduler is simple:
            context.remark(Topic.SCHEDULE, loc, "isl's budget allows only threads and lanes", False)
        return code
    why = Rejection(Reason.OVER_BUDGET, loc)
    context.remark(Topic.SCOP, loc, f"left as written: {why}", False, why)
    return block(*region.body)


def _guarded(region: Region, context: NestContext, loc: Location | None) -> Stmt:
    if code := _with_rows(region, context, loc):
        return code
    # A schedule that the user gives or saves is for the nest as it is written.
    options = context.options
    is_free = not (
        context.around.guarded or options.schedule or options.inline_all or options.debug
    )
    assumed = assume_intervals(assume(region.body, context.around, context.rewrites, is_free))
    if is_free:
        assumed = replace(assumed, body=align_triangles(assumed.body, assumed.around))
    optimise = _nests if context.around.guarded else partial(_outermost_nests, loc)
    return behind_guard(assumed, block(*region.body), context, loc, optimise)


def _with_rows(region: Region, context: NestContext, loc: Location | None) -> Stmt | None:
    """Return the region optimised with its flat subscripts read as rows, or None if it has none.

    Where rows may overlap, as a filter's windows do, the flat nest is optimised as well.
    """
    if context.definitions is None or context.around.guarded:
        return None
    if (rows := delinearise(region.body, context, context.definitions)) is None:
        return None
    if context.scheduler.on_device and not any(
        x.name in rows.names for x in effects(*region.body).writes
    ):
        return None  # Loads need not be affine for iterations to be independent.
    inner = context.after(rows.before)
    assumed = assume(rows.body, inner.around, context.rewrites)
    if not has_no_row_checks(assumed.body):
        return None
    assumed = assume_intervals(replace(assumed, guard=all_of([rows.condition, assumed.guard])))
    names = ", ".join(f"'{name}'" for name in rows.names)
    context.remark(Topic.DELINEARISATION, loc, f"the subscripts of {names} are read as rows")
    flat = block(*region.body)
    if not rows.stays_in_rows and not context.scheduler.on_device:
        flat = block(_guarded(region, replace(context.silent(), definitions=None), loc))
    code = behind_guard(assumed, flat, inner, loc, partial(_outermost_nests, loc))
    return block(*rows.before, code)


def _outermost_nests(loc: Location | None, body: Sequence[Stmt], context: NestContext) -> Block:
    """Return what `_nests` does, for a part that lies in no other."""
    scop = extract(body, context.around)
    context.remark(Topic.SCOP, loc, f"{scop.depth} loops deep", detail=scop)
    inner, prepare = context.after(body), context.scheduler.prepare
    if context.options.schedule:
        from tilery.schedule.user_parts import as_the_user_asks  # Most processes never need it.

        if code := as_the_user_asks(body, inner):
            return code
    return _nests([_prepared(x, inner, prepare) for x in body] if prepare else body, context)


def _nests(body: Sequence[Stmt], context: NestContext) -> Block:
    """Return the statements of a guarded part, with a schedule applied to each nest."""
    context, scheduler = context.after(body), context.scheduler
    final: dict[int, Stmt] = {}
    for directive in scheduler.fold(body, context, scheduler.policy) if scheduler.fold else ():
        nests = block(*(body[position] for position in directive.positions))
        if context.exposure(nests) is not Exposure.OUTCOME:  # Only a single nest can be replayed.
            record(Choice("each band", (directive,)), context, nests.body[0].loc)
            with context.duties.waived(Duty.FAILURES):
                final |= fold_storage(directive, body, context)
    out = []
    for position, stmt in enumerate(body):
        if position in final:
            out.append(final[position])
        elif nest := nest_of(stmt, context):
            out.append(apply(choose(nest), nest))
        else:
            out.append(_look_inside(stmt, context))
    return Block(tuple(out))


def _prepared(stmt: Stmt, context: NestContext, strategy: Strategy) -> Stmt:
    """Return a statement with the strategy applied to the outermost nests that it has plans for."""
    if not isinstance(stmt, For) or not effects(stmt.body).has_loop:
        return stmt
    if not (nest := nest_of(stmt, context)):
        return stmt
    # The result is scheduled afresh, so it must not be an attempt yet.
    if not context.exposure(stmt) and (schedule := consult(strategy, nest)):
        return apply(schedule, nest)
    inner = context.inside(stmt).after(stmt.body.body)
    body = map_children(stmt.body, lambda part: _prepared(part, inner, strategy))
    return stmt if body is stmt.body else replace(stmt, body=body)
