"""Separates what one iteration of a loop does to its state from all that needs no state.

    if mask[i]:                 gather:  m = mask[i]
        s = s + 2 * x[i]    ->           t = 2 * (x[i] if in_range(i, n) else 0)
        out[i] = s              update:  s = select(m, s + t, s)

Invocations can then gather for all iterations at once. An update is a pure expression, in which
equal values have one name. The state is in cells, or in elements of arrays, the *tables*.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tilery.analysis.aliasing import Declarations
from tilery.analysis.effects import effects
from tilery.analysis.integers.linear import Linear
from tilery.ir.build import FALSE, TRUE, all_of, and_, const, in_range, not_, or_, when
from tilery.ir.expressions import Buffer, Expr, Load, Select, Var
from tilery.ir.names import Names
from tilery.ir.statements import (
    Allocate,
    Block,
    Check,
    Exit,
    For,
    If,
    Label,
    Labelled,
    Let,
    Stmt,
    Store,
    While,
)
from tilery.ir.types import BOOL, Type
from tilery.ir.visit import free_vars, map_children, statements, substitute, walk
from tilery.schedule.transforms.promote import into_cells

_MAX_NODES = 400  # A larger expression of the state counts as unknown.
_UNKNOWN = "#unknown"

_Cells = dict[Buffer, Expr]


class ArrayStore(NamedTuple):
    """A store to an array that is no table. It runs only if `path` holds."""

    path: Expr
    element: Load


@dataclass(frozen=True)
class Site:
    """A run of accesses to one element of a table. Its value is in the state's cell meanwhile."""

    element: Load
    cell: Buffer


