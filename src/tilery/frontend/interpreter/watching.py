"""Makes a loop that waits for another thread read the shared values anew.

    while True:                            while True:
        if STOP: break                         stop = call load_input(3)
        if flags[0] == 1: break     ->         if stop: break
        for i in range(n):                     flag = call load_volatile(address of flags[0])
            u[i] = u[i] * RATE                 if flag == 1: break
                                               rate = call load_input(4)
                                               for i in range(n):
                                                   u[i] = u[i] * rate

`runtime.switching` keeps the inputs up to date. Only the source says where a capture is read, so
the program is translated again once it is known which ones to watch. A flag may announce any other
value, and so a program that has one watches every number.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, reduce

from tilery.abi.references import Reference, Watch
from tilery.analysis.aliasing import Memory
from tilery.analysis.effects import effects
from tilery.analysis.integers.small_inputs import SMALL
from tilery.analysis.waiting import Shared, Wait, waits
from tilery.errors import UnsupportedValueError
from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.emitter import escaped
from tilery.frontend.core.latest import can_watch
from tilery.frontend.core.refreshes import refresh
from tilery.frontend.objects.forms import sites_of
from tilery.frontend.objects.heap_structs import HeapType
from tilery.frontend.objects.list_storage import ListType
from tilery.ir import statements as s
from tilery.ir.build import FALSE, all_of, and_, le, not_, or_
from tilery.ir.expressions import AddressOf, AliasSet, Buffer, Const, Expr, Load, Var
from tilery.ir.intrinsics import Intrinsic, intrinsic, is_intrinsic
from tilery.ir.types import ADDRESS, BOOL, FLOAT64, INDEX, OWNER
from tilery.ir.variables import with_body
from tilery.ir.visit import rewrite, rewrite_statements, statements, walk
from tilery.runtime.native.records import OUTDATED_SLOT

_BARRIER = s.NO_EFFECTS._replace(opaque=True)
_CONTENTS = (AliasSet.LIST_NUMBERS, AliasSet.FIELDS)


def watch_waits(b: Builder, function: s.Function) -> s.Function:
    """Return the function with its waits completed, and note what they need of the next attempt."""
    watched = b.translation.watched
    if not watched.is_enabled or function.role is s.Role.OPERATION:
        return with_body(function, _without_marks(b, function.body))
    references = {var: ref for ref, (_, slots) in b.captured.items() for var in slots}
    references = {var: ref for var, ref in references.items() if can_watch(b, ref)}
    memory = cache(lambda: Memory(function))

    def is_callers(buffer: Buffer) -> bool:
        if buffer.alias_set is not AliasSet.ARRAYS:
            return buffer in watched.sites and _is_shared(b, buffer)
        is_bound = isinstance(effects(function.body).declares.get(buffer), s.Bind)
        on_host = is_bound and not b.translation.has_device
        return on_host and not isinstance(memory().root(buffer), Buffer)

    found = list(waits(function, references, is_callers, watched.raises))
    if b.translation.has_device:  # A shader cannot see the host's values.
        found = [wait for wait in found if not _is_nested(wait.loop, function)]
    reads = (
        {x.results[0]: watched.inputs[x.args[0]] for x in _loads(function.body)} if found else {}
    )
    for wait in found:
        _note(b, wait, references, reads)
    body = _without_marks(b, _with_volatile_loads(b, function.body, found))
    if watched.inputs:
        waiting = {wait.loop.id for wait in found}
        body = _InputPlacer(waiting, effects(body).names).block(body, {})
    return with_body(function, _with_refreshes(b, _with_checks(b, body, found, reads), found))


def _is_shared(b: Builder, view: Buffer) -> bool:
    """Return whether a view may be of a shadow. A size that the program changes is its own."""
    shadows, watched, find = (
        b.translation.shadows,
        b.translation.watched,
        b.translation.representative,
    )
    given = (sites_of(x) for x in shadows.types.values() if isinstance(x, HeapType | ListType))
    sites = next((x for x in given if find(watched.sites[view]) in x), None)
    if sites and view in watched.sized:
        return not any(find(site) in sites for site, _ in shadows.writes)
    return bool(sites)


def _without_marks(b: Builder, body: s.Block) -> s.Block:
    def rule(stmt: s.Stmt) -> s.Stmt:
        if not isinstance(stmt, s.Block) or not any(map(_is_mark, stmt.body)):
            return stmt
        return replace(stmt, body=tuple(x for x in stmt.body if not _is_mark(x)))

    return rewrite_statements(body, rule) if b.translation.watched.containers else body


def _is_mark(stmt: s.Stmt) -> bool:
    return isinstance(stmt, s.Call) and is_intrinsic(stmt, Intrinsic.NOTE_LOOKUP)


def _is_nested(loop: s.Stmt, function: s.Function) -> bool:
    around = (x for x in statements(function.body) if isinstance(x, s.For))
    return any(inner is loop for outer in around for inner in statements(outer.body))


def _note(
    b: Builder, wait: Wait, captured: dict[Var, Reference], reads: dict[Var, Reference]
) -> None:
    watched = b.translation.watched
    before = len(watched.captures), watched.has_flag
    watched.has_flag |= bool(wait.flags)
    for value in wait.values:
        if isinstance(value, Var) and value in captured:
            watched.captures.setdefault(captured[value], Watch.LATEST)
        elif isinstance(value, Var) and value in _deciding(wait):
            watched.captures[reads[value]] = Watch.DECIDING
    watched.is_outdated |= before != (len(watched.captures), watched.has_flag)


def _deciding(wait: Wait) -> Shared:
    """Return the values whose change must end the call, if compiled code cannot follow it.

    A `for` ends even with an old bound, and a float64 can stand for any new one.
    """
    if isinstance(wait.loop, s.For):
        return wait.flags
    return wait.flags | {x for x in wait.values if isinstance(x, Var) and x.type != FLOAT64}


def _loads(stmt: s.Stmt) -> list[s.Call]:
    calls = (x for x in statements(stmt) if isinstance(x, s.Call))
    return [call for call in calls if is_intrinsic(call, Intrinsic.LOAD_INPUT)]


def _with_volatile_loads(b: Builder, body: s.Block, found: list[Wait]) -> s.Block:
    loads = {x for wait in found for x in wait.values if isinstance(x, Load)}
    loads = {load for load in loads if load.buffer.alias_set is AliasSet.ARRAYS}
    if not loads:
        return body
    declarations = effects(body).declares
    inside = {id(stmt) for wait in found for stmt in statements(wait.loop.body)}

    def replaced(stmt: s.Stmt) -> list[s.Stmt]:
        if not isinstance(stmt, s.Let) or id(stmt) not in inside:
            return [stmt]
        values = {x: b.fresh("shared", x.type) for x in walk(stmt) if x in loads}
        calls = (
            intrinsic(Intrinsic.LOAD_VOLATILE, address(load), result=var, effects=_BARRIER)
            for load, var in values.items()
        )
        located = [replace(call, loc=stmt.loc) for call in calls]
        return [*located, rewrite(stmt, lambda node: values.get(node, node))]

    def address(load: object) -> Expr:
        assert isinstance(load, Load)
        view = declarations[load.buffer]
        assert isinstance(view, s.Bind)
        start = expr_builders.cast(AddressOf(load.buffer), INDEX)
        offsets = map(expr_builders.mul, load.indices, view.strides)
        return expr_builders.cast(reduce(expr_builders.add, offsets, start), ADDRESS)

    def rule(stmt: s.Stmt) -> s.Stmt:
        if not isinstance(stmt, s.Block):
            return stmt
        return replace(stmt, body=tuple(new for old in stmt.body for new in replaced(old)))

    return rewrite_statements(body, rule)


def _soon_ends(b: Builder, wait: Wait, reads: dict[Var, Reference]) -> Expr:
    """Return a test that the loop only counts to small bounds, and so ends as a `for` does.

    Such a loop need not fail, and so `jit` need not save what it writes.
    """
    if not _deciding(wait) <= wait.counted.intersection(reads):
        return FALSE
    first = (b.captured[ref][1][0] for var, ref in reads.items() if var in _deciding(wait))
    return all_of(and_(le(-SMALL, bound), le(bound, SMALL)) for bound in first)


def _with_checks(
    b: Builder, body: s.Block, found: list[Wait], reads: dict[Var, Reference]
) -> s.Block:
    """Make each loop that has a deciding value fail once an input can no longer be followed."""
    watched = b.translation.watched
    captured = (x for x in b.translation.captures if watched.captures.get(x) is Watch.DECIDING)
    names = [f"'{reference.spelling}'" for reference in captured]
    flagged = {x.loop.id: _soon_ends(b, x, reads) for x in found if _deciding(x) and names}
    message = escaped(
        f"while this loop waited, {' or '.join(names)} has changed in a way that compiled code "
        "cannot follow; it follows only a number that keeps its type"
    )

    def check(loop: s.For | s.While) -> Iterator[s.Stmt]:
        outdated = b.fresh("outdated", BOOL)
        call = intrinsic(Intrinsic.LOAD_INPUT, Const(OUTDATED_SLOT), result=outdated)
        yield replace(call, loc=loop.loc)
        holds = or_(flagged[loop.id], not_(outdated))
        yield s.Check(holds, UnsupportedValueError, message, loc=loop.loc)

    def rule(loop: s.Stmt) -> s.Stmt:
        if not isinstance(loop, s.For | s.While) or loop.id not in flagged:
            return loop
        outside = effects(loop.body).exits

        def leave(stmt: s.Stmt) -> s.Stmt:
            leaves = isinstance(stmt, s.Return) or (
                isinstance(stmt, s.Exit) and stmt.label in outside
            )
            return s.Block((*check(loop), stmt)) if leaves else stmt

        inner = rewrite_statements(loop.body, leave)
        return replace(loop, body=s.Block((*check(loop), *inner.body)))

    return rewrite_statements(body, rule) if flagged else body


def _with_refreshes(b: Builder, body: s.Block, found: list[Wait]) -> s.Block:
    """Make the loops that wait on a shadow, or that may keep the GIL from a flag, refresh them."""

    def needs_refresh(wait: Wait) -> bool:
        # Every `for` over a list has its length as a bound, and reaches it through a field.
        loads = (x.buffer for x in wait.values if isinstance(x, Load) and x.type != OWNER)
        on_shadow = any(x.alias_set in _CONTENTS for x in loads)
        return bool(b.translation.shadows.types and (wait.flags or on_shadow))

    has_flag = {wait.loop.id: bool(wait.flags) for wait in found if needs_refresh(wait)}

    def rule(loop: s.Stmt) -> s.Stmt:
        if not isinstance(loop, s.For | s.While) or loop.id not in has_flag:
            return loop
        head = refresh(b, loop.loc, has_flag=has_flag[loop.id])
        return replace(loop, body=s.Block((*head, *loop.body.body)))

    return rewrite_statements(body, rule) if has_flag else body


class _InputPlacer:
    """Moves each `load_input` ahead of the loops that do not wait, and drops those that repeat."""

    def __init__(self, waiting: set[str], used: set[str]) -> None:
        self._waiting, self._used = waiting, used

    def block(self, block: s.Block, known: dict[Expr, Var]) -> s.Block:
        """Return the block, rewritten. `known` has the variable that holds each input's value."""
        body: list[s.Stmt] = []
        for stmt in block.body:
            if self._may_wait(stmt):
                inherited = {} if isinstance(stmt, s.For | s.While) else known
                body.append(self._inside(stmt, inherited))
                known = {}
                continue
            for call in _loads(stmt):
                if call.args[0] not in known and call.results[0].name in self._used:
                    var = Var(f"{call.results[0].name}.latest", type=call.results[0].type)
                    body.append(replace(call, results=(var,), variables=()))
                    known = known | {call.args[0]: var}
            body.append(self._without_loads(stmt, known))
        return replace(block, body=tuple(body))

    def _inside(self, stmt: s.Stmt, known: dict[Expr, Var]) -> s.Stmt:
        if isinstance(stmt, s.Block):
            return self.block(stmt, known)
        return stmt.map_children(lambda x: self.block(x, known) if isinstance(x, s.Block) else x)

    def _may_wait(self, stmt: s.Stmt) -> bool:
        if isinstance(stmt, s.For | s.While):
            loops = (x for x in statements(stmt) if isinstance(x, s.For | s.While))
            return any(loop.id in self._waiting for loop in loops)
        if isinstance(stmt, s.Call):
            return not stmt.foreign
        return any(self._may_wait(x) for x in stmt.children if isinstance(x, s.Stmt))

    @staticmethod
    def _without_loads(stmt: s.Stmt, known: dict[Expr, Var]) -> s.Stmt:
        def rule(inner: s.Stmt) -> s.Stmt:
            if not (isinstance(inner, s.Call) and is_intrinsic(inner, Intrinsic.LOAD_INPUT)):
                return inner
            (var,) = inner.results
            return s.Let(var, known.get(inner.args[0]) or Const(0, type=var.type), loc=inner.loc)

        return rewrite_statements(stmt, rule)
