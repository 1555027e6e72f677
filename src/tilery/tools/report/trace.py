"""Steps through a function's loops for small sizes, to see in which order its stores run."""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import dataclass

from tilery.analysis.integers.constants import evaluate
from tilery.ir.expressions import Buffer, Const, Expr, Load, ThreadCount, Var
from tilery.ir.statements import Allocate, For, If, Let, Stmt, Store
from tilery.ir.types import INDEX
from tilery.ir.visit import children, statements, walk
from tilery.location import Location

MAX_STEPS = 60_000

Element = tuple[Buffer, tuple[object, ...]]


class TooLongError(Exception):
    """The loops do not shrink with the sizes."""


@dataclass(frozen=True, eq=False)
class Event:
    """One run of a store."""

    loc: Location | None
    variables: Mapping[str, int]  # These are the source's variables.
    loops: tuple[tuple[For, int], ...]  # These lie around it, each with its counter's value.
    reads: tuple[Element, ...]  # These were read since the store before.
    write: Element | None


def _is_bookkeeping(store: Store) -> bool:
    """Return whether it sets one of the optimiser's own cells, such as the size of a task."""
    return store.loc is None and not store.indices and store.buffer.type == INDEX


class Tracer:
    """Records the stores that run. Every guard passes, and both sides of a branch on data run."""

    def __init__(self, values: Mapping[Expr, Const], wanted: Container[Location | None]) -> None:
        self.events: list[Event] = []
        self.values: dict[str, Const | None] = {
            var.name: value for var, value in values.items() if isinstance(var, Var)
        }
        self._wanted = wanted
        self._steps = 0
        self._reads: list[Element] = []
        self._copies: dict[Buffer, int] = {}
        self._cells: dict[Buffer, Const | None] = {}
        self._matters: dict[int, bool] = {}
        self._loads: dict[int, list[Load]] = {}

    def run(self, stmt: Stmt, loops: tuple[tuple[For, int], ...] = ()) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise TooLongError
        match stmt:
            case Let(var, value):
                self._read(value)
                self.values[var.name] = evaluate(value, self._known)
            case Allocate(buffer):
                self._copies[buffer] = self._steps
            case _ if not self._holds_wanted(stmt):
                pass
            case Store(cell, _, value) if _is_bookkeeping(stmt):
                self._cells[cell] = evaluate(value, self._known)
            case Store(value=value):
                self._read(value)
                shown = ((name, self._number(expr)) for name, expr in stmt.variables)
                variables = {name: n for name, n in shown if n is not None}
                reads, self._reads = tuple(self._reads), []
                self.events.append(Event(stmt.loc, variables, loops, reads, self._element(stmt)))
            case For(var, start, stop, body, step):
                first, last = self._number(start), self._number(stop)
                for n in range(first, last, step) if first is not None and last is not None else ():
                    self.values[var.name] = Const(n)
                    self.run(body, (*loops, (stmt, n)))
            case If(condition, then, otherwise):
                holds = True if stmt.guard else self._number(condition)
                for side in (then, otherwise) if holds is None else [then if holds else otherwise]:
                    self.run(side, loops)
            case _:
                for child in children(stmt):
                    if isinstance(child, Stmt):
                        self.run(child, loops)

    def _holds_wanted(self, stmt: Stmt) -> bool:
        if id(stmt) not in self._matters:
            stores = (inner for inner in statements(stmt) if isinstance(inner, Store))
            self._matters[id(stmt)] = any(
                store.loc in self._wanted or _is_bookkeeping(store) for store in stores
            )
        return self._matters[id(stmt)]

    def _known(self, expr: Expr) -> Const | None:
        if isinstance(expr, Var):
            return self.values.get(expr.name)
        if isinstance(expr, Load):
            return self._cells.get(expr.buffer)
        return Const(1) if isinstance(expr, ThreadCount) else None

    def _number(self, expr: Expr) -> int | None:
        value = None if expr.type.is_float else evaluate(expr, self._known)
        return int(value.value) if value else None

    def _element(self, node: Load | Store) -> Element | None:
        indices = tuple(map(self._number, node.indices))
        return None if None in indices else (node.buffer, (self._copies.get(node.buffer), *indices))

    def _read(self, value: Expr) -> None:
        if id(value) not in self._loads:
            self._loads[id(value)] = [node for node in walk(value) if isinstance(node, Load)]
        self._reads += filter(None, map(self._element, self._loads[id(value)]))
