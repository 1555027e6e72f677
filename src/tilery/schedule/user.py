"""The strategy that proposes what `schedule=` asks for, once that is proved to change no result.

The verbs `tile`, `reorder` and `skew` together become one `Reschedule`, and so does a JSCoP file.
The verbs `parallel`, `vectorize` and `unroll` become the directives of the same names.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from tilery.analysis.integers.affine import gain
from tilery.analysis.pairwise import holds_pairwise, is_pairwise
from tilery.errors import CompileError
from tilery.ir.expressions import Const, Expr
from tilery.ir.statements import For, Stmt
from tilery.ir.visit import statements, walk
from tilery.passes.vector.vectorise import obstacle
from tilery.polyhedral.difficulty import MAX_TIME_WEIGHT, weight_of_time
from tilery.polyhedral.jscop import Jscop, MalformedError
from tilery.polyhedral.jscop_migration import migrated_times
from tilery.polyhedral.legality import violation
from tilery.polyhedral.scop import Loop, Statement, loops_of
from tilery.polyhedral.verbs import TimeBuilder
from tilery.polyhedral.witness import AccessInstance
from tilery.remarks import Topic
from tilery.schedule.applier import preview
from tilery.schedule.cpu.lanes import in_lanes
from tilery.schedule.directives import (
    AsWritten,
    Cut,
    Defer,
    Disable,
    Expand,
    Isolate,
    LeaveRemark,
    Parallel,
    Reschedule,
    Schedule,
    Sequential,
    Unroll,
    Vectorize,
)
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.whole_sums import times_with_whole_sums
from tilery.schedule.transforms.isolate import MAX_STATEMENTS
from tilery.syntax.schedules import MAX_NUMBER, Action, JscopFile, UserSchedule, Verb
from tilery.targets.policy import CpuPolicy

MAX_GAIN = 256  # A time's factors may add up to this, which keeps the new bounds from overflow.
MAX_UNROLLED_NODES = 20_000

_AT_ONCE = (Action.PARALLEL, Action.VECTORIZE)
_KEEP_ORDER = (*_AT_ONCE, Action.UNROLL)


@dataclass(frozen=True)
class Request:
    """What the user's schedule asks of one nest."""

    parts: UserSchedule  # These are the verbs, or the file, that apply to the nest.
    order: Reschedule

    def __str__(self) -> str:
        return ".".join(map(str, self.parts))

    @property
    def report(self) -> LeaveRemark:
        return LeaveRemark(Topic.SCHEDULE, f"follows {self}", detail=self)

    @property
    def steps(self) -> Defer:
        """What the verbs ask of each loop, once the loops are in order."""
        return Defer(partial(_follow_verbs, tuple(self.verbs)))

    @property
    def verbs(self) -> list[Verb]:
        return [part for part in self.parts if isinstance(part, Verb)]

    def name(self, stmt: Statement, dimension: int) -> str:
        """Return the name of the loop over a dimension of a statement's time, if it has one."""
        names = self.order.names[stmt.index] if self.order.names else ()
        return names[dimension] if dimension < len(names) else ""

    def at_once(self, stmt: Statement, dimension: int) -> bool:
        name = self.name(stmt, dimension)
        return any(verb.action in _AT_ONCE and name in verb.loops for verb in self.verbs)


def follow_user(written: Nest, policy: CpuPolicy) -> Schedule | None:
    """Propose the user's schedule, if it names this nest. Raise CompileError if it is illegal."""
    isolated = preview(written, Isolate())
    request = request_for(isolated or written)
    if not request.parts:
        return None
    if request.verbs and all(verb.action in _KEEP_ORDER for verb in request.verbs):
        _check_legal(isolated or written, request)
        return *([Isolate()] if isolated else []), request.report, request.steps
    if not isolated:
        raise CompileError(
            f"the schedule {request} cannot reorder this nest",
            written.loop.loc,
            f"It has over {MAX_STATEMENTS} statements, makes an array whose size or zeros matter, "
            "or checks subscripts that depend on data in one of several statements.",
        )
    return reordering(Isolate(), isolated, request)


def reordering(isolate: Isolate, isolated: Nest, request: Request) -> Schedule:
    """Return what gives a nest the order asked for. Raise CompileError if that is illegal."""
    _check_size(isolated, request)
    expansion = _least_expansion(isolated, request)
    if not _keeps_sums_whole(isolated, expansion, request):
        message = f"{request} is set aside, since it would change the order of a sum"
        return (LeaveRemark(Topic.SCHEDULE, message, done=False, detail=request),)
    start = isolate, expansion, request.report
    if request.verbs:
        return *start, request.order, request.steps
    # A file gives only an order, to which the basic strategies add threads and lanes.
    scheduler = isolated.context.scheduler
    moving = tuple(x for x in scheduler.strategies if x not in scheduler.basic)
    return *start, Disable(moving), request.order


