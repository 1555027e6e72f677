"""Finds the nests to which the parts of `schedule=` apply, and reports a part that fits none.

Another tool's file may span neighbouring nests. They are put in a loop of one iteration, which
makes them one nest, so that the file's order can interleave them.
"""

from __future__ import annotations

import linecache
from collections.abc import Sequence
from dataclasses import dataclass

from tilery.analysis.effects import effects
from tilery.errors import CompileError
from tilery.ir.expressions import Const
from tilery.ir.statements import Block, Call, For, Let, Program, Stmt
from tilery.ir.types import INT64
from tilery.ir.visit import free_vars, statements
from tilery.location import Location
from tilery.polyhedral.detect import Reason, Rejection
from tilery.polyhedral.jscop import Jscop, MalformedError
from tilery.polyhedral.jscop_alignment import aligned_times
from tilery.polyhedral.scop import Scop
from tilery.remarks import Remark, Topic
from tilery.schedule.applier import apply, preview
from tilery.schedule.chooser import consult
from tilery.schedule.directives import Isolate, Reschedule, Schedule
from tilery.schedule.nest import Nest, NestContext, nest_of
from tilery.schedule.user import Request, follow_user, reordering
from tilery.syntax.schedules import JscopFile, UserSchedule


@dataclass(frozen=True)
class Misfit:
    """Why a file cannot order some nests that it resembles. It may be meant for others."""

    file: JscopFile
    error: CompileError


def as_the_user_asks(body: Sequence[Stmt], context: NestContext) -> Block | None:
    """Return a static control part under `schedule=`, or None if that names no nest here."""
    nests = [nest_of(stmt, context) for stmt in body]
    schedules = [consult(follow_user, nest) if nest else () for nest in nests]
    out: list[tuple[Stmt, Nest | None, Schedule]] = []
    start = 0
    while start < len(body):
        nest, schedule, stop = nests[start], schedules[start], start + 1
        ends = [
            n + 1 for n in range(start, len(body)) if nests[n] and not any(schedules[start : n + 1])
        ]
        for end in reversed(ends) if nest else ():
            if joined := _under_a_foreign_file(body[start:end], body[end:], context):
                (nest, schedule), stop = joined, end
                break
        out.append((body[start], nest, schedule))
        start = stop
    if not any(schedule for _, _, schedule in out):
        return None
    return Block(
        tuple(
            apply(schedule, nest) if nest else context.optimise(x) if isinstance(x, For) else x
            for x, nest, schedule in out
        )
    )


def _under_a_foreign_file(
    run: Sequence[Stmt], later: Sequence[Stmt], context: NestContext
) -> tuple[Nest, Schedule] | None:
    """Return the statements as one nest with its schedule, if another tool's file fits them."""
    files = [x for x in context.options.schedule if isinstance(x, JscopFile) and x.kernel is None]
    if not files or _declares_for(run, later):
        return None
    once = context.names.fresh("once", INT64)
    nest = Nest(For(once, Const(0), Const(1), Block(tuple(run)), loc=run[0].loc), context)
    inlined = any(x.topic is Topic.INLINING and x.done for x in context.remarks)
    for file in files:
        for isolate in (Isolate(), Isolate(split=True)):
            isolated = preview(nest, isolate)
            try:
                model = isolated and Jscop(isolated.dependences)
                if isolated and model and (times := aligned_times(model, file, inlined=inlined)):
                    request = Request((file,), Reschedule(tuple(times)))
                    schedule = reordering(isolate, isolated, request)
                    return nest, consult(lambda *_: schedule, nest)  # noqa: B023
                continue
            except MalformedError as malformed:
                error = CompileError(f"in {file}, {malformed}", nest.loop.loc)
            except CompileError as illegal:
                error = illegal
            message = f"{file} cannot order this nest"
            context.remark(Topic.SCHEDULE, nest.loop.loc, message, False, Misfit(file, error))
            break
    return None


def _declares_for(run: Sequence[Stmt], later: Sequence[Stmt]) -> bool:
    """Return whether the later statements use a variable or a buffer that the run declares."""
    lets = {stmt.var.name for stmt in run if isinstance(stmt, Let)}
    buffers = effects(*run).declares.keys()
    return not (lets.isdisjoint(free_vars(*later)) and buffers.isdisjoint(effects(*later).uses))


def check_followed(given: UserSchedule, remarks: list[Remark], program: Program) -> None:
    """Raise CompileError if a part of the user's schedule was applied to no nest."""
    loc, details = program.functions[0].loc, [remark.detail for remark in remarks]
    followed = [part for x in details if isinstance(x, Request) for part in x.parts]
    for part in given:
        if part in followed:
            continue
        for x in details:
            if isinstance(x, Misfit) and x.file == part:
                raise x.error
            if isinstance(x, Rejection) and x.reason is Reason.OVER_BUDGET:
                message = "isl could not check and apply the schedule within its budget"
                raise CompileError(message, x.loc, "Use a simpler one.")
        if isinstance(part, JscopFile) and _names_a_library_loop(part, program):
            message = f"{part} is for a loop of the library's that now has another form"
            remarks.append(Remark(Topic.SCHEDULE, False, loc, message))
            continue
        if isinstance(part, JscopFile):
            raise _mismatch(part, loc)
        scops = (x for x in details if isinstance(x, Scop))
        nests = {", ".join(x.name for x in s.loops): None for p in scops for s in p.statements}
        known = "; ".join(f"({names})" for names in nests if names) or "none"
        hint = f"The nests that can be scheduled are: {known}. explain() says why another cannot."
        raise CompileError(f"no nest has the loops of {part}", loc, hint)


def _names_a_library_loop(file: JscopFile, program: Program) -> bool:
    """Return whether a file of this kernel's is for a loop that its author did not write.

    Such a loop, as in `np.sum` or in a list that grows, may change from one release to the next.
    """
    kernel, line = program.functions[0].loc, file.loop.rpartition("@")[2]
    if not kernel or file.kernel != kernel.function:
        return False
    code = statements(*(function.body for function in program.functions))
    places = {x.loc for x in code if isinstance(x, For | Call) and x.loc}
    texts = [linecache.getline(x.file, x.line) for x in places if str(x.line) == line]
    return not line or any("for" not in text.split() for text in texts)


def _mismatch(file: JscopFile, loc: Location | None) -> CompileError:
    hint = "Save this kernel's own with kernel.scops(...), and edit that."
    if file.kernel is not None and loc and file.kernel != loc.function:
        return CompileError(f"{file} was saved for another kernel, {file.kernel!r}", loc, hint)
    reason = "no nest here has its statements, bounds and accesses"
    message = f"{file} was saved for another kernel, or another version of it: {reason}"
    return CompileError(message, loc, hint)
