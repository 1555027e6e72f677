"""The places where a dialect may depart from Python. The frontend asks `b.rules` at each.

They hold only in the user's source. The library, compiled subset and all, has Python's rules.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from importlib import import_module
from typing import Any, Generic, TypeVar

import numpy as np

from tilery.abi.patches import without_patches
from tilery.dialect import Dialect
from tilery.frontend.core.type_sets import Unifier
from tilery.frontend.core.values import Value
from tilery.ir.expressions import Expr
from tilery.options import NumberTypes
from tilery.types import CoreDimensions, Signature

B = TypeVar("B")  # This is `Builder`, whose module imports this one.
F = TypeVar("F", bound=Callable[..., Any])
Rule = Callable[..., Value | None]


class Rules(Generic[B]):
    """Python's rules. Another dialect overrides its methods, and replaces functions.

    A `frame` is the interpreter's `Frame`, and an `array` is an `Array`. Both are of higher layers.
    """

    has_wide_ints = True  # An int may have more than 64 bits within an expression.
    separates_ufunc_operands = True  # A generalised ufunc copies an input that an output overlaps.
    returns_ufunc_outputs = True  # A generalised ufunc gives back the outputs that it was given.
    has_field_attributes = False  # The fields of any structured dtype are attributes too.
    unifier: Unifier | None = None  # Without one, numbers keep their types where paths meet.
    # An operator on arrays is a ufunc, which may write over a large temporary.
    has_numpys_operators = True

    def __init__(self) -> None:
        self._functions: dict[object, list[Rule]] = {}

    def replaces(self, *functions: object) -> Callable[[F], F]:
        """Register `rule(b, *args, **kwargs)` for functions or operators, ahead of the registry.

        The rule gets one type of each union at a time, and returns None to leave the call to the
        function's other rules, and then to the registry. No two rules may take the same call.
        Whatever a rule calls has Python's rules.
        """

        def register(rule: F) -> F:
            for function in functions:
                self._functions.setdefault(function, []).append(rule)
            return rule

        return register

    def rules_for(self, function: object) -> Sequence[Rule]:
        """Return the rules that may replace a function."""
        return self._functions.get(function, ()) if isinstance(function, Hashable) else ()

    # Declared signatures.

    def apply_signatures(
        self, b: B, name: str, signatures: Sequence[Signature], arguments: dict[str, Value]
    ) -> tuple[dict[str, Value], Callable[[Value], Value]] | None:
        """Do as `interpreter.signatures.apply_signatures`, or return None to leave it to that."""
        return None

    def check_arguments(
        self, b: B, signatures: Sequence[Signature], arguments: dict[str, Value]
    ) -> None:
        """Emit the checks that only Python's own call of a function makes."""

    def declared_result(
        self, signatures: Sequence[Signature], arguments: dict[str, Value]
    ) -> NumberTypes:
        """Return what each `return` is converted to, before several can be unified."""
        return ()

    def ufunc_signature(
        self,
        signatures: Sequence[Signature],
        layout: CoreDimensions,
        dtypes: tuple[np.dtype[Any], ...],
    ) -> Signature | None:
        """Return the loop of a user's ufunc for these operands, or None to let NumPy choose."""
        return None

    # Variables and stores.

    def assigned(self, b: B, value: Value, declared: NumberTypes) -> Value:
        """Return what a variable holds after an assignment. See `Options.local_types`."""
        return value

    def read(self, b: B, value: Value) -> Value:
        """Return what a variable gives, ahead of the check that it is bound."""
        return value

    def note_outer(self, b: B, value: Value) -> None:
        """Take note of the value of a global, or of a variable of a closure from Python."""

    def check_store(self, b: B, array: Any) -> None:
        """Fail if an array may not be written, ahead of NumPy's own test."""

    # Expressions.

    def literal(self, node: ast.expr) -> Value | None:
        """Return the value of an expression that is not to be translated part by part."""
        return None

    def dict_display(self, b: B, pairs: Sequence[tuple[Value, Value]]) -> Value | None:
        """Return what `{key: value}` makes, if that is no plain dict."""
        return None

    def tested(self, frame: Any, test: ast.expr, holds: Expr) -> Expr:
        """Return the truth of a test. Only if it is a constant is a branch left untranslated."""
        return holds

    def end_expression(self, b: B, value: Value) -> None:
        """Take note of the value of an expression, which is at the builder's location."""

    def failure(self, exception: type[BaseException]) -> type[BaseException]:
        """Return what is raised for an operation that fails whatever its operands' values."""
        return exception

    # Calls and attributes.

    def callee(self, frame: Any, node: ast.expr, value: Value) -> Value:
        """Return what a call runs, whose function is this expression with this value."""
        return value

    def intercept(
        self, b: B, function: object, args: tuple[Value, ...], kwargs: dict[str, Value]
    ) -> Value | None:
        """Return the result of any call, ahead of its rules, or None to leave it to them."""
        return None

    def attribute(self, b: B, value: Value, name: str) -> Value | None:
        """Return an attribute that Python would not find, or would find elsewhere."""
        return None

    def store_attribute(self, b: B, owner: Value, name: str, value: Value) -> bool:
        """Assign to such an attribute, and return whether it is one."""
        return False

    # Results, and the end of a translation.

    def result(self, b: B, value: Value) -> Value:
        """Return what Python gets of the program's result."""
        return value

    def for_python(self, b: B, value: Value) -> Value:
        """Return what a compiled caller that has Python's rules gets of a call's result."""
        return value

    def finish(self, b: B) -> None:
        """Capture what the whole attempt has assumed."""


RULES: Rules[Any] = Rules()


@cache
def rules_of(dialect: Dialect) -> Rules[Any]:
    with without_patches():
        rules: Rules[Any] = import_module(dialect.module).RULES
    return rules