def _follow_verbs(verbs: tuple[Verb, ...], nest: Nest, policy: CpuPolicy) -> Schedule:
    """Propose what the verbs say of one loop. `follow_user` has proved that this is legal."""
    loop, again = nest.loop, Defer(partial(_follow_verbs, verbs))
    if is_pairwise(loop):  # Its order unrolls it already.
        return (AsWritten(),)
    own = {verb.action: verb for verb in verbs if verb.loops == (Loop(loop).name,)}
    if Action.PARALLEL in own and nest.context.threads:
        cuts = (Cut(loop.var),)
        return Parallel(cuts, policy.tasks_per_thread, policy.max_duplicated_nodes), again
    if vectorize := own.get(Action.VECTORIZE):
        inner = {Loop(stmt).name for stmt in statements(loop.body) if isinstance(stmt, For)}
        clashes = (v for v in verbs if v.action in _AT_ONCE and inner.intersection(v.loops))
        if clash := own.get(Action.UNROLL) or next(clashes, None):
            raise CompileError(f"{clash} cannot stand within {vectorize}", loop.loc)
        if reason := obstacle(loop):
            raise CompileError(f"{vectorize} is impossible: {reason}", loop.loc)
        *start, last = in_lanes(nest, policy)
        return *start, last if isinstance(last, Vectorize) else Sequential(), again
    if unroll := own.get(Action.UNROLL):
        if _unrolled_nodes(loop, verbs) > MAX_UNROLLED_NODES:
            message = f"{unroll} would make more than {MAX_UNROLLED_NODES} operations"
            raise CompileError(message, loop.loc)
        return Unroll(*unroll.numbers), again
    return Sequential(), again


def _unrolled_nodes(stmt: Stmt, verbs: Sequence[Verb]) -> int:
    """Return about how many nodes a statement has once the verbs have unrolled its loops."""
    inner = stmt.substatements
    count = stmt.node_count + sum(_unrolled_nodes(x, verbs) - x.node_count for x in inner)
    name = Loop(stmt).name if isinstance(stmt, For) else None
    copies = [v.numbers[0] for v in verbs if v.action is Action.UNROLL and v.loops == (name,)]
    return count * max(copies, default=1)


def kernel_name(nest: Nest) -> str:
    return nest.loop.loc.stack()[-1].function if nest.loop.loc else ""


def request_for(nest: Nest) -> Request:
    """Return what the user asks of a nest. If that is nothing, the order is the source's."""
    given, table = nest.context.options.schedule, TimeBuilder(nest.scop)
    names = (None, kernel_name(nest))
    if files := [x for x in given if isinstance(x, JscopFile) and x.kernel in names]:
        model = Jscop(nest.dependences)
        try:
            for file in files:
                if model.describes(file):
                    return Request((file,), Reschedule(tuple(model.times(file))))
            for file in files:
                if file.kernel is not None and (times := migrated_times(model, file)):
                    return Request((file,), Reschedule(tuple(times)))
        except MalformedError as error:
            raise CompileError(f"in {file}, {error}", nest.loop.loc) from None
    verbs = tuple(verb for verb in given if isinstance(verb, Verb) and table.apply(verb))
    return Request(verbs, Reschedule(table.times(), table.names()))


def _least_expansion(nest: Nest, request: Request) -> Expand:
    """Return the expansion of private buffers along as few inner loops as the order allows."""
    deepest = max((len(loops_of(x.controls)) for x in nest.scop.privates), default=0)
    for shared in range(deepest, -1, -1):
        expanded = preview(nest, Expand(shared))
        assert expanded
        if not shared:
            _check_legal(expanded, request)
        elif not violation(expanded.dependences, request.order.times, request.at_once):
            break
    return Expand(shared)


def _keeps_sums_whole(nest: Nest, expansion: Expand, request: Request) -> bool:
    """Return whether the order is still legal if each pairwise sum runs at one time."""
    if not holds_pairwise(nest.loop):
        return True
    expanded = preview(nest, expansion)
    assert expanded
    times = times_with_whole_sums(expanded.scop, request.order.times)
    return not violation(expanded.dependences, times, request.at_once)


def _check_size(nest: Nest, request: Request) -> None:
    if max(map(weight_of_time, request.order.times)) > MAX_TIME_WEIGHT:
        hint = "Use fewer levels of tiles, or sizes that are powers of two."
        raise CompileError(f"the schedule {request} has too many divisions", nest.loop.loc, hint)
    values: Sequence[Expr] = [value for time in request.order.times for value in time]
    for value in values:
        numbers = (abs(node.value) for node in walk(value) if isinstance(node, Const))
        if max(numbers, default=0) > MAX_NUMBER or gain(value) > MAX_GAIN:
            hint = f"Factors may add up to {MAX_GAIN}, and other numbers reach {MAX_NUMBER}."
            raise CompileError(f"the schedule {request} has too large numbers", nest.loop.loc, hint)


def _check_legal(nest: Nest, request: Request) -> None:
    if not (found := violation(nest.dependences, request.order.times, request.at_once)):
        return
    first, second, dimension = found
    outcome = "does not run them in that order"
    if dimension is not None:
        outcome = f"runs them at once, in the loop over {request.name(first.statement, dimension)}"
    raise CompileError(
        f"the schedule {request} is illegal",
        nest.loop.loc,
        f"In the source, {_told(first)}, and then {_told(second)}.\nThe schedule {outcome}.",
    )


def _told(touch: AccessInstance) -> str:
    line = f" of line {loc.line}" if (loc := touch.statement.loc) else ""
    return f"iteration {touch.iteration}{line} {touch.verb} {touch.element}"
