"""Puts the optimiser's remarks into words, once for each of the user's lines."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tilery.analysis.effects import effects
from tilery.ir.expressions import Expr
from tilery.ir.statements import For, If, LoopKind, Program, Stmt, While
from tilery.ir.visit import children
from tilery.location import Location
from tilery.polyhedral.dependences import Dependences
from tilery.polyhedral.detect import Reason, Rejection, rejection
from tilery.polyhedral.scop import Scop
from tilery.polyhedral.translator import OverBudgetError
from tilery.remarks import Remark, Topic
from tilery.syntax.schedules import Verb
from tilery.tools.report.blame import ADVICE, FASTMATH, blame, is_accumulated
from tilery.tools.report.compilation import Compilation
from tilery.tools.report.guards import Assumption, all_hold, assumptions
from tilery.tools.report.places import expression_at, user_location
from tilery.tools.report.transfers import transfers

_LABELS: dict[str, str] = {
    Topic.SCHEDULE: "scheduled",
    Topic.DISTRIBUTION: "distributed",
    Topic.INTERCHANGE: "reordered",
    Topic.SPLITTING: "split",
    Topic.BOUNDARY_SPLITTING: "split",
    Topic.TILING: "tiled",
    Topic.TIME_TILING: "tiled in time",
    Topic.WAVEFRONT: "tiled",
    Topic.JAMMING: "interleaved",
    Topic.REGISTER_TILING: "tiled for registers",
    Topic.SCALAR_REPLACEMENT: "kept in registers",
    Topic.PACKING: "packed",
    Topic.VECTORISATION: "vectorised",
    Topic.THREADING: "threaded",
    Topic.REPLAY: "replayed on failure",
    Topic.CALL: "called",
    Topic.FUSION: "fused",
    Topic.INLINING: "fused",
    Topic.DEAD_ALLOCATION: "temporary removed",
    Topic.STORAGE_FOLDING: "temporary shrunk",
    Topic.REBINDING: "arrays reused",
    Topic.UNROLLING: "unrolled",
    Topic.TREE_REDUCTION: "reduced in a tree",
}
_REFUSALS: dict[str, str] = {
    Topic.INLINING: "temporary kept",
    Topic.REBINDING: "arrays not reused",
    Topic.DEVICE: "on the CPU",
}
_UNSAID = (Topic.DIRECTIVES, Topic.SCOP, Topic.GUARD, Topic.BROADCAST, Topic.SCALAR_EXPANSION)
_SPREAD = (
    Topic.THREADING,
    Topic.VECTORISATION,
    Topic.UNROLLING,
    Topic.DEVICE,
    Topic.TREE_REDUCTION,
)
_VERDICTS = {
    True: "these arguments pass, so the fast code runs",
    False: "these arguments FAIL, so the loops run as written",
    None: "it is decided while the code runs",
}


@dataclass(frozen=True)
class Note:
    loc: Location | None
    label: str
    text: str
    good: bool | None = True  # None means neither good nor bad.
    advice: str = ""
    assumptions: tuple[Assumption, ...] = ()


def notes_on(compilation: Compilation) -> list[Note]:
    found = [*_from_remarks(compilation), *_on_loops(compilation), *_on_guards(compilation)]
    found = [_in_users_terms(note) for note in found if not (note.loc and note.loc.is_internal)]
    if moved := transfers(compilation):
        found.append(Note(None, Topic.TRANSFER.value, moved, None))
    by_label: dict[object, dict[str, Note]] = {}
    for note in found:
        key = _line(note.loc), note.label, note.good, note.advice, note.assumptions
        by_label.setdefault(key, {})[note.text] = note
    return [note for same in by_label.values() for note in _together(list(same.values()))]


def _in_users_terms(note: Note) -> Note:
    """Drop the reason and the advice for a loop in a library's function, which nobody can edit."""
    is_obstacle = note.label in ("kept in order", "left as written") and note.advice != FASTMATH
    match expression_at(note.loc) if is_obstacle else None:
        case ast.Call(ast.Attribute()) as call:
            text = f"{ast.unparse(call)} goes through its elements one by one"
            return Note(note.loc, "kept in order", text, None)
    return note


