"""Branches, jumps and loops, and the joins where their paths meet."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NoReturn

from tilery.frontend.core import expr_builders
from tilery.frontend.core.bindings import PRESENCE, Assigned, Binding, Home, Variable
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.drafts import Draft
from tilery.frontend.core.emitter import Unreachable
from tilery.frontend.core.type_sets import TypeSet, choose
from tilery.frontend.core.values import NONE, UNBOUND, Value, alternatives
from tilery.frontend.core.variables import home_for, merged, move_home, type_set_of, value_of
from tilery.ir.expressions import Const, Expr, Load, Var
from tilery.ir.statements import Block, Check, Exit, For, If, Label, Labelled, Let, Stmt
from tilery.ir.visit import walk

MAX_TYPES = 12  # One variable may have so many at one place.

Path = Callable[[], Value | None]
Leave = Callable[[Value], NoReturn]


@dataclass
class _Edge:
    """The end of a path into a join."""

    bindings: dict[Variable, Binding]
    place: Draft
    value: Value


def _edge(b: Builder, value: Value | None) -> _Edge:
    return _Edge(dict(b.bindings), b.placeholder(), value or NONE)


def _follow(
    b: Builder, path: Path, bindings: dict[Variable, Binding]
) -> tuple[Draft, _Edge | None]:
    b.bindings = dict(bindings)
    with b.inside() as draft, suppress(Unreachable):
        return draft, _edge(b, path())
    return draft, None


def _go_on(b: Builder, draft: Draft, edge: _Edge) -> Value:
    """Continue the only path that is left, whose declarations then stay in scope."""
    b.draft.items.append(draft)
    b.bindings = edge.bindings
    return edge.value


def _join(b: Builder, entry: dict[Variable, Binding], mark: int, edges: list[_Edge]) -> Value:
    if not edges:
        raise Unreachable

    def merge(variable: Variable, bindings: Sequence[Binding | None]) -> Binding:
        type_set = _joined(b, variable, TypeSet({}), bindings).restrict(_outlasts(b, mark))
        home = home_for(b, variable, bindings)
        for binding, edge in zip(bindings, edges, strict=True):
            move_home(b, binding, home, type_set, edge.place)
        return merged(b, home, type_set)

    b.bindings = {}
    for variable in {variable: None for edge in edges for variable in edge.bindings}:
        bindings = [edge.bindings.get(variable) for edge in edges]
        unchanged = variable in entry and all(binding is entry[variable] for binding in bindings)
        b.bindings[variable] = entry[variable] if unchanged else merge(variable, bindings)
    if all(edge.value is NONE for edge in edges):
        return NONE
    results = [Assigned(edge.value, edge.place, b.loc, unifier=b.rules.unifier) for edge in edges]
    return value_of(b, merge(Variable(-1, "result"), results))


def _without_new_structs(
    bindings: dict[Variable, Binding], before: dict[Variable, Binding]
) -> dict[Variable, Binding]:
    """Leave out the fields of the structs that an iteration has made. None outlives it."""
    made = {x.frame for x in bindings if x.name == PRESENCE and x not in before}
    return {x: binding for x, binding in bindings.items() if x.frame not in made}


def _outlasts(b: Builder, mark: int, *counter: Var) -> Callable[[Expr], bool]:
    """Return a test of whether an expression means the same outside the code since a mark."""

    def test(expr: Expr) -> bool:
        variables = (node for node in walk(expr) if isinstance(node, Var))
        return all(var not in counter and b.predates(var, mark) for var in variables)

    return test


def _joined(
    b: Builder, variable: Variable, type_set: TypeSet, bindings: Sequence[Binding | None]
) -> TypeSet:
    for binding in bindings:
        type_set = type_set.join(type_set_of(binding))
    if len(type_set.members) > MAX_TYPES:
        _refuse_types(b, variable, bindings)
    return type_set


def _refuse_types(b: Builder, variable: Variable, bindings: Sequence[Binding | None]) -> NoReturn:
    def describe(binding: Binding) -> str:
        types = [case for case in alternatives(value_of(b, binding)) if case != UNBOUND]
        return f"{types[-1].describe()} from line {binding.loc.line}"

    found = dict.fromkeys(describe(binding) for binding in bindings if binding)
    b.refuse(
        f"'{variable.name}' takes too many different types here: {', '.join(found)} and more",
        f"A variable may have up to {MAX_TYPES}. Tuples and arrays of each length or rank count.",
    )


def branch(b: Builder, condition: Expr, then: Path, otherwise: Path = lambda: None) -> Value:
    """Emit two paths, and return the value of the one that runs.

    Paths that only compute need no `If`.
    """
    if isinstance(condition, Const):
        return (then if condition.value else otherwise)() or NONE
    entry, mark = b.bindings, b.mark()
    (first, first_end), (second, second_end) = (_follow(b, p, entry) for p in (then, otherwise))
    sides = ((condition, first), (expr_builders.not_(condition), second))

    if first_end and second_end:
        ends = [first_end, second_end]
        if all(end.bindings == entry for end in ends) and is_speculable(first, second):
            for when, draft in sides:
                emit_guarded(b, when, draft)
            return choose(b, [(condition, end.value) for end in ends], b.rules.unifier)
        b.emit_compound(If(condition, Block()), then=first, otherwise=second)
        return _join(b, entry, mark, ends)

    if end := first_end or second_end:
        (_, continuing), (when, ending) = sides if first_end else sides[::-1]
        if is_speculable(ending):
            emit_guarded(b, when, ending)
        else:
            b.emit_compound(If(when, Block()), then=ending)
        return _go_on(b, continuing, end)

    b.emit_compound(If(condition, Block()), then=first, otherwise=second)
    raise Unreachable


def is_harmless(stmt: Stmt) -> bool:
    """Return whether it may also run where it should not, once a check is guarded."""
    reads_array = any(isinstance(node, Load) and node.indices for node in walk(stmt))
    return isinstance(stmt, Let | Check) and not reads_array


def is_speculable(*drafts: Draft) -> bool:
    lines = [draft.straight_line() for draft in drafts]
    return all(line is not None and all(map(is_harmless, line)) for line in lines)


def emit_guarded(b: Builder, condition: Expr, draft: Draft) -> None:
    for stmt in draft.straight_line() or ():
        b.draft.items.append(guarded(condition, stmt) if isinstance(stmt, Check) else stmt)


def guarded(condition: Expr, check: Check) -> Check:
    return replace(
        check, condition=expr_builders.or_(expr_builders.not_(condition), check.condition)
    )


def exitable_block(b: Builder, name: str, body: Callable[[Leave], Value | None]) -> Value:
    """Run code that may jump to its own end, with a value, by calling what it is given."""
    label, entry, mark = Label(name), b.bindings, b.mark()
    jumps: list[tuple[_Edge, Draft]] = []

    def leave(value: Value) -> NoReturn:
        edge = _edge(b, value)
        with b.inside(b.placeholder()) as place:
            b.emit(Exit(label))
        jumps.append((edge, place))
        raise Unreachable

    draft, end = _follow(b, lambda: body(leave), entry)
    edges = []
    for edge, place in jumps:
        if place.is_kept and place.block is draft.block:
            end = edge  # Nothing follows this jump.
            place.items.clear()
        elif place.is_kept:
            edges.append(edge)
    if end and not edges:
        return _go_on(b, draft, end)
    if edges:
        b.emit_compound(Labelled(label, Block()), body=draft)
    else:
        b.draft.items.append(draft)
    return _join(b, entry, mark, [*edges, end] if end else edges)


def _remembered(
    type_sets: dict[Variable, TypeSet], entry: dict[Variable, Binding]
) -> dict[Variable, TypeSet]:
    """Return the types from which a loop may start when it is next translated.

    An array's extents would mean nothing then. Only a field that may be missing does without them:
    generators with state have many such, in loops that nest deeply.
    """
    found = {}
    for variable, type_set in type_sets.items():
        if not type_set.declares_buffers or type_set == type_set.restrict(lambda expr: False):
            found[variable] = type_set
        elif UNBOUND in type_set.members and Variable(variable.frame, PRESENCE) in entry:
            found[variable] = type_set.restrict(lambda expr: isinstance(expr, Const))
    return found


def repeat(b: Builder, head: Stmt, body: Callable[[], object]) -> None:
    """Emit a `For` or a `While`. Its body is translated until the variables' types settle."""
    entry, before, outer_homes = b.bindings, b.placeholder(), b.loop_homes
    # Starting from where this loop settled last time keeps nested loops from multiplying.
    settled = b.translation.loop_type_sets.get(b.site, {})
    type_sets = {
        variable: type_set_of(entry.get(variable)).join(type_set)
        for variable, type_set in settled.items()
    }
    homes: dict[Variable, Home] = {}
    start: dict[Variable, Binding] = {}

    def load_carried() -> None:
        b.carries_flags |= any(type_set.has_flags for type_set in type_sets.values())
        b.bindings = entry | {v: merged(b, homes[v], type_set) for v, type_set in type_sets.items()}

    def iteration() -> None:
        load_carried()
        start.update(b.bindings)
        body()

    passes = 0
    while True:
        homes |= {v: home_for(b, v, [entry.get(v)]) for v in type_sets if v not in homes}
        mark, b.loop_homes = b.mark(), outer_homes | homes
        b.loop_depth += 1
        draft, end = _follow(b, iteration, entry)
        b.loop_depth -= 1
        b.loop_homes = outer_homes
        after = _without_new_structs(end.bindings, start) if end else start
        outlasts = _outlasts(b, mark, *[head.var] if isinstance(head, For) else [])
        widened = {
            v: _joined(b, v, type_sets.get(v, TypeSet({})), [entry.get(v), after.get(v)]).restrict(
                outlasts
            )
            for v in start | after
            if after.get(v) is not start.get(v)
        }
        growing = [v for v, type_set in widened.items() if type_set != type_sets.get(v)]
        if not growing:
            break
        if (passes := passes + 1) > MAX_TYPES + 3 * len(widened):
            _refuse_types(b, growing[0], [entry.get(growing[0]), after.get(growing[0])])
        type_sets |= widened
        draft.abandoned = True
        b.rewind(mark)

    b.translation.loop_type_sets[b.site] = _remembered(type_sets, entry)
    for variable, type_set in type_sets.items():
        type_set.check_lifetime(b.loop_depth)
        move_home(b, entry.get(variable), homes[variable], type_set, before)
    b.loop_depth += 1
    if end:
        for variable in widened:
            move_home(b, after.get(variable), homes[variable], type_sets[variable], end.place)
    b.loop_depth -= 1
    b.emit_compound(head, body=draft)
    load_carried()