class Recurrence:
    """The analysis of one loop body."""

    def __init__(
        self,
        body: Block,
        state: Collection[Buffer],
        counters: Collection[Var],
        declarations: Declarations,
        names: Names,
        *,
        gathers_stores: bool = False,
    ) -> None:
        """With `gathers_stores`, the gather also makes the stores that need no state."""
        self.definitions: dict[Expr, Expr] = {}  # These are the gather's pure lets.
        self.sites: list[Site] = []
        self.stores: list[ArrayStore] = []
        self.state_checks: list[Check] = []  # These always run, and the gather lacks them.
        self.is_complete = True  # The gather, the updates and those checks do all of the body.
        self._names, self._declarations, self._gathers_stores = names, declarations, gathers_stores
        self._private, self._written = effects(body).declares, effects(body).writes
        self._state, self._stale = set(state), set[Buffer]()
        self._varying = {counter.name for counter in counters}
        self._gather: list[Stmt] = []
        self._lets: dict[str, Expr] = {}
        self._numbered: dict[Expr, Var] = {}
        self._open: list[Site] = []
        self._cells: _Cells = {}
        self._path: Expr = TRUE
        self._exits: dict[Label, list[tuple[Expr, _Cells]]] = {}
        self._statement(body)

    def update(self, cell: Buffer) -> Expr:
        """Return a cell's value after the iteration, in terms of the state before it."""
        return self._cells.get(cell, Load(cell))

    def is_free(self, expr: Expr) -> bool:
        """Return whether a value needs no state."""
        return not any(
            (isinstance(x, Var) and x.name == _UNKNOWN)
            or (isinstance(x, Load) and (x.buffer in self._state or x.buffer.rank))
            for x in walk(expr)
        )

    def is_invariant(self, expr: Expr) -> bool:
        """Return whether a value is the same in every iteration."""
        return self.is_free(expr) and self._varying.isdisjoint(free_vars(expr))

    def terms(self, *updates: Expr) -> list[Expr]:
        """Return the largest parts that need no state, and differ between iterations."""

        def parts(expr: Expr) -> Iterator[Expr]:
            if not self.is_free(expr):
                for child in expr.children:
                    assert isinstance(child, Expr)
                    yield from parts(child)
            elif not self.is_invariant(expr):
                yield expr

        return list(dict.fromkeys(term for update in updates for term in parts(update)))

    def gather(self, *wanted: Expr) -> list[Stmt]:
        """Return the code that computes these values, and makes the checks that need no state."""
        names, buffers = set(free_vars(*wanted)), set[Buffer]()
        kept: list[Stmt] = []
        for stmt in reversed(self._gather):
            found = effects(stmt)
            changed = {*found.writes, *found.declares}
            shows = found.checks or not all(x in self._private for x in found.writes if x.rank)
            if shows or changed & buffers or (isinstance(stmt, Let) and stmt.var.name in names):
                kept.append(stmt)
                names |= found.names
                buffers.update(found.uses)
        return kept[::-1]

    def _statement(self, stmt: Stmt) -> None:
        match stmt:
            case _ if self._path == FALSE:
                pass
            case Block(body):
                for inner in body:
                    self._statement(inner)
            case Let(var, value):
                self._lets[var.name] = self._value(value)
            case Allocate(buffer, ()):
                self._cells[buffer] = const(0, buffer.type)
            case Allocate():
                self._gather.append(stmt)
            case Store():
                self._store(stmt)
            case Check():
                self._check(stmt)
            case If():
                self._branch(stmt)
            case Labelled(label, body) if any(label in effects(x).exits for x in _loops(body)):
                self._loop(stmt)
            case Labelled(label, body):
                entry, self._exits[label] = self._path, []
                self._statement(body)
                for path, cells in reversed(self._exits.pop(label)):
                    self._cells = (
                        cells if self._path == FALSE else self._merged(path, cells, self._cells)
                    )
                    self._path = self._number(or_(path, self._path))
                self._path = self._path if effects(stmt).jumps else entry
            case Exit(label):
                self._exits[label].append((self._path, dict(self._cells)))
                self._path = FALSE
            case For() | While():
                self._loop(stmt)

    def _branch(self, stmt: If) -> None:
        condition, entry, cells = self._value(stmt.condition), self._path, self._cells
        sides = []
        for test, side in (condition, stmt.then), (self._number(not_(condition)), stmt.otherwise):
            self._path = test if entry == TRUE else self._number(and_(entry, test))
            self._cells = dict(cells)
            self._statement(side)
            if self._path != FALSE:
                sides.append((self._path, self._cells))
        if len(sides) < 2:
            self._path, self._cells = sides[0] if sides else (FALSE, cells)
            return
        (first, then), (second, otherwise) = sides
        self._cells = self._merged(condition, then, otherwise)
        self._path = self._number(or_(first, second)) if effects(stmt).jumps else entry

    def _merged(self, condition: Expr, then: _Cells, otherwise: _Cells) -> _Cells:
        merged = otherwise | then
        for cell, value in merged.items():
            unset = Load(cell) if cell in self._state else value
            a, b = then.get(cell, unset), otherwise.get(cell, unset)
            merged[cell] = a if a == b else self._number(Select(condition, a, b))
        return merged

    def _check(self, stmt: Check) -> None:
        check = map_children(stmt, self._value)
        if all(map(self.is_free, (self._path, check.condition, *check.values))):
            self._gather.append(when(self._path, check))
        elif self._path == TRUE:
            self.state_checks.append(check)
        else:
            self.is_complete = False

    def _store(self, stmt: Store) -> None:
        buffer, value = stmt.buffer, self._value(stmt.value)
        element = Load(buffer, tuple(map(self._value, stmt.indices)))
        if not buffer.rank:
            self._cells[buffer] = value
        elif buffer in self._state:
            self._cells[self._site(element).cell] = value
        else:
            self.stores.append(ArrayStore(self._path, element))
            is_free = all(map(self.is_free, (self._path, value, *element.indices)))
            if is_free and self._is_safe and self._may_store(buffer):
                self._gather.append(when(self._path, Store(buffer, element.indices, value)))
                self._forget(buffer)
            else:
                self._lose(buffer)

    def _loop(self, loop: Stmt) -> None:
        """Copy an inner loop into the gather if it needs no state. Else its results are unknown."""
        found = effects(loop)
        lets = {name: self._lets[name] for name in free_vars(loop) if name in self._lets}
        cells = {x: self._cells[x] for x in found.outer(found.uses) if x in self._cells}
        written = found.outer(found.writes)
        is_free = (
            all(map(self.is_free, (self._path, *lets.values(), *cells.values())))
            and found.uses.keys().isdisjoint(self._state | self._stale)
            and all(self._may_store(x) for x in written if x.rank)
        )
        for store in statements(loop):
            if isinstance(store, Store) and store.indices and store.buffer in written:
                indices = (
                    _unknown(x.type)
                    if effects(x).reads or not found.binds.isdisjoint(free_vars(x))
                    else self._value(x)
                    for x in store.indices
                )
                self.stores.append(ArrayStore(self._path, Load(store.buffer, tuple(indices))))
        if is_free and self._is_safe and not found.jumps:
            copies = {cell: Buffer(cell.name, cell.type) for cell in cells}
            for cell, copy in copies.items():
                self._gather += Allocate(copy), Store(copy, (), cells[cell])
            copied = into_cells(loop, {(cell, ()): copy for cell, copy in copies.items()})
            self._gather.append(when(self._path, substitute(copied, lets)))
            for buffer in written:
                self._forget(buffer)
                if not buffer.rank:
                    self._cells[buffer] = self._named(Load(copies[buffer]))
            return
        self.is_complete = False
        for buffer in written:
            self._lose(buffer)
        for label in found.exits:
            self._path = _unknown(BOOL)
            self._exits[label].append((self._path, dict(self._cells)))

    @property
    def _is_safe(self) -> bool:
        """Whether the gather has made every check so far, on which an access may rest."""
        return self.is_complete and not self.state_checks

    def _may_store(self, buffer: Buffer) -> bool:
        return self._gathers_stores or buffer in self._private

    def _forget(self, buffer: Buffer) -> None:
        loads = [x for x in self._numbered if isinstance(x, Load) and x.buffer is buffer]
        for load in loads:
            del self._numbered[load]

    def _lose(self, buffer: Buffer) -> None:
        """Note a store that the gather does not make."""
        self.is_complete = False
        if buffer.rank:
            self._stale.add(buffer)
        else:
            self._cells[buffer] = _unknown(buffer.type)

    def _site(self, element: Load) -> Site:
        for site in self._open:
            if site.element == element:
                return site
        self._open = [x for x in self._open if _are_apart(x.element, element)]
        site = Site(element, Buffer(element.buffer.name, element.type))
        self.sites.append(site)
        self._open.append(site)
        self._state.add(site.cell)
        return site

    def _value(self, expr: Expr) -> Expr:
        if isinstance(expr, Var):
            return self._lets.get(expr.name, expr)
        expr = map_children(expr, self._value)
        if not isinstance(expr, Load):
            return self._number(expr)
        if not expr.indices:
            return self.update(expr.buffer)
        if expr.buffer in self._state:
            return self.update(self._site(expr).cell)
        if expr.buffer in self._stale:
            return _unknown(expr.type)
        if not all(map(self.is_free, expr.indices)):
            return expr if self._path == TRUE else _unknown(expr.type)
        if expr not in self._numbered:
            is_reached = self._path == TRUE and self._is_safe
            self._numbered[expr] = self._named(expr if is_reached else self._speculated(expr))
            if expr.buffer not in self._written:
                self.definitions[self._numbered[expr]] = expr
        return self._numbered[expr]

    def _speculated(self, load: Load) -> Load:
        """Read an element, if it exists, that the iteration itself may not reach."""
        cell = Buffer(load.buffer.name, load.type)
        self._gather += Allocate(cell), Store(cell, (), const(0, load.type))
        self._gather.append(when(self.exists(load), Store(cell, (), load)))
        return Load(cell)

    def exists(self, element: Load) -> Expr:
        declaration = self._private.get(element.buffer) or self._declarations[element.buffer]
        return all_of(map(in_range, element.indices, declaration.shape))

    def _number(self, expr: Expr) -> Expr:
        """Return the name of a value, if it needs no state and differs between iterations."""
        if expr.node_count > _MAX_NODES:
            return _unknown(expr.type)
        if not self.is_free(expr) or self.is_invariant(expr):
            return expr
        if expr not in self._numbered:
            self._numbered[expr] = self._named(expr)
            self.definitions[self._numbered[expr]] = expr
        return self._numbered[expr]

    def _named(self, value: Expr) -> Var:
        var = self._names.fresh("term", value.type)
        self._varying.add(var.name)
        self._gather.append(Let(var, value))
        return var


def is_pure(update: Expr) -> bool:
    """Return whether an update is known, and reads no array at a place that the state decides."""
    return is_known(update) and not any(x.rank for x in effects(update).reads)


def is_known(update: Expr) -> bool:
    return _UNKNOWN not in free_vars(update)


def replaced(expr: Expr, values: Mapping[Expr, Expr]) -> Expr:
    """Return the expression with other values in place of its outermost parts among these."""
    return values.get(expr) or map_children(expr, lambda part: replaced(part, values))


def _loops(code: Stmt) -> Iterator[Stmt]:
    return (stmt for stmt in statements(code) if isinstance(stmt, For | While))


def _unknown(type_: Type) -> Var:
    return Var(_UNKNOWN, type=type_)


def _are_apart(a: Load, b: Load) -> bool:
    pairs = zip(a.indices, b.indices, strict=False)
    gaps = (Linear.of(x) - Linear.of(y) for x, y in pairs)
    return a.buffer is not b.buffer or any(gap.constant and not gap.terms for gap in gaps)
