"""Walks a function from the outside in, and gives each loop nest to the first strategy that fits.

A strategy rewrites the outer loops and hands what is inside back to the planner, which models it
afresh. So strategies compose, and each loop's legality is proved on the code as it then stands.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from tilery.analysis.definitions import Definitions
from tilery.analysis.effects import effects
from tilery.ir.build import TRUE, all_of, block, not_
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
from tilery.schedule.cpu.blocking import block_and_split
from tilery.schedule.cpu.contraction import tile_contractions
from tilery.schedule.cpu.diagonals import run_by_diagonals
from tilery.schedule.cpu.parallel import (
    order_band,
    share_among_threads,
    sink_parallel_loop,
    tile_band,
    vectorise_parallel_loop,
)
from tilery.schedule.cpu.scatter import scatter_into_copies
from tilery.schedule.cpu.serial import keep_in_place
from tilery.schedule.cpu.splitting import split_at_crossing
from tilery.schedule.cpu.storage_folding import Folded, fold_temporaries
from tilery.schedule.cpu.time_tiles import tile_time
from tilery.schedule.cpu.wavefront import run_as_wavefront
from tilery.schedule.delinearise import delinearise, is_settled
from tilery.schedule.dry_run import dry_run, probe
from tilery.schedule.intervals import assume_intervals
from tilery.schedule.scheduled import follow_schedule
from tilery.schedule.site import Nest, Site, Strategy
from tilery.schedule.transforms.distribute import distribute_for_parallelism
from tilery.schedule.transforms.interchange import in_memory_order, reschedule

_FOR_ANY_LOOP: tuple[Strategy, ...] = (tile_contractions, block_and_split)
_FOR_PARALLEL_LOOPS: tuple[Strategy, ...] = (
    order_band,
    tile_band,
    sink_parallel_loop,
    share_among_threads,
    vectorise_parallel_loop,
)
_FOR_SERIAL_LOOPS: tuple[Strategy, ...] = (
    split_at_crossing,
    tile_time,
    distribute_for_parallelism,
    run_by_diagonals,
    reschedule,
    run_as_wavefront,
    scatter_into_copies,
)
_MOVING = tuple(
    strategy
    for strategy in (*_FOR_ANY_LOOP, *_FOR_PARALLEL_LOOPS, *_FOR_SERIAL_LOOPS)
    if strategy not in (share_among_threads, vectorise_parallel_loop)
)


def optimise_loops(
    function: Function,
    options: Options,
    remarks: list[Remark],
    plan: Callable[[Nest], Stmt] | None = None,
) -> Function:
    """`plan` gives each nest's final code, for another target than the CPU."""
    if not any(isinstance(stmt, For) for stmt in statements(function.body)):
        return function
    names = Names(function)
    around = Surroundings(Translator(options.tuning.isl_operations))
    site = Site(options, names, remarks, _optimise, around, threads=options.parallel)
    vouched = any(isinstance(stmt, For) and stmt.vouched for stmt in statements(function.body))
    site = replace(site, vouched=vouched, plan=plan)
    site = site.without(scatter_into_copies) if options.debug else site
    body = rewrite_statements(function.body, lambda stmt: _pinned(stmt, site))
    if not (options.debug or options.schedule):
        site = replace(site, definitions=Definitions(replace(function, body=body)))
    return drop_stale_variables(replace(function, body=site.optimise(*body.body)))


def _pinned(stmt: Stmt, site: Site) -> Stmt:
    """Put into lets what bounds and declarations load, so that the model can name it."""
    if not isinstance(stmt, Block):
        return stmt
    out: list[Stmt] = []

    def pin(part: Expr | Stmt) -> Expr | Stmt:
        return (
            site.let(out, "pinned", part)
            if isinstance(part, Expr) and effects(part).reads
            else part
        )

    for inner in stmt.body:
        pinned = map_children(inner, pin) if isinstance(inner, For | Allocate | Bind) else inner
        out.append(pinned)
    return replace(stmt, body=tuple(out))


def _optimise(body: Sequence[Stmt], site: Site) -> Block:
    if not any(isinstance(stmt, For | While) for stmt in statements(*body)):
        return Block(tuple(body))
    out: list[Stmt] = []
    passed = 0  # the site knows of the statements before this one
    for item in regions(body, site.around.declarations):
        if isinstance(item, Region | For | While | If | Block | Labelled):
            site, passed = site.after(out[passed:]), len(out)
        out.append(_region(item, site) if isinstance(item, Region) else _look_inside(item, site))
    return Block(tuple(out))


