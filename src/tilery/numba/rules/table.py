"""The one object through which the frontend asks for Numba's rules."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import cast

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.rules import Rules
from tilery.frontend.core.values import Value
from tilery.frontend.interpreter.frame import Frame
from tilery.frontend.objects.array import Array
from tilery.ir.expressions import Expr
from tilery.numba.core.casting import DType
from tilery.numba.core.errors import FOUND_AT_RUN_TIME
from tilery.numba.core.typing import templates
from tilery.numba.np.ufunc.matching import first_match
from tilery.numba.rules import (
    branches,
    conversions,
    extensions,
    fields,
    literals,
    pasting,
    read_only,
    results,
    variables,
)
from tilery.numba.rules.arrays import fusion
from tilery.numba.rules.signatures import apply_signatures, check_arguments, declared_result
from tilery.numba.rules.typed_containers.construction import dict_of
from tilery.options import NumberTypes
from tilery.types import CoreDimensions, Signature


class NumbaRules(Rules[Builder]):
    """Each other file of this package registers some of its rules."""

    has_wide_ints = False
    separates_ufunc_operands = False
    returns_ufunc_outputs = False
    has_numpys_operators = False
    has_field_attributes = True
    unifier = staticmethod(conversions.unified_kind)

    # Declared signatures.

    def apply_signatures(
        self, b: Builder, name: str, signatures: Sequence[Signature], arguments: dict[str, Value]
    ) -> tuple[dict[str, Value], Callable[[Value], Value]]:
        return apply_signatures(b, name, _own(signatures), arguments)

    def check_arguments(
        self, b: Builder, signatures: Sequence[Signature], arguments: dict[str, Value]
    ) -> None:
        check_arguments(b, _own(signatures), arguments)

    def declared_result(
        self, signatures: Sequence[Signature], arguments: dict[str, Value]
    ) -> NumberTypes:
        return declared_result(_own(signatures), arguments)

    def ufunc_signature(
        self, signatures: Sequence[Signature], layout: CoreDimensions, dtypes: tuple[DType, ...]
    ) -> Signature | None:
        return first_match(signatures, layout, dtypes)

    # Variables and stores.

    def assigned(self, b: Builder, value: Value, declared: NumberTypes) -> Value:
        return variables.assigned(b, value, declared)

    def read(self, b: Builder, value: Value) -> Value:
        return variables.read(b, value)

    def note_outer(self, b: Builder, value: Value) -> None:
        read_only.freeze(b, value)

    def check_store(self, b: Builder, array: Array) -> None:
        read_only.check_store(b, array)

    # Expressions.

    def literal(self, node: ast.expr) -> Value | None:
        return literals.literal(node)

    def dict_display(self, b: Builder, pairs: Sequence[tuple[Value, Value]]) -> Value | None:
        with b.in_library():
            return dict_of(b, pairs)

    def tested(self, frame: Frame, test: ast.expr, holds: Expr) -> Expr:
        return branches.tested(frame, test, holds)

    def end_expression(self, b: Builder, value: Value) -> None:
        fusion.end_expression(b, value)

    def failure(self, exception: type[BaseException]) -> type[BaseException]:
        return FOUND_AT_RUN_TIME.get(exception, exception)

    # Calls and attributes.

    def callee(self, frame: Frame, node: ast.expr, value: Value) -> Value:
        return pasting.callee(frame, node, value)

    def intercept(
        self, b: Builder, function: object, args: tuple[Value, ...], kwargs: dict[str, Value]
    ) -> Value | None:
        return extensions.intercept(b, function, args, kwargs)

    def attribute(self, b: Builder, value: Value, name: str) -> Value | None:
        return extensions.attribute(b, value, name)

    def store_attribute(self, b: Builder, owner: Value, name: str, value: Value) -> bool:
        return fields.store_field(b, owner, name, value)

    # Results, and the end of a translation.

    def result(self, b: Builder, value: Value) -> Value:
        return results.result(b, value)

    def for_python(self, b: Builder, value: Value) -> Value:
        return results.boxed(b, value)

    def finish(self, b: Builder) -> None:
        extensions.finish(b)


def _own(signatures: Sequence[Signature]) -> Sequence[templates.Signature]:
    """Return the signatures as Numba's class, which is all that its dispatchers declare."""
    return cast("Sequence[templates.Signature]", signatures)


RULES = NumbaRules()
