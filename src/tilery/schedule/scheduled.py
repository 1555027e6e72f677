"""Runs nests in the order that the user chose, once that is proved to give the same results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from tilery.analysis.integers.affine import gain
from tilery.analysis.strides import mentions
from tilery.errors import CompileError
from tilery.ir.build import block
from tilery.ir.expressions import Const, Expr
from tilery.ir.statements import Block, For, Stmt
from tilery.ir.visit import walk
from tilery.location import Location
from tilery.polyhedral.generate import Piece, generate
from tilery.polyhedral.jscop import Jscop, MalformedError
from tilery.polyhedral.legality import violation
from tilery.polyhedral.scop import Scop, Statement, loops_of
from tilery.polyhedral.translator import OverBudgetError
from tilery.polyhedral.verbs import Timetable
from tilery.polyhedral.witness import Touch
from tilery.remarks import Remark, Topic
from tilery.schedule.marks import MARKS, marked
from tilery.schedule.site import Nest, Site, Strategy
from tilery.schedule.transforms.detach import MAX_STATEMENTS, detach
from tilery.schedule.transforms.expand import expanded, expansion
from tilery.syntax.schedules import MAX_NUMBER, Saved, Schedule, Verb

MAX_GAIN = 256  # of a time over the counters, which keeps the new bounds far from overflow


@dataclass(frozen=True)
class Choice:
    """What a schedule asks of one nest."""

    parts: Schedule  # those that apply to it
    times: list[tuple[Expr, ...]]  # for each statement
    names: list[list[str]] = field(default_factory=list)  # of each statement's new loops

    def name(self, stmt: Statement, dimension: int) -> str:
        is_loop = self.names and dimension % 2
        return "".join(self.names[stmt.index][dimension // 2 :][:1]) if is_loop else ""

    def at_once(self, stmt: Statement, dimension: int) -> bool:
        verbs = (part for part in self.parts if isinstance(part, Verb))
        name = self.name(stmt, dimension)
        return any(verb.name in ("parallel", "vectorize") and name in verb.loops for verb in verbs)


def follow_schedule(body: Sequence[Stmt], site: Site, moving: Sequence[Strategy]) -> Block | None:
    """None if it applies to no nest here. `moving` are the strategies that change an order."""
    site = site.after(body)
    try:
        codes = [_follow(nest, moving) if (nest := nest_of(s, site)) else None for s in body]
    except OverBudgetError:
        loc = next(stmt.loc for stmt in body if isinstance(stmt, For))
        message = "isl could not check and apply the schedule within its budget"
        raise CompileError(message, loc, "Use a simpler one.") from None
    if not any(codes):
        return None
    pairs = zip(codes, body, strict=True)
    return block(*(code or (site.optimise(s) if isinstance(s, For) else s) for code, s in pairs))


def nest_of(stmt: Stmt, site: Site) -> Nest | None:
    return nest if isinstance(stmt, For) and (nest := Nest(stmt, site)).scop.loops else None


def kernel_name(nest: Nest) -> str:
    return nest.loop.loc.stack()[-1].function if nest.loop.loc else ""


def choice_for(nest: Nest) -> Choice:
    """The source's order, if no part of the schedule applies."""
    schedule, table = nest.site.options.schedule, Timetable(nest.scop)
    for saved in schedule:
        if isinstance(saved, Saved) and saved.kernel in (None, kernel_name(nest)):
            try:
                if (model := Jscop(nest.dependences)).describes(saved):
                    return Choice((saved,), model.times(saved))
            except MalformedError as error:
                raise CompileError(f"in {saved}, {error}", nest.loop.loc) from None
    verbs = tuple(verb for verb in schedule if isinstance(verb, Verb) and table.apply(verb))
    return Choice(verbs, table.times(), [[axis.name for axis in axes] for axes in table.axes])