def _together(notes: list[Note]) -> list[Note]:
    """Join the notes of one line and label if they are on one loop, or else tell them apart."""
    if len({note.loc for note in notes}) == 1:
        return [replace(notes[0], text="; ".join(note.text for note in notes))]
    made = [ast.unparse(found) if (found := expression_at(n.loc)) else "" for n in notes]
    return [
        note if text in note.text else replace(note, text=f"{note.text}, in {text}")
        for note, text in zip(notes, made, strict=True)
    ]


def _line(loc: Location | None) -> tuple[str, int] | None:
    return (place.file, place.line) if (place := user_location(loc)) else None


def _fast_statements(program: Program) -> Iterator[Stmt]:
    """Yield the statements, without the copies that run when a guard fails."""
    waiting: list[Stmt] = [function.body for function in program.functions]
    while waiting:
        yield (stmt := waiting.pop())
        inner = [stmt.then] if isinstance(stmt, If) and stmt.guard else children(stmt)
        waiting += (child for child in reversed(inner) if isinstance(child, Stmt))


def _from_remarks(compilation: Compilation) -> Iterator[Note]:
    inlined = {r.loc for r in compilation.remarks if r.topic is Topic.INLINING and r.done}
    modelled = {loop.node.loc for scop in compilation.scops for loop in scop.loops}
    for remark in compilation.remarks:
        label = _LABELS.get(remark.topic, str(remark.topic))
        if isinstance(why := remark.detail, Rejection):
            yield _on_rejected(remark.loc, why)
        elif remark.topic in _UNSAID or _is_superseded(remark, compilation.remarks):
            continue
        elif remark.topic is Topic.COUNTERS and remark.message.startswith("'list'"):
            continue  # It is a list's length.
        elif remark.topic is Topic.TRANSFER:
            yield Note(remark.loc, label, remark.message, None)
        elif remark.done and remark.topic is Topic.INLINING:
            if not any(_is_within(remark.loc, other) for other in inlined):
                parts = sum(_is_within(other, remark.loc) for other in inlined)
                rest = f", with {parts} more inside it" if parts else ""
                yield Note(remark.loc, label, _message(remark) + rest)
        elif remark.done:
            yield Note(remark.loc, label, _message(remark) + _thread_verdict(remark, compilation))
        elif remark.topic is not Topic.THREADING or remark.loc not in modelled:
            label = _REFUSALS.get(remark.topic, f"not {label}")
            yield Note(remark.loc, label, _message(remark), False)


def _is_superseded(remark: Remark, remarks: list[Remark]) -> bool:
    """Return whether a later success makes a refusal misleading.

    A temporary that was not inlined may shrink, and a loop kept in order may hold dispatches.
    """
    if remark.topic is Topic.DEVICE:
        return not remark.done and remark.detail is None
    if remark.topic is not Topic.INLINING or remark.done:
        return False
    return any(r.topic is Topic.FUSION and r.done and r.loc == remark.loc for r in remarks)


def _is_within(inner: Location | None, outer: Location | None) -> bool:
    """Return whether `inner` is a proper part of the expression `outer`, in the same call."""
    if not inner or not outer or inner == outer:
        return False
    is_spanned = outer.column <= inner.column and inner.end_column <= outer.end_column
    return is_spanned and replace(inner, column=outer.column, end_column=outer.end_column) == outer


def _on_rejected(loc: Location | None, why: Rejection) -> Note:
    if why.loc and (why.loc.is_internal or _grows_list(why)):
        text = f"it works on a list, a dict, a string or the like (line {why.loc.line})"
        return Note(loc, "kept in order", text, None)
    return Note(loc, "left as written", str(why), False, ADVICE.get(why.reason, ""))


def _grows_list(why: Rejection) -> bool:
    match expression_at(why.loc):
        case ast.ListComp() | ast.Call(ast.Attribute(attr="append")):
            return why.reason is Reason.REBINDING
    return False


def _message(remark: Remark) -> str:
    made = expression_at(remark.loc)
    named = f"the temporary array {ast.unparse(made)}" if made else "the temporary array"
    return remark.message.replace("the temporary array", named)


