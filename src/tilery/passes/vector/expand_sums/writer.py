"""Collects the statements of one sum."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from tilery.ir.build import TRUE, const
from tilery.ir.expressions import Buffer, Const, Expr, Load, Var
from tilery.ir.names import Names
from tilery.ir.statements import Allocate, Block, For, If, Let, Stmt, Store
from tilery.ir.types import Type
from tilery.location import Location


class SumWriter:
    """An element that can be set is known by its `Load`."""

    def __init__(self, names: Names, loc: Location | None) -> None:
        self.names, self._loc = names, loc
        self._out: list[Stmt] = []

    def finish(self) -> Block:
        return Block(tuple(self._out), loc=self._loc)

    def emit(self, stmt: Stmt) -> None:
        self._out.append(replace(stmt, loc=self._loc))

    def let(self, stem: str, value: Expr) -> Expr:
        if isinstance(value, Const | Var):
            return value
        self.emit(Let(var := self.names.fresh(stem, value.type), value))
        return var

    def array(self, name: str, type_: Type, length: int) -> Buffer:
        self.emit(Allocate(buffer := Buffer(name, type_, 1), (Const(length),)))
        return buffer

    def cell(self, name: str, initial: Expr) -> Load:
        self.emit(Allocate(buffer := Buffer(name, initial.type)))
        self.set(Load(buffer), initial)
        return Load(buffer)

    def set(self, element: Load, value: Expr) -> None:
        self.emit(Store(element.buffer, element.indices, value))

    @contextmanager
    def loop(self, stem: str, start: Expr, stop: Expr, **fields: Any) -> Iterator[Var]:
        """Make what is written meanwhile the body of a `For` with these further fields."""
        counter = self.names.fresh(stem)
        with self._inside(lambda body: For(counter, start, stop, body, **fields)):
            yield counter

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        with self._inside(lambda body: If(condition, body)):
            yield

    def choose(
        self,
        type_: Type,
        condition: Expr | None,
        then: Callable[[], Expr],
        otherwise: Callable[[], Expr],
    ) -> Expr:
        """Return the value that one of two functions writes. None is a condition that fails."""
        if condition is None or condition == TRUE:
            return otherwise() if condition is None else then()
        result, sides = self.cell("total", const(0, type_)), []
        for side in (then, otherwise):
            with self._inside(lambda body: body):
                self.set(result, side())
            sides.append(Block((self._out.pop(),)))
        self.emit(If(condition, *sides))
        return result

    @contextmanager
    def _inside(self, compound: Callable[[Block], Stmt]) -> Iterator[None]:
        outer, self._out = self._out, []
        yield
        body, self._out = self.finish(), outer
        self.emit(compound(body))
