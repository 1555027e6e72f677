"""Finds the loops that another thread can end, and the shared values on which their exits depend.

A shared value is a captured number, or an element of the caller's whose subscripts are invariant.
It is a *flag* in a test that no iteration changes, as in `while not stop`, and a *bound* in any
other, as in `while error > tolerance`. A flag makes any loop wait. A bound is most often a mere
setting, and so makes a loop wait only if those around it merely repeat it: they could not run in
lanes in any case. No innermost loop that walks an array waits, since it soon ends.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from tilery.analysis.effects import effects
from tilery.analysis.strides import walks_memory
from tilery.ir import expressions as e
from tilery.ir import statements as s
from tilery.ir.intrinsics import Intrinsic, is_intrinsic
from tilery.ir.types import BOOL, INDEX
from tilery.ir.visit import operands
from tilery.location import Location

Loop = s.For | s.While
Shared = frozenset[e.Var | e.Load]
_NONE: Shared = frozenset()


class Wait(NamedTuple):
    loop: Loop
    values: Shared
    flags: Shared
    counted: Shared  # These bounds are compared with a counter.


class _Inputs(NamedTuple):
    """What a value is computed from."""

    varies: bool = False  # Iterations change it.
    values: Shared = _NONE
    flags: Shared = _NONE
    bounds: Shared = _NONE

    def join(self, other: _Inputs) -> _Inputs:
        return _Inputs(*(mine | its for mine, its in zip(self, other, strict=True)))  # type: ignore[operator]


def waits(
    function: s.Function,
    captured: Container[e.Var],
    is_callers: Callable[[e.Buffer], bool],
    raises: Container[Location | None],
) -> Iterator[Wait]:
    """Yield the loops that wait. `raises` are the places of the user's `raise` statements."""
    for loop, nest in _loops(function.body, None):
        found = effects(loop.body)
        if not (found.jumps or (raises and found.checks)):
            continue
        is_bounded = isinstance(loop, s.For) and walks_memory(loop)
        if is_bounded and not (found.has_loop or _calls_helper(loop)):
            continue
        tracer = _Tracer(loop, nest, captured, is_callers)
        inputs = tracer.joined(*_exit_conditions(loop, () if is_bounded else raises))
        for lookup in (tracer.joined(*call.args) for call in _lookups(loop.body)):
            inputs = inputs if lookup.varies else inputs.join(_Inputs(values=lookup.values))
        flags = inputs.flags - inputs.bounds
        if values := inputs.values if loop is nest else flags:
            yield Wait(loop, values, flags, tracer.counted() - flags)


def _lookups(stmt: s.Stmt) -> Iterator[s.Call]:
    """Yield the marks of tests of tables, but for those in loops. Each has a size and a key."""
    if isinstance(stmt, s.Call) and is_intrinsic(stmt, Intrinsic.NOTE_LOOKUP):
        yield stmt
    for child in stmt.children:
        if isinstance(child, s.Stmt) and not isinstance(child, s.For | s.While):
            yield from _lookups(child)


def _calls_helper(loop: Loop) -> bool:
    return any(isinstance(x, s.Call) and not x.foreign for x, _ in _guarded(loop.body, ()))


def _loops(stmt: s.Stmt, nest: Loop | None) -> Iterator[tuple[Loop, Loop]]:
    """Yield each loop, with the outermost one around it that is more than a repetition."""
    if isinstance(stmt, s.For | s.While):
        yield stmt, nest or stmt
        if isinstance(stmt, s.For) and stmt.var.name in effects(stmt.body).names:
            nest = nest or stmt
    for child in stmt.children:
        if isinstance(child, s.Stmt) and effects(child).has_loop:
            yield from _loops(child, nest)


def _guarded(
    stmt: s.Stmt, conditions: tuple[e.Expr, ...]
) -> Iterator[tuple[s.Stmt, tuple[e.Expr, ...]]]:
    """Yield each statement, with the conditions of the branches that lead to it or past it."""
    yield stmt, conditions
    if isinstance(stmt, s.If):
        conditions = (*conditions, stmt.condition)
    for child in stmt.children:
        if isinstance(child, s.Stmt):
            yield from _guarded(child, conditions)
            # What follows `if c: continue` runs only unless c holds.
            if isinstance(child, s.If) and effects(child).exits and len(conditions) < _MAX_GUARDS:
                conditions = (*conditions, child.condition)


_MAX_GUARDS = 16  # This keeps the walk linear.


def _exit_conditions(loop: Loop, raises: Container[Location | None]) -> Iterator[e.Expr]:
    outside = effects(loop.body).exits
    for stmt, conditions in _guarded(loop.body, ()):
        match stmt:
            case s.Check(condition) if stmt.loc in raises:
                yield from (*conditions, condition)
            case s.Exit(label) if label in outside:
                yield from conditions
            case s.Return():
                yield from conditions


