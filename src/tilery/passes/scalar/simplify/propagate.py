"""Walks forward, carrying along values, the contents of cells and the truth of conditions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from tilery.analysis.aliasing import Memory
from tilery.analysis.effects import effects
from tilery.ir import statements as s
from tilery.ir.build import not_
from tilery.ir.expressions import Binary, Buffer, Const, Expr, Load, Math, Op, OwnerOf, Select, Var
from tilery.ir.statements import Block, Stmt
from tilery.ir.visit import map_children, map_variables, statements
from tilery.passes.scalar.simplify.exits import without_exits
from tilery.passes.scalar.simplify.numbering import ValueNumbering
from tilery.passes.scalar.simplify.settled import Settled

_Cells = dict[Buffer, Expr]
_MAX_SPECULATED = 8  # A branch of so many statements may become selects.


class Propagation:
    """Writes code that has an atom for every operand; see `ValueNumbering`."""

    def __init__(
        self, function: s.Function, memory: Memory, aside: Block, settled: Settled
    ) -> None:
        self.values = ValueNumbering(function, memory, aside)
        self.worth_repeating = False  # It learnt something too late to use it.
        self.skipped: Settled = {}  # These stand in the output as they were.
        self._settled = settled
        self._memory = memory
        self._params = function.params
        self._reachable = True
        self._stored: list[Buffer] = []  # These are the scalars of all the stores so far, in order.
        self._at_exits: dict[s.Label, list[_Cells]] = {}

    def block(self, block: Block, *, given: tuple[Expr, bool] | None = None) -> Block:
        self._reachable = True
        with self.values.nested() as output:
            if given:
                self.values.assume(*given)
            self._sequence(block.body)
        return Block(tuple(output), loc=block.loc)

    def _sequence(self, body: Iterable[Stmt]) -> None:
        for stmt in body:
            if self._reachable and not (id(stmt) in self._settled and self._skip(stmt)):
                self._statement(stmt)

    def _skip(self, stmt: Stmt) -> bool:
        """Write a settled statement as it is, unless its inputs have changed. Return whether."""
        values, found, cells = self.values, effects(stmt), self._memory.cells
        if isinstance(stmt, s.If) and not all(effects(x).falls_through for x in stmt.substatements):
            return False  # The code after it learns from its condition.
        known = (x for x in found.reads if x in values.cells and x not in found.writes)
        if not (cells.isdisjoint(known) and cells.isdisjoint(found.frees) and values.adopt(stmt)):
            return False
        values.forget_arrays()
        for buffer in filter(self._is_scalar, found.writes):
            values.cells.pop(buffer, None)
            self._stored.append(buffer)
        for label in found.exits:
            self._at_exits[label].append(dict(values.cells))
        self._reachable = found.falls_through
        self.skipped[id(stmt)] = stmt
        return True

    def _splice(self, block: Block) -> None:
        """Put a block's statements in its place. Its arrays are still freed where it ended."""
        output = self.values.output
        first = len(output)
        with self.values.old_names.nested():
            self._sequence(block.body)
        if self._reachable:
            freed = {stmt.buffer for stmt in output[first:] if isinstance(stmt, s.Free)}
            held = (stmt for stmt in output[first:] if isinstance(stmt, s.Allocate | s.Bind))
            output += [s.Free(x.buffer) for x in held if self._holds(x) and x.buffer not in freed]

    def _holds(self, declaration: s.Allocate | s.Bind) -> bool:
        if isinstance(declaration, s.Bind):
            return isinstance(declaration.owner, Var) and declaration.owner not in self._params
        return declaration.buffer not in self._memory.cells

    def _operand(self, child: Any) -> Any:
        if isinstance(child, s.Section):  # Its base must stay the buffer's address.
            return replace(child, indices=tuple(map(self.values.read, child.indices)))
        return child if isinstance(child, Stmt) else self.values.read(child)

    def _statement(self, old: Stmt) -> None:
        values = self.values
        values.site = stmt = map_variables(old, values.describe)
        match stmt:
            case s.Let(var, value):
                values.old_names[var.name] = values.read(value, var)
            case Block():
                self._splice(stmt)
            case s.Check():
                self._check(stmt)
            case s.If():
                self._if(replace(stmt, condition=values.read(stmt.condition)))
            case s.For():
                self._for(map_children(stmt, self._operand))
            case s.While():
                self._while(stmt)
            case s.Labelled():
                self._labelled(stmt)
            case s.Store():
                self._store(map_children(stmt, self._operand))
            case _:
                self._plain(map_children(stmt, self._operand))

    def _plain(self, stmt: Stmt) -> None:
        values = self.values
        match stmt:
            case s.Allocate(buffer, zeroed=True) if buffer in self._memory.cells:
                values.cells[buffer] = Const(0.0 if buffer.type.is_float else 0, type=buffer.type)
            case s.Free(buffer) if buffer in self._memory.cells:
                return
            case s.Call(results):
                stmt = replace(stmt, results=tuple(map(values.declare_result, results)))
                if (found := effects(stmt)).opaque or found.writes:
                    values.forget_arrays()
            case s.HostCall():
                values.forget_arrays()
            case s.Exit(label):
                self._at_exits[label].append(dict(values.cells))
        values.output.append(stmt)
        self._reachable = not isinstance(stmt, s.Exit | s.Return)

    def _check(self, check: s.Check) -> None:
        condition = self.values.read(check.condition)
        if not (isinstance(condition, Const) and condition.value):
            details = tuple(map(self.values.read, check.values))
            self._require(replace(check, condition=condition, values=details))

    def _require(self, check: s.Check) -> None:
        self.values.output.append(check)
        self.values.assume(check.condition, True)
        self._reachable = not isinstance(check.condition, Const)

    def _store(self, store: s.Store) -> None:
        values, buffer = self.values, store.buffer
        if isinstance(store.mask, Const):
            if not store.mask.value:
                return
            store = replace(store, mask=None)
        if buffer not in self._memory.cells:
            # An owner is remembered only to drop a repeated store; it is never forwarded.
            if self._is_scalar(buffer):
                if values.cells.get(buffer) == (owner := values.definition(store.value)):
                    return
                values.cells[buffer] = owner if isinstance(owner, OwnerOf) else store.value
            values.forget_arrays()
        elif values.cells.get(buffer) == store.value:
            return
        elif store.mask is not None or self._accumulates(store):
            values.cells.pop(buffer, None)
        else:
            values.cells[buffer] = store.value
        if self._is_scalar(buffer):
            self._stored.append(buffer)
        values.output.append(store)

    def _accumulates(self, store: s.Store) -> bool:
        """Return whether it is a reduction. That is not forwarded, so that it keeps its shape."""
        value, definition = self.values.definition(store.value), self.values.definition
        return isinstance(value, Binary) and Load(store.buffer) in map(
            definition, (value.a, value.b)
        )

    def _is_scalar(self, buffer: Buffer) -> bool:
        return not buffer.rank and buffer in self._memory.private

    def _join(self, before: _Cells, paths: Sequence[_Cells], first_store: int) -> None:
        """Go on where the paths meet, after code whose stores start at the given number."""
        self.values.cells, self._reachable = before, bool(paths)
        for cell in dict.fromkeys(self._stored[first_store:]) if paths else ():
            first, *others = (path.get(cell) for path in paths)
            if first and all(first == other for other in others) and self.values.in_scope(first):
                before[cell] = first
            else:
                before.pop(cell, None)

    def _if(self, stmt: s.If) -> None:
        values, condition = self.values, stmt.condition
        if isinstance(condition, Const) and not (stmt.attempt and condition.value):
            self._splice(stmt.then if condition.value else stmt.otherwise)
            return
        before, branches, paths = values.cells, [], {}
        first_store = len(self._stored)
        for branch, truth in ((stmt.then, True), (stmt.otherwise, False)):
            values.cells = dict(before)
            # A general version stays right for every input: its guard may yet be tightened.
            given = (condition, truth) if truth or not stmt.guard else None
            branches.append(self.block(branch, given=given))
            if self._reachable:
                paths[truth] = values.cells
        values.site = stmt = replace(stmt, then=branches[0], otherwise=branches[1])
        self._join(before, list(paths.values()), first_store)
        if len(paths) == 2 and self._as_selects(stmt, paths[True], paths[False]):
            return
        if len(paths) == 1 and self._as_check(stmt):
            return
        if stmt.otherwise.body and not stmt.then.body and not stmt.guard:
            opposite = values.make(not_(condition))
            stmt = replace(stmt, condition=opposite, then=stmt.otherwise, otherwise=stmt.then)
        values.output.append(stmt)
        if len(paths) == 1 and not stmt.guard:
            values.assume(condition, *paths)

    def _as_check(self, stmt: s.If) -> bool:
        """Write a check for a branch that only raises. Return whether it was one."""
        match stmt.then.body, stmt.otherwise.body:
            case ([s.Check(Const(0)) as check], []) | ([], [s.Check(Const(0)) as check]):
                passes = stmt.condition
                passes = self.values.make(not_(passes)) if stmt.then.body else passes
                if not (isinstance(passes, Const) and passes.value):
                    self._require(replace(check, condition=passes))
                return True
        return False

    def _as_selects(self, stmt: s.If, then: _Cells, otherwise: _Cells) -> bool:
        """Write selects for short branches that only set cells. Return whether they were such."""
        body = (*stmt.then.body, *stmt.otherwise.body)
        if len(body) > _MAX_SPECULATED:
            return False
        stores: dict[Buffer, s.Store] = {}
        for item in body:
            match item:
                case s.Store(buffer) if (
                    buffer in self._memory.cells and buffer in then and buffer in otherwise
                ):
                    stores[buffer] = item
                case s.Let(_, value) if _is_cheap(value):
                    pass
                case _:
                    return False
        for item in body:
            if isinstance(item, s.Let):
                self.values.emit(item)
        for buffer, store in stores.items():
            value = self.values.make(Select(stmt.condition, then[buffer], otherwise[buffer]))
            self.values.cells.pop(buffer, None)
            self._store(s.Store(buffer, (), value, loc=store.loc, variables=stmt.variables))
        return True

    def _for(self, loop: s.For) -> None:
        values, start, stop = self.values, loop.start, loop.stop
        if values.bounds.at_most(stop, start):
            return
        if values.bounds.at_most(stop, start, -loop.step) and values.bounds.at_most(start, stop, 1):
            with values.old_names.nested():
                values.old_names[loop.var.name] = start
                self._splice(loop.body)
            return
        changing, first_store = self._forget_changing(loop), len(self._stored)
        throughout = dict(values.cells)
        with values.nested():
            counter = values.declare_counter(loop.var, start, stop)
            body = self.block(loop.body)
        self.worth_repeating |= not changing.issubset(self._stored[first_store:])
        values.cells, self._reachable = throughout, True
        values.output.append(replace(loop, var=counter, body=body))

    def _while(self, loop: s.While) -> None:
        changing, first_store = self._forget_changing(loop), len(self._stored)
        body = self.block(loop.body)
        self.worth_repeating |= not changing.issubset(self._stored[first_store:])
        self.values.output.append(replace(loop, body=body))
        self._reachable = False

    def _forget_changing(self, loop: Stmt) -> set[Buffer]:
        """Forget the known cells that the loop may change, and return them."""
        cells = self.values.cells
        changing: set[Buffer] = set()
        self.values.forget_arrays()
        if not any(buffer in cells for buffer in effects(loop).writes):
            return changing
        for store in (stmt for stmt in statements(loop) if isinstance(stmt, s.Store)):
            is_same = isinstance(store.value, Const) and store.value == cells.get(store.buffer)
            if not is_same and store.buffer in cells:
                del cells[store.buffer]
                changing.add(store.buffer)
        return changing

    def _labelled(self, stmt: s.Labelled) -> None:
        if plain := without_exits(stmt):
            self._splice(plain)
            return
        before, self.values.cells = self.values.cells, dict(self.values.cells)
        paths = self._at_exits[stmt.label] = []
        first_store = len(self._stored)
        stmt = replace(stmt, body=self.block(stmt.body))
        self._join(before, [*paths, self.values.cells] if self._reachable else paths, first_store)
        self.worth_repeating |= without_exits(stmt) is not None
        self.values.output.append(stmt)


def _is_cheap(value: Expr) -> bool:
    """Return whether it may run speculatively. A load may need its branch to keep it in range."""
    if isinstance(value, Binary):
        return value.op not in (Op.DIV, Op.FLOORDIV, Op.MOD)
    return not isinstance(value, Load | Math)
