"""Emits the statements of one IR function. It knows nothing of Python's values or variables."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NoReturn

from tilery.errors import CompileError
from tilery.frontend.core.drafts import Compound, Draft
from tilery.ir.build import FALSE, TRUE
from tilery.ir.expressions import Buffer, Const, Expr, Load, Var
from tilery.ir.statements import Allocate, Block, Check, For, If, Let, Stmt, Store
from tilery.ir.types import INDEX, Type
from tilery.ir.visit import walk
from tilery.location import Location
from tilery.syntax.limits import MAX_OPERATIONS, too_large

_BEFORE_VOWEL = re.compile(r"\ba (?=[aeioAEIO])")  # A message puts "a" before any type's name.


class Unreachable(Exception):
    """The path that is being translated has ended: it raised, returned or jumped."""


class Emitter:
    def __init__(self, loc: Location) -> None:
        self.start = self.loc = loc
        self.root = self.draft = Draft(is_block=True)
        self.prologue = self.placeholder()  # This is for what the whole function must see.
        self.source_variables: tuple[tuple[str, Expr], ...] = ()
        self.raw_depth = 0  # So many bodies of `loop` and `when` are open.
        self._definitions: dict[Expr, Expr] = {}
        self._serials: dict[str, int] = {}
        self._suffixes: dict[str, int] = {}
        self._history: list[tuple[str, str, int]] = []

    # Names

    def fresh(self, stem: str, type_: Type = INDEX, *, lasting: bool = False) -> Var:
        """Return a variable with a name of its own. A lasting one is not given back by `rewind`."""
        start = suffix = self._suffixes.get(stem, 0)
        while (name := f"{stem}_{suffix}" if suffix else stem) in self._serials:
            suffix += 1
        self._suffixes[stem] = suffix + 1
        self._serials[name] = -1 if lasting else len(self._history)
        if not lasting:
            self._history.append((name, stem, start))
            if len(self._history) > MAX_OPERATIONS:  # Each operation's result has a name.
                raise too_large(self.start.function, self.loc, expanded=True)
        var = Var(name, type=type_)
        self._definitions.pop(var, None)
        return var

    def mark(self) -> int:
        return len(self._history)

    def rewind(self, mark: int) -> None:
        """Give back the names since a mark, so that the same code comes out the same again."""
        while len(self._history) > mark:
            name, stem, self._suffixes[stem] = self._history.pop()
            del self._serials[name]

    def predates(self, var: Var, mark: int) -> bool:
        return self._serials[var.name] < mark

    def is_lasting(self, var: Var) -> bool:
        """Return whether it is a parameter or another variable that the whole function sees."""
        return self.predates(var, 0)

    # Statements

    def located(self, stmt: Stmt) -> Stmt:
        return replace(stmt, loc=self.loc, variables=self.source_variables)

    def emit(self, stmt: Stmt) -> None:
        self.draft.items.append(self.located(stmt))

    def emit_compound(self, head: Stmt, **bodies: Draft) -> None:
        for body in bodies.values():
            body.is_block = True
        self.draft.items.append(Compound(self.located(head), bodies))

    def let(self, value: Expr, stem: str = "t") -> Expr:
        """Return a variable or constant for an expression, which is evaluated here."""
        if isinstance(value, (Var, Const)):
            return value
        var = self.fresh(stem, value.type)
        located = replace(value, loc=self.loc)
        self.draft.items.append(Let(var, located, loc=self.loc, variables=self.source_variables))
        self._definitions[var] = value
        return var

    def definition(self, value: Expr) -> Expr:
        """Return what `let` was given for a variable, unless that read memory."""
        found = self._definitions.get(value, value)
        return value if any(isinstance(node, Load) for node in walk(found)) else found

    def cell(self, name: str, initial: Expr) -> Buffer:
        buffer = Buffer(name, initial.type)
        self.emit(Allocate(buffer))
        self.emit(Store(buffer, (), initial))
        return buffer

    def load(self, buffer: Buffer, *indices: Expr) -> Expr:
        return self.let(Load(buffer, indices))

    # Failures

    def check(
        self, condition: Expr, exception: type[BaseException], message: str, *values: Expr
    ) -> None:
        """Raise at run time unless the condition holds. The values fill the message's `{}`s."""
        if condition != TRUE:
            self.emit(Check(condition, exception, message, values))
        if condition == FALSE:
            raise Unreachable

    def fail(self, exception: type[BaseException], text: str) -> NoReturn:
        """Raise at run time, as Python would if it got here. This ends the path."""
        self.emit(Check(FALSE, exception, escaped(text)))
        raise Unreachable

    def refuse(self, message: str, hint: str) -> NoReturn:
        """Raise CompileError, where Python would go on but this cannot be compiled."""
        raise CompileError(_BEFORE_VOWEL.sub("an ", message), self.loc, hint)

    # Places

    def placeholder(self) -> Draft:
        """Return an empty place here, to be filled later."""
        place = Draft(self.draft)
        self.draft.items.append(place)
        return place

    @contextmanager
    def inside(self, draft: Draft | None = None) -> Iterator[Draft]:
        """Emit into a draft, or into a new one that the caller then places."""
        outer = self.draft, self.source_variables, self.loc
        self.draft = draft or Draft(self.draft)
        try:
            yield self.draft
        finally:
            self.draft, self.source_variables, self.loc = outer

    def loop_id(self, name: str) -> str:
        return f"{name}@{self.loc.line}"

    @contextmanager
    def loop(
        self, stop: Expr, start: Expr | None = None, name: str = "i", **fields: Any
    ) -> Iterator[Var]:
        """Emit a `For` whose body assigns no source variable; `control.repeat` makes the others."""
        counter = self.fresh(name)
        head = For(counter, start or Const(0), stop, Block(), id=self.loop_id(name), **fields)
        with self._body(head, "body"):
            yield counter

    @contextmanager
    def when(self, condition: Expr, *, rare: bool = False) -> Iterator[None]:
        """Emit an `If` whose body assigns no source variable; `control.branch` makes the others."""
        with self._body(If(condition, Block(), rare=rare), "then"):
            yield

    @contextmanager
    def _body(self, head: Stmt, field: str) -> Iterator[None]:
        body = Draft(self.draft)
        self.emit_compound(head, **{field: body})
        self.raw_depth += 1
        try:
            with self.inside(body):
                yield
        except Unreachable:
            pass
        finally:
            self.raw_depth -= 1


def escaped(text: str) -> str:
    """Return text as the message of a `Check`, which is a format."""
    return text.replace("{", "{{").replace("}", "}}")