class _Tracer:
    """Follows values back through one loop's statements."""

    def __init__(
        self,
        loop: Loop,
        nest: Loop,
        captured: Container[e.Var],
        is_callers: Callable[[e.Buffer], bool],
    ) -> None:
        self._effects, self._bound = effects(loop), effects(loop).binds
        self._is_while = isinstance(loop, s.While)
        self._captured, self._is_callers = captured, is_callers
        self._nest = self if nest is loop else _Tracer(nest, nest, captured, is_callers)
        self._definitions: dict[str, s.Let | s.Call] = {}
        self._stores: dict[e.Buffer, list[tuple[e.Expr, tuple[e.Expr, ...]]]] = {}
        self._known: dict[e.Expr, _Inputs] = {}
        for stmt, conditions in _guarded(loop.body, ()):
            match stmt:
                case s.Let(var):
                    self._definitions[var.name] = stmt
                case s.Call(results):
                    self._definitions |= {var.name: stmt for var in results}
                case s.Store(cell, (), value):
                    self._stores.setdefault(cell, []).append((value, conditions))

    def joined(self, *values: e.Expr) -> _Inputs:
        found = _Inputs()
        for value in values:
            if value not in self._known:
                self._known[value] = _Inputs(varies=True)  # It is carried, if it is met again.
                self._known[value] = self._classified(value)
            found = found.join(self._known[value])
        return found

    def counted(self) -> Shared:
        """Return the variables that the loop compares with a cell that moves by constant steps."""
        found: set[e.Var] = set()
        for stmt in self._definitions.values():
            if isinstance(stmt, s.Let) and isinstance(test := stmt.value, e.Binary):
                sides = self._resolved(test.a), self._resolved(test.b)
                if test.op in (e.Op.LT, e.Op.LE) and any(map(self._is_counter, sides)):
                    found.update(side for side in sides if isinstance(side, e.Var))
        return frozenset(found)

    def _is_counter(self, value: e.Expr) -> bool:
        def is_step(stored: e.Expr) -> bool:
            match self._resolved(stored):
                case e.Binary(e.Op.ADD | e.Op.SUB, old, e.Const()):
                    return self._resolved(old) == value
            return False

        stores = self._stores.get(value.buffer, []) if isinstance(value, e.Load) else []
        return value.type == INDEX and bool(stores) and all(is_step(x) for x, _ in stores)

    def _resolved(self, value: e.Expr) -> e.Expr:
        found = self._definitions.get(value.name) if isinstance(value, e.Var) else None
        return self._resolved(found.value) if isinstance(found, s.Let) else value

    def _classified(self, value: e.Expr) -> _Inputs:
        found = self._traced(value)
        if value.type == BOOL and not found.varies:
            return found._replace(flags=found.values)
        if isinstance(value, e.Binary) and value.a.type != BOOL:
            is_test = value.type == BOOL
            flags = found.flags if is_test else _NONE
            return found._replace(flags=flags, bounds=found.bounds | (found.values - flags))
        return found

    def _traced(self, value: e.Expr) -> _Inputs:
        match value:
            case e.Var() if value in self._captured:
                return _Inputs(values=frozenset({value}))
            case e.Var(name) if name in self._bound:
                return self._defined(value)
            case e.Load(buffer) if buffer.rank or self._is_callers(buffer):
                is_shared = self._is_fixed(value) and self._is_callers(buffer)
                return _Inputs(values=frozenset({value})) if is_shared else _Inputs(varies=True)
            case e.Load(cell):
                return self._stored(cell)
            case e.OwnerOf(buffer) if buffer.alias_set is not _ARRAYS:
                return _Inputs(varies=self._is_rebound(buffer))
        return self.joined(*(x for x in value.children if isinstance(x, e.Expr)))

    def _defined(self, var: e.Var) -> _Inputs:
        match self._definitions.get(var.name):
            case s.Let(_, value):
                return self.joined(value)
            case s.Call() as call if is_intrinsic(call, Intrinsic.LOAD_INPUT):
                return _Inputs(values=frozenset({var}))
            case s.Call(args=args, foreign=False) if var.type == BOOL:  # A helper makes the test.
                values = self.joined(*args).values
                return _Inputs(True, values, values)
        return _Inputs(varies=True)

    def _stored(self, cell: e.Buffer) -> _Inputs:
        """Follow a cell that holds a decision or a copy, but not one that holds a computation."""
        found = _Inputs(varies=cell in self._stores)
        for value, conditions in self._stores.get(cell, ()):
            if cell.type == BOOL or not self.joined(value).varies:
                found = found.join(self.joined(value, *conditions))
        return found

    def _is_fixed(self, load: e.Load) -> bool:
        """Return whether it is one element, which the loop does not write.

        A `for` may run in lanes, so its element must be the same throughout the nest.
        """
        scope = self if self._is_while else self._nest
        if load.buffer.alias_set is not _ARRAYS:  # Each access to an object has a view of its own.
            writes = self._effects.writes.items()
            stores = (
                x for view, found in writes if not view.is_apart_from(load.buffer) for x in found
            )
            is_moving = scope._is_rebound(load.buffer) or scope.joined(*load.indices).varies
            return not is_moving and self._key(load.indices) not in map(self._key, stores)
        declaration = self._nest._effects.declares.get(load.buffer)
        layout = operands(declaration) if declaration else ()
        if scope.joined(*load.indices).varies or self._nest.joined(*layout).varies:
            return False
        written = self._effects.writes.get(load.buffer, ())
        return self._key(load.indices) not in map(self._key, written)

    def _is_rebound(self, view: e.Buffer) -> bool:
        """Return whether a view of a list or a struct may be of another one in each iteration."""
        match self._effects.declares.get(view):
            case s.Bind(_, e.Var() as owner) if isinstance(load := self._resolved(owner), e.Load):
                is_variable = not load.buffer.rank
                return (
                    load.buffer in self._effects.writes if is_variable else not self._is_fixed(load)
                )
            case s.Bind(_, owner):
                return self.joined(owner).varies
        return view in self._effects.declares

    def _key(self, indices: tuple[e.Expr, ...]) -> tuple[e.Expr, ...]:
        """Return subscripts in a form that does not depend on the names of temporaries."""

        def expanded(value: e.Expr) -> e.Expr:
            found = self._definitions.get(value.name) if isinstance(value, e.Var) else None
            return found.value if isinstance(found, s.Let) else value

        return tuple(map(expanded, indices))


_ARRAYS = e.AliasSet.ARRAYS