def _look_inside(stmt: Stmt, site: Site) -> Stmt:
    """Optimise the loops within a statement that is not modelled itself."""
    match stmt:
        case For(body=body) | While(body=body):
            if not site.around.apart and (why := rejection(stmt)):
                site.remark(Topic.SCOP, stmt.loc, f"left as written: {why}", False, why)
            inner = site.inside(stmt) if isinstance(stmt, For) else replace(site, repeated=True)
            return replace(stmt, body=inner.optimise(*body.body))
        case If(condition, then, otherwise):
            then = site.knowing(condition).optimise(*then.body)
            if not stmt.guard:
                otherwise = site.knowing(not_(condition)).optimise(*otherwise.body)
            return replace(stmt, then=then, otherwise=otherwise)
        case Labelled(body=body):
            return replace(stmt, body=site.optimise(*body.body))
        case Block(body):
            return site.optimise(*body)
    return stmt


def _region(region: Region, site: Site) -> Stmt:
    loc = next(stmt.loc for stmt in region.body if isinstance(stmt, For))
    made = len(site.remarks)
    try:
        with site.around.translator.budget():
            if code := _with_rows(region, site, loc):
                return code
            assumed = assume_intervals(assume(region.body, site.around, site.may_rewrite))
            return _behind_guard(assumed, block(*region.body), site, loc)
    except OverBudgetError:
        del site.remarks[made:]
        why = Rejection(Reason.OVER_BUDGET, loc)
        site.remark(Topic.SCOP, loc, f"left as written: {why}", False, why)
        return block(*region.body)


def _with_rows(region: Region, site: Site, loc: Location | None) -> Stmt | None:
    """Where rows may overlap, as a filter's windows do, the flat nest is optimised as well."""
    if site.definitions is None or site.around.apart:
        return None
    if (rows := delinearise(region.body, site, site.definitions)) is None:
        return None
    if site.plan and not any(x.name in rows.names for x in effects(*region.body).writes):
        return None  # a GPU has just one version, and loads need not be affine to be independent
    inner = site.after(rows.before)
    assumed = assume(rows.body, inner.around, site.may_rewrite)
    if not is_settled(assumed.body):
        return None
    assumed = assume_intervals(replace(assumed, guard=all_of([rows.condition, assumed.guard])))
    names = ", ".join(f"'{name}'" for name in rows.names)
    site.remark(Topic.DELINEARISATION, loc, f"the subscripts of {names} are read as rows")
    flat = block(*region.body)
    if not rows.is_sure and not site.plan:
        flat = block(_region(region, replace(site, definitions=None, remarks=[])))
    return block(*rows.before, _behind_guard(assumed, flat, inner, loc))


def _behind_guard(assumed: Assumed, plain: Block, site: Site, loc: Location | None) -> Stmt:
    outermost, behind = not site.around.apart, replace(site, around=assumed.around)
    testing: list[Stmt] = []
    body, test = assumed.body, assumed.guard
    if outermost:
        body, test, testing = _with_dry_run(assumed, behind)
        scop = extract(body, assumed.around)
        site.remark(Topic.SCOP, loc, f"{scop.depth} loops deep", detail=scop)
    chosen = outermost and site.options.schedule and follow_schedule(body, behind, _MOVING)
    fast = chosen or _nests(body, behind, outermost)
    if test == TRUE:
        return fast
    message = "sizes and overlap are tested once, ahead of the nest"
    site.remark(Topic.GUARD, loc, message, detail=assumed.guard)
    return block(*testing, If(test, fast, plain, guard=True, loc=loc))


def _with_dry_run(assumed: Assumed, site: Site) -> tuple[tuple[Stmt, ...], Expr, list[Stmt]]:
    """The fast code, its guard, and what works the guard out."""
    passed = Buffer("passed", BOOL)
    if (split := dry_run(assumed.body, passed, site.around.declarations)) is None:
        return assumed.body, assumed.guard, []
    start = [Allocate(passed), Store(passed, (), assumed.guard)]
    checks = replace(site, remarks=[]).after(start).optimise(*split.checks)
    stages = [block(probe(split.checks, passed)), checks]
    return split.rest, Load(passed), [*start, *(If(Load(passed), stage) for stage in stages)]


def _nests(body: Sequence[Stmt], site: Site, outermost: bool) -> Block:
    site = site.after(body)
    if outermost and not site.plan:
        body = [in_memory_order(stmt, site) for stmt in body]
    out = []
    for item in body if site.options.debug or site.plan else fold_temporaries(body, site):
        if isinstance(item, Folded):
            out.append(item.code)
        elif isinstance(item, For) and (nest := Nest(item, site)).scop.loops:
            out.append((site.plan or _plan)(nest))
        else:
            out.append(_look_inside(item, site))
    return Block(tuple(out))


def _plan(nest: Nest) -> Stmt:
    special = _FOR_PARALLEL_LOOPS if nest.is_parallel(nest.scop.root) else _FOR_SERIAL_LOOPS
    for strategy in (*_FOR_ANY_LOOP, *special):
        if strategy not in nest.site.spent and (code := strategy(nest)) is not None:
            return code
    return keep_in_place(nest)