def _thread_verdict(remark: Remark, compilation: Compilation) -> str:
    if remark.topic is not Topic.THREADING:
        return ""
    tests = [
        compilation.value(loop.threaded_if) if loop.threaded_if else None
        for loop in _fast_statements(compilation.planned)
        if isinstance(loop, For) and loop.loc == remark.loc
        if loop.kind is LoopKind.PARALLEL or loop.threaded_if
    ]
    stays = tests and all(test and not test.value for test in tests)
    return "; this call stays on one thread" if stays else ""


def _on_loops(compilation: Compilation) -> Iterator[Note]:
    """Yield a note for each loop that got neither threads nor lanes."""
    settled = {
        remark.loc
        for remark in compilation.remarks
        if (remark.done and remark.topic in _SPREAD) or isinstance(remark.detail, Rejection)
    }
    spread = {r.loc for r in compilation.remarks if r.done and r.topic in _SPREAD}
    for scop in compilation.scops:
        dependences = Dependences(scop)
        for loop in scop.loops:
            if (loc := loop.node.loc) in settled:
                continue
            settled.add(loc)
            try:
                with scop.around.translator.budget():
                    found = blame(dependences, loop, compilation)
            except OverBudgetError:
                found = Reason.OVER_BUDGET.value, ADVICE[Reason.OVER_BUDGET]
            is_helped = any(x.node.loc in spread for s in scop.inside(loop) for x in s.loops)
            if found:
                reason, advice = found
                advice = "" if is_helped and advice != FASTMATH else advice
                yield Note(loc, "kept in order", reason, None if is_helped else False, advice)
            elif not compilation.options.target.has_device:
                yield Note(loc, "independent", _why_serial(compilation, scop, is_helped), None)
    settled.update(r.loc for r in compilation.remarks if r.topic in _SPREAD)
    for stmt in _fast_statements(compilation.unplanned):
        if isinstance(stmt, For | While) and stmt.loc not in settled:
            yield _on_unmodelled(stmt, compilation)


def _why_serial(compilation: Compilation, scop: Scop, is_helped: bool) -> str:
    if is_helped:
        return "another loop of this nest takes the threads or the lanes"
    if compilation.options.debug or not compilation.options.parallel:
        return "threads are turned off, and it does not run in lanes"
    scheduled = {r.loc for r in compilation.remarks if r.topic is Topic.SCHEDULE}
    has_verbs = any(isinstance(part, Verb) for part in compilation.options.schedule)
    if has_verbs and any(loop.node.loc in scheduled for loop in scop.loops):
        return "the schedule asks for neither threads nor lanes here"
    return "threads and lanes would cost more than they save here"


def _on_unmodelled(loop: For | While, compilation: Compilation) -> Note:
    if isinstance(loop, While):
        return Note(loop.loc, "kept in order", Reason.WHILE.value, None)
    if why := rejection(loop):
        return _on_rejected(loop.loc, why)
    for buffer in effects(loop).writes:
        if buffer.type.is_float and is_accumulated(loop, buffer):
            advice = "" if compilation.options.fastmath else FASTMATH
            reason = f"every iteration updates '{buffer.name}'"
            return Note(loop.loc, "kept in order", reason, None, advice)
    return Note(
        loop.loc, "left as written", "its bounds, or a branch around it, depend on data", None
    )


def _on_guards(compilation: Compilation) -> Iterator[Note]:
    guards = [
        (stmt.loc, stmt.condition)
        for stmt in _fast_statements(compilation.unplanned)
        if isinstance(stmt, If) and stmt.guard
    ]
    for remark in compilation.remarks:
        if remark.topic is Topic.GUARD and isinstance(remark.detail, Expr):
            guards.append((remark.loc, remark.detail))
    by_line: dict[object, tuple[Location | None, dict[Assumption, None]]] = {}
    for loc, guard in guards:
        _, listed = by_line.setdefault(_line(loc), (loc, {}))
        listed.update(dict.fromkeys(assumptions(guard, compilation)))
    for loc, listed in by_line.values():
        holds = all_hold([assumption.holds for assumption in listed])
        advice = " ".join({a.advice: None for a in listed if a.holds is False and a.advice})
        yield Note(loc, "guard", _VERDICTS[holds], holds, advice, tuple(listed))
