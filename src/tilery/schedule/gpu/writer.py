"""Writes the statements of a shader, or of the host's code around it, one after another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tilery.ir.build import TRUE, Operand, block, const
from tilery.ir.expressions import Buffer, Const, Expr, Load, Var
from tilery.ir.grids import Fallible, Grid, Shared
from tilery.ir.names import Names
from tilery.ir.statements import Allocate, Block, For, If, Label, Labelled, Let, Stmt, Store, While
from tilery.ir.types import Type
from tilery.location import Location


class Writer:
    def __init__(self, names: Names, loc: Location | None) -> None:
        self.names, self._loc = names, loc
        self._body: list[Stmt] = []

    def finish(self) -> Block:
        return block(*self._body)

    def emit(self, *body: Stmt) -> None:
        self._body += body

    def let(self, stem: str, value: Expr) -> Expr:
        if isinstance(value, Const):
            return value
        var = self.names.fresh(stem, value.type)
        self.emit(Let(var, value, loc=self._loc))
        return var

    def cell(self, name: str, value: Expr) -> Load:
        """Declare a mutable scalar. Return what reads it."""
        cell = Buffer(name, value.type)
        self.emit(Allocate(cell), Store(cell, (), value))
        return Load(cell)

    def array(self, name: str, type_: Type, *shape: Operand) -> Buffer:
        buffer = Buffer(name, type_, len(shape))
        self.emit(Allocate(buffer, _indices(shape), loc=self._loc))
        return buffer

    def shared(self, name: str, type_: Type, *shape: int) -> Buffer:
        buffer = Buffer(name, type_, len(shape))
        self.emit(Shared(buffer, _indices(shape)))
        return buffer

    def assign(self, element: Load, value: Expr) -> None:
        self.emit(Store(element.buffer, element.indices, value, loc=self._loc))

    def assign_all(self, elements: Sequence[Load], values: Sequence[Expr]) -> None:
        """Compute all the values, and then store them."""
        for element, value in zip(elements, [self.let("new", x) for x in values], strict=True):
            self.assign(element, value)

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        with self._nested() as body:
            yield
        inner = block(*body)
        self.emit(inner if condition == TRUE else If(condition, inner, loc=self._loc))

    @contextmanager
    def loop(self, stem: str, stop: Operand, start: Operand = 0) -> Iterator[Var]:
        var = self.names.fresh(stem)
        with self._nested() as body:
            yield var
        first, end = _indices((start, stop))
        self.emit(For(var, first, end, block(*body), loc=self._loc))

    @contextmanager
    def repeat(self) -> Iterator[Label]:
        """Emit an endless loop. Yield the label that leaves it."""
        with self._nested() as body:
            yield (label := Label("break"))
        self.emit(Labelled(label, block(While(block(*body), loc=self._loc))))

    @contextmanager
    def fallible(self) -> Iterator[None]:
        with self._nested() as body:
            yield
        self.emit(Fallible(Label("iteration"), block(*body)))

    @contextmanager
    def grid(self, groups: Expr, size: int) -> Iterator[None]:
        with self._nested() as body:
            yield
        self.emit(Grid((groups, Const(1), Const(1)), size, block(*body), loc=self._loc))

    @contextmanager
    def _nested(self) -> Iterator[list[Stmt]]:
        outer, self._body = self._body, []
        yield self._body
        self._body = outer


def at(buffers: Sequence[Buffer], *indices: Operand) -> list[Load]:
    """Return the element at the same place in each buffer."""
    return [Load(buffer, _indices(indices)) for buffer in buffers]


def of_types(columns: Sequence[Buffer], values: Sequence[Expr]) -> list[Buffer]:
    """Return a different column for each value, of its type."""
    left = list(columns)
    return [left.pop([x.type for x in left].index(value.type)) for value in values]


def _indices(values: Sequence[Operand]) -> tuple[Expr, ...]:
    return tuple(x if isinstance(x, Expr) else const(x) for x in values)
