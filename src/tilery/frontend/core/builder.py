"""The state of one function's translation, which every part of the frontend is handed as `b`."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, NoReturn, Protocol, TypeVar, cast

from tilery.abi.references import Reference
from tilery.dialect import PYTHON, Dialect
from tilery.errors import FloatLimitError
from tilery.frontend.core.bindings import Binding, Home, Variable
from tilery.frontend.core.cast_errors import is_clean_cast
from tilery.frontend.core.emitter import Emitter
from tilery.frontend.core.rules import Rules, rules_of
from tilery.frontend.core.translation import Translation
from tilery.frontend.core.values import Value
from tilery.ir.expressions import Binary, Buffer, Cast, Const, Expr, Op, Var
from tilery.ir.statements import Check, Stmt, Store
from tilery.ir.visit import walk
from tilery.location import Location
from tilery.options import FloatErrors, Options

V = TypeVar("V", bound=Value)

# NumPy reports one of these errors where Python raises.
_LIKE_NUMPYS: dict[type, FloatErrors] = {
    ZeroDivisionError: FloatErrors.DIVIDE | FloatErrors.INVALID,
    ValueError: FloatErrors.DIVIDE | FloatErrors.INVALID,
    OverflowError: FloatErrors.OVER,
}


class Mode(NamedTuple):
    """The options that a decorated helper keeps when it is inlined."""

    fastmath: bool
    numpy_errors: bool  # Division by zero and `math` give NumPy's values instead of raising.
    handled_errors: FloatErrors = FloatErrors.NONE  # It comes from the caller's `np.errstate`.
    dialect: Dialect = PYTHON  # This is that of the nearest function of the user's.
    in_library: bool = False
    trusts_prange: bool = False

    def of_callee(self, options: Options) -> Mode:
        """Return the mode of a decorated function that is called from this one."""
        inherited = options.inherited if options.dialect == self.dialect else ()
        return Mode(
            self.fastmath if "fastmath" in inherited else options.fastmath,
            self.numpy_errors if "error_model" in inherited else options.error_model == "numpy",
            self.handled_errors if options.dialect.obeys_errstate else FloatErrors.NONE,
            options.dialect,
            trusts_prange=options.trusts_prange,
        )


class Diversion(Protocol):
    def divert(self, b: Builder, check: Check) -> bool:
        """Emit a jump instead of the check if a handler sees it, and return whether one does."""

    def marked(self, b: Builder, stmt: Stmt) -> Stmt:
        """Return a located statement, with a note of the handlers that its failure would miss."""


class Builder(Emitter):
    def __init__(self, translation: Translation, loc: Location, mode: Mode) -> None:
        super().__init__(loc)
        self.translation = translation
        self.mode = mode
        # The interpreter's frames in a debug build, by function name and caller.
        self.frames: dict[tuple[str, Location | None], Any] = {}
        self.bindings: dict[Variable, Binding] = {}
        self.homes: list[Home] = []
        # These are the homes of the variables that open loops carry.
        self.loop_homes: dict[Variable, Home] = {}
        self.site = 0  # This tells apart the times that one piece of source is translated.
        self.inlining: list[Hashable] = []  # These are the calls that are open, with their types.
        self.captured: dict[Reference, tuple[Value, tuple[Var, ...]]] = {}
        self.arguments: dict[Reference, Value] = {}  # Only the entry has these.
        self.extents: set[Var] = set()
        # This says which of those extents are 1, where their `Sig`s say so.
        self.is_short: dict[Expr, bool] = {}
        # These tests of sizes are settled in this version of the program. A callee has none.
        self.size_tests: dict[Expr, Expr] | None = None
        self.takes_size_tests = True  # Any further such test may be taken to hold.
        # The program declines a call unless these tests hold. A callee can assume nothing.
        self.assumed: dict[Expr, None] | None = None
        # These are results whose order may depend on lengths, with what settles it.
        self.unsettled_orders: dict[Buffer, Callable[[bool], Value]] = {}
        self.is_callee = False  # The function is not inlined, and may have several callers.
        self.loop_depth = 0
        self.counters: tuple[Expr, ...] = ()  # Each open `for` has one.
        self.handlers: Diversion | None = None  # See `objects.raising`.
        self.paraphrases = False  # The messages of the checks at hand are not quite Python's.
        self.being_sorted: tuple[Value, ...] = ()  # The code at hand is the key of these lists.
        self.note_count: Buffer | None = None  # It counts the notes in a journal that has links.
        self.open_cases = 0  # The code at hand is for one type of each of so many unions.
        self.certain_failure: type[BaseException] | None = None  # This is the latest of `fail`.
        # In a recursive function, this is the loop depth of its arguments.
        self.inherited_depth: int | None = None
        # While items are made into a tuple, loops of so many iterations are unrolled.
        self.unroll_up_to = 0
        self.carries_flags = False  # Some loop has a variable whose type changes.
        self.copies = 1  # Unrolled loops make so many copies of the code at hand.
        self.unfolded_powers = 0  # This counts the powers and shifts whose exponent is a variable.
        self.tables: dict[tuple[Expr, ...], Buffer] = {}  # These hold the items of long tuples.

    @property
    def rules(self) -> Rules[Builder]:
        """The rules of the code at hand."""
        return rules_of(PYTHON if self.mode.in_library else self.mode.dialect)

    @contextmanager
    def in_mode(self, mode: Mode) -> Iterator[None]:
        outer, self.mode = self.mode, mode
        try:
            yield
        finally:
            self.mode = outer

    def in_library(self) -> AbstractContextManager[None]:
        """Give Python's rules to what is called, but for the user's own functions."""
        return self.in_mode(self.mode._replace(in_library=True))

    def share(self, value: V, stem: str = "t") -> V:
        """Return the same value, named so that it can be used often without copying its
        expressions.
        """
        named: dict[Expr, Expr] = {}

        def name(expr: Expr) -> Expr:
            if isinstance(expr, Var | Const):
                return expr
            if expr not in named:
                named[expr] = self.let(expr, stem)
            return named[expr]

        shared = value.map_exprs(name)
        return cast(V, shared.with_tokens(self) if self.translation.tracks_views else shared)

    def arithmetic(self, op: Op, a: Expr, b: Expr) -> Expr:
        """Return an operation that the user wrote, and that `fastmath` may therefore relax."""
        relaxable = a.type.is_float and op in (Op.ADD, Op.SUB, Op.MUL, Op.DIV)
        return Binary(op, a, b, relaxed=self.mode.fastmath and relaxable)

    def check_math(self, condition: Expr, exception: type[BaseException], message: str) -> None:
        """Emit a check that Python makes of a division or a function's argument, and NumPy does
        not.
        """
        if not self.mode.numpy_errors:
            self.check(condition, exception, message)
        elif self.mode.handled_errors & _LIKE_NUMPYS.get(exception, FloatErrors.NONE):
            self.check_float_error(condition)

    @contextmanager
    def paraphrasing(self, does: bool = True) -> Iterator[None]:
        """Surround checks whose messages a handler must not read, since Python's differ."""
        outer, self.paraphrases = self.paraphrases, self.paraphrases or does
        try:
            yield
        finally:
            self.paraphrases = outer

    def check_float_error(self, condition: Expr) -> None:
        """Leave the call to Python, which obeys `np.errstate`, unless the condition holds."""
        self.check(condition, FloatLimitError, "np.errstate may act on a floating-point error")

    def handling(self, errors: FloatErrors) -> AbstractContextManager[None]:
        """Emit the checks for just these floating-point errors."""
        return self.in_mode(self.mode._replace(handled_errors=errors))

    def fail(
        self, exception: type[BaseException], text: str, *, is_raised: bool = False
    ) -> NoReturn:
        """Unless a `raise` names the exception, the dialect may have another class for it."""
        self.certain_failure = exception
        super().fail(
            exception if is_raised else rules_of(self.mode.dialect).failure(exception), text
        )

    def located(self, stmt: Stmt) -> Stmt:
        stmt = super().located(stmt)
        return self.handlers.marked(self, stmt) if self.handlers else stmt

    def let(self, value: Expr, stem: str = "t") -> Expr:
        self._check_casts(value)
        return super().let(value, stem)

    def emit(self, stmt: Stmt) -> None:
        if isinstance(stmt, Store):
            self._check_casts(stmt.value)
        elif isinstance(stmt, Check) and self.handlers and self.handlers.divert(self, stmt):
            return
        super().emit(stmt)

    def _check_casts(self, value: Expr) -> None:
        """Check the casts in an expression. They are made in many places, and all end up here."""
        for node in walk(value) if self.mode.handled_errors else ():
            if isinstance(node, Cast):
                self.check_float_error(
                    is_clean_cast(node.value, node.type, self.mode.handled_errors)
                )

    @contextmanager
    def within(self, step: Hashable) -> Iterator[None]:
        outer, self.site = self.site, self.translation.site_number(self.site, step)
        try:
            yield
        finally:
            self.site = outer