def _follow(written: Nest, moving: Sequence[Strategy]) -> Stmt | None:
    free = detach(written)
    nest = free or written
    if not (choice := choice_for(nest)).parts:
        return None
    text = ".".join(map(str, choice.parts))
    verbs = [part for part in choice.parts if isinstance(part, Verb)]
    code: Sequence[Stmt] = [nest.loop]
    site, allocations = nest.site, list[Stmt]()
    if verbs and all(verb.name in MARKS for verb in verbs):
        _check(nest, choice, text)
    elif free:
        allocations, nest = _without_privates(free, choice, text)
        pieces = list(map(Piece, nest.scop.statements, choice.times))
        code, site = generate(nest.dependences, pieces, site.names, choice.name), nest.site
    else:
        raise CompileError(
            f"the schedule {text} cannot reorder this nest",
            nest.loop.loc,
            f"It has over {MAX_STATEMENTS} statements, makes an array whose size or zeros matter, "
            "or checks subscripts that depend on data in one of several statements.",
        )
    nest.remark(Topic.SCHEDULE, f"follows {text}", detail=choice)
    if not verbs:  # a file gives only an order
        return block(*allocations, site.without(*moving).optimise(*code))
    return block(*allocations, marked(block(*code), verbs, site))


def _without_privates(nest: Nest, choice: Choice, text: str) -> tuple[list[Stmt], Nest]:
    """Gives each of them copies along as few of its inner loops as the schedule allows."""
    privates = {p: [loop.node for loop in loops_of(p.controls)] for p in nest.scop.privates}
    deepest = max(map(len, privates.values()), default=0)
    for shared in range(deepest, -1, -1):
        expansions = {}
        for private, loops in privates.items():
            inner = loops[shared:]
            if any(mentions(a.var, b.start, b.stop) for a in loops[:shared] for b in inner):
                inner = loops
            expansions[private.allocation.buffer] = expansion(nest, private, inner)
        allocations: list[Stmt] = [new.allocation for new in expansions.values()]
        (loop,) = expanded([nest.loop], expansions, in_place=False)
        assert isinstance(loop, For)
        candidate = Nest(loop, nest.site.after(allocations))
        _check_size(candidate, choice, text)
        if not shared or not violation(candidate.dependences, choice.times, choice.at_once):
            break
    if not shared:
        _check(candidate, choice, text)
    return allocations, candidate


def _check_size(nest: Nest, choice: Choice, text: str) -> None:
    for value in (value for time in choice.times for value in time):
        numbers = (abs(node.value) for node in walk(value) if isinstance(node, Const))
        if max(numbers, default=0) > MAX_NUMBER or gain(value, lambda atom: 1) > MAX_GAIN:
            hint = f"Factors may add up to {MAX_GAIN}, and other numbers reach {MAX_NUMBER}."
            raise CompileError(f"the schedule {text} has too large numbers", nest.loop.loc, hint)


def _check(nest: Nest, choice: Choice, text: str) -> None:
    if not (found := violation(nest.dependences, choice.times, choice.at_once)):
        return
    first, second, dimension = found
    outcome = "does not run them in that order"
    if dimension is not None:
        outcome = f"runs them at once, in the loop over {choice.name(first.statement, dimension)}"
    raise CompileError(
        f"the schedule {text} is illegal",
        nest.loop.loc,
        f"In the source, {_told(first)}, and then {_told(second)}.\nThe schedule {outcome}.",
    )


def _told(touch: Touch) -> str:
    line = f" of line {loc.line}" if (loc := touch.statement.loc) else ""
    return f"iteration {touch.iteration}{line} {touch.verb} {touch.element}"


def check_followed(schedule: Schedule, remarks: Sequence[Remark], loc: Location | None) -> None:
    """Raises if a part of the schedule found no nest."""
    followed = [part for r in remarks if isinstance(r.detail, Choice) for part in r.detail.parts]
    for part in schedule:
        if part in followed:
            continue
        if isinstance(part, Saved):
            raise CompileError(*_mismatch(part, loc))
        scops = (remark.detail for remark in remarks if isinstance(remark.detail, Scop))
        nests = {", ".join(x.name for x in s.loops): None for p in scops for s in p.statements}
        known = "; ".join(f"({names})" for names in nests if names) or "none"
        hint = f"The nests that can be scheduled are: {known}. explain() says why another cannot."
        raise CompileError(f"no nest has the loops of {part}", loc, hint)


def _mismatch(saved: Saved, loc: Location | None) -> tuple[str, Location | None, str]:
    hint = "Save this kernel's own with kernel.scops(...), and edit that."
    if saved.kernel is not None and loc and saved.kernel != loc.function:
        return f"{saved} was saved for another kernel, {saved.kernel!r}", loc, hint
    reason = "no nest here has its statements, bounds and accesses"
    return f"{saved} was saved for another kernel, or another version of it: {reason}", loc, hint
