"""Emits the IR of one function, and knows where in the source and in the IR it stands."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, NoReturn, TypeVar, cast

from tilery.abi.signature import Reference
from tilery.errors import CompileError
from tilery.frontend.core.drafts import Compound, Draft
from tilery.frontend.core.values import Value
from tilery.ir.build import FALSE, TRUE
from tilery.ir.expressions import Binary, Buffer, Const, Expr, Load, Op, Var
from tilery.ir.statements import Allocate, Block, Check, For, If, Let, Stmt, Store
from tilery.ir.types import INDEX, Type
from tilery.ir.visit import walk
from tilery.location import Location

if TYPE_CHECKING:
    from tilery.frontend.core.translation import Translation
    from tilery.frontend.core.variables import Binding, Home, Variable
    from tilery.frontend.interpreter.frame import Frame

V = TypeVar("V", bound=Value)


class Unreachable(Exception):
    """The path that is being translated has ended: it raised, returned or jumped."""


class Mode(NamedTuple):
    """The options that a decorated helper keeps when it is inlined."""

    fastmath: bool
    numpy_errors: bool  # division by zero and `math` give NumPy's values instead of raising


class Builder:
    def __init__(self, translation: Translation, loc: Location, mode: Mode) -> None:
        self.translation = translation
        self.start = self.loc = loc
        self.mode = mode
        self.root = self.draft = Draft(is_block=True)
        self.prologue = self.slot()  # for what the whole function must see
        self.source_variables: tuple[tuple[str, Expr], ...] = ()
        self.frames: dict[
            tuple[str, Location | None], Frame
        ] = {}  # by name and caller; see `stops`
        self.bindings: dict[Variable, Binding] = {}
        self.homes: list[Home] = []
        self.loop_homes: dict[Variable, Home] = {}  # of the variables that open loops carry
        self.site = 0  # tells apart the times that one piece of source is translated
        self.inlining: list[Hashable] = []  # the calls that are open, with their types
        self.captured: dict[Reference, tuple[Value, tuple[Var, ...]]] = {}
        self.extents: set[Var] = set()
        self.is_short: dict[Expr, bool] = {}  # of those extents, where their sigs say
        self.loop_depth = 0
        self.inherited_depth: int | None = None  # in a recursive function, that of its arguments
        self.unroll_up_to = 0  # iterations of any loop, while its items are made into a tuple
        self.carries_flags = False  # some loop has a variable whose type changes
        self.copies = 1  # of the code at hand, which unrolled loops make
        self.may_be_numpy = False  # the Python number at hand shares a variable with NumPy's
        self._definitions: dict[Expr, Expr] = {}
        self._serials: dict[str, int] = {}
        self._suffixes: dict[str, int] = {}
        self._history: list[tuple[str, str, int]] = []

    # Names

    def fresh(self, stem: str, type_: Type = INDEX, *, lasting: bool = False) -> Var:
        """A variable with a name of its own. A lasting one is not given back by `rewind`."""
        start = suffix = self._suffixes.get(stem, 0)
        while (name := f"{stem}_{suffix}" if suffix else stem) in self._serials:
            suffix += 1
        self._suffixes[stem] = suffix + 1
        self._serials[name] = -1 if lasting else len(self._history)
        if not lasting:
            self._history.append((name, stem, start))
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
        """A variable or constant for an expression, which is evaluated here."""
        if isinstance(value, Var | Const):
            return value
        var = self.fresh(stem, value.type)
        self.emit(Let(var, replace(value, loc=self.loc)))
        self._definitions[var] = value
        return var

    def definition(self, value: Expr) -> Expr:
        """What `let` was given for a variable, unless that read memory."""
        found = self._definitions.get(value, value)
        return value if any(isinstance(node, Load) for node in walk(found)) else found

    def share(self, value: V, stem: str = "t") -> V:
        """The same value, named so that it can be used often without copying its expressions."""
        named: dict[Expr, Expr] = {}

        def name(expr: Expr) -> Expr:
            if isinstance(expr, Var | Const):
                return expr
            if expr not in named:
                named[expr] = self.let(expr, stem)
            return named[expr]

        return cast(V, value.map_exprs(name))

    def arithmetic(self, op: Op, a: Expr, b: Expr) -> Expr:
        """An operation that the user wrote, and that `fastmath` may therefore relax."""
        relaxable = a.type.is_float and op in (Op.ADD, Op.SUB, Op.MUL, Op.DIV)
        return Binary(op, a, b, relaxed=self.mode.fastmath and relaxable)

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

    def check_math(self, condition: Expr, exception: type[BaseException], message: str) -> None:
        """A check that Python makes of a division or a function's argument, and NumPy does not."""
        if not self.mode.numpy_errors:
            self.check(condition, exception, message)

    def fail(self, exception: type[BaseException], text: str) -> NoReturn:
        """Python would raise here, so compiled code does too, if it gets here."""
        self.emit(Check(FALSE, exception, escaped(text)))
        raise Unreachable

    def refuse(self, message: str, hint: str) -> NoReturn:
        """Python would go on, but this cannot be compiled."""
        raise CompileError(message, self.loc, hint)

    # Places

    def slot(self) -> Draft:
        """An empty place here, to be filled later."""
        slot = Draft(self.draft)
        self.draft.items.append(slot)
        return slot

    @contextmanager
    def inside(self, draft: Draft | None = None) -> Iterator[Draft]:
        """Emit into a draft, or into a new one that the caller then places."""
        outer = self.draft, self.source_variables, self.loc
        self.draft = draft or Draft(self.draft)
        try:
            yield self.draft
        finally:
            self.draft, self.source_variables, self.loc = outer

    @contextmanager
    def within(self, step: Hashable) -> Iterator[None]:
        outer, sites = self.site, self.translation.sites
        self.site = sites.setdefault((outer, step), len(sites) + 1)
        try:
            yield
        finally:
            self.site = outer

    def loop_id(self, name: str) -> str:
        return f"{name}@{self.loc.line}"

    @contextmanager
    def loop(self, stop: Expr, start: Expr | None = None, name: str = "i") -> Iterator[Var]:
        """A `For` whose body assigns no source variable; `control.repeat` makes the others."""
        counter = self.fresh(name)
        head = For(counter, start or Const(0), stop, Block(), id=self.loop_id(name))
        with self._body(head, "body"):
            yield counter

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        """An `If` whose body assigns no source variable; `control.branch` makes the others."""
        with self._body(If(condition, Block()), "then"):
            yield

    @contextmanager
    def _body(self, head: Stmt, field: str) -> Iterator[None]:
        body = Draft(self.draft)
        self.emit_compound(head, **{field: body})
        try:
            with self.inside(body):
                yield
        except Unreachable:
            pass


def escaped(text: str) -> str:
    """Text as the message of a `Check`, which is a format."""
    return text.replace("{", "{{").replace("}", "}}")
