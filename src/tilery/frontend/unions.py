"""Operations on a value whose type is known only at run time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from tilery.frontend.builder import Builder, Unreachable
from tilery.frontend.control import branch, guarded, is_speculable
from tilery.frontend.drafts import Draft
from tilery.frontend.forms import choose
from tilery.frontend.values import NONE, Scalar, Union, Value, alternatives
from tilery.ir.expressions import Expr
from tilery.ir.statements import Check, Stmt

Operation = Callable[..., Value | None]


def each(b: Builder, operation: Operation, *values: Value) -> Value:
    """Apply an operation to whichever types the values have. It never sees a `Union`."""
    position = next((i for i, value in enumerate(values) if isinstance(value, Union)), None)
    if position is None:
        return operation(*values) or NONE
    union = values[position]
    assert isinstance(union, Union)
    types = alternatives(union)
    numbers = [case for case in types if isinstance(case, Scalar)]

    def apply(case: Value) -> Value:
        outer = b.may_be_numpy
        b.may_be_numpy |= any(not number.kind.python for number in numbers)
        try:
            with b.within(case.cls):
                return each(b, operation, *values[:position], case, *values[position + 1 :])
        finally:
            b.may_be_numpy = outer

    if len(numbers) == len(types) and (result := _in_common(b, union, apply)):
        return result
    return _by_cases(b, union.cases, apply)


def _by_cases(
    b: Builder, cases: Sequence[tuple[Expr, Value]], apply: Callable[[Value], Value]
) -> Value:
    (when, case), *rest = cases
    first = partial(apply, case.known if isinstance(case, Scalar) and case.known else case)
    return branch(b, when, first, lambda: _by_cases(b, rest, apply)) if rest else first()


def _in_common(b: Builder, union: Union, apply: Callable[[Value], Value]) -> Value | None:
    """Emit the operation once, if it comes out the same for every type, but for its checks."""
    mark, bindings = b.mark(), b.bindings
    drafts: list[Draft] = []
    results: list[tuple[Expr, Value]] = []
    for when, case in union.cases:
        b.rewind(mark)
        b.bindings = dict(bindings)
        with b.inside() as draft, suppress(Unreachable):
            results.append((when, apply(case)))
        draft.abandoned = True
        drafts.append(draft)
    b.bindings = bindings

    conditions = [when for when, _ in union.cases]
    common = _common_code(conditions, drafts) if len(results) == len(drafts) else None
    has_constant = any(isinstance(case, Scalar) and case.known for case in alternatives(union))
    if common is None or (has_constant and len(common) > len(_shortest(drafts))):
        b.rewind(mark)  # a constant's own checks fold away when it is taken by itself
        return None
    b.draft.items += common
    return choose(b, results)


def _shortest(drafts: Sequence[Draft]) -> list[Stmt]:
    return min((draft.straight_line() or [] for draft in drafts), key=len)


def _common_code(conditions: Sequence[Expr], drafts: Sequence[Draft]) -> list[Stmt] | None:
    lines = [line for draft in drafts if (line := draft.straight_line()) is not None]
    if len(lines) < len(drafts):
        return None
    if all(line == lines[0] for line in lines):
        return lines[-1]
    lets = [[stmt for stmt in line if not isinstance(stmt, Check)] for line in lines]
    if not is_speculable(*drafts) or any(line != lets[0] for line in lets):
        return None
    checks = [[stmt for stmt in line if isinstance(stmt, Check)] for line in lines]
    pairs = zip(conditions, checks, strict=True)
    return [*lets[-1], *(guarded(when, check) for when, line in pairs for check in line)]
