"""Operations on a value whose type is known only at run time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from tilery.frontend.core.bindings import PRESENCE, Variable
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch, guarded, is_harmless
from tilery.frontend.core.emitter import Unreachable
from tilery.frontend.core.type_sets import choose
from tilery.frontend.core.values import NONE, Scalar, Union, Value, alternatives
from tilery.ir.expressions import Expr
from tilery.ir.statements import Check, Stmt
from tilery.ir.visit import free_vars

Operation = Callable[..., Value | None]


def each(b: Builder, operation: Operation, *values: Value) -> Value:
    """Apply an operation to whichever types the values have. It never sees a `Union`."""
    position = next((i for i, value in enumerate(values) if isinstance(value, Union)), None)
    if position is None:
        return operation(*values) or NONE
    union = values[position]
    assert isinstance(union, Union)

    def apply(case: Value) -> Value:
        with b.within(case.cls):
            mark = b.mark()
            result = each(b, operation, *values[:position], case, *values[position + 1 :])
            return result.in_numpys_order(b, mark)

    are_numbers = all(isinstance(case, Scalar) for case in alternatives(union))
    b.open_cases += 1
    try:
        return (are_numbers and _in_common(b, union, apply)) or _by_cases(b, union.cases, apply)
    finally:
        b.open_cases -= 1


def _by_cases(
    b: Builder, cases: Sequence[tuple[Expr, Value]], apply: Callable[[Value], Value]
) -> Value:
    (when, case), *rest = cases
    first = partial(apply, case.known if isinstance(case, Scalar) and case.known else case)
    return branch(b, when, first, lambda: _by_cases(b, rest, apply)) if rest else first()


class _Trial(NamedTuple):
    code: list[Stmt]
    result: Value


def _in_common(b: Builder, union: Union, apply: Callable[[Value], Value]) -> Value | None:
    """Emit the operation once, if it comes out the same for every type, but for its checks."""
    mark, bindings = b.mark(), b.bindings

    def run(case: Value) -> tuple[list[Stmt] | None, Value | None]:
        b.rewind(mark)
        b.bindings, result = dict(bindings), None
        with b.inside() as draft, suppress(Unreachable):
            result = apply(case)
        assigns = any(b.bindings.get(variable) is not old for variable, old in bindings.items())
        new = b.bindings.keys() - bindings
        assigns |= any(Variable(x.frame, PRESENCE) in b.bindings for x in new)
        b.bindings, draft.abandoned = bindings, True
        return None if assigns else draft.straight_line(), result

    def attempt(case: Value) -> _Trial | None:
        code, result = run(case)
        return None if code is None or result is None else _Trial(code, result)

    def checks_for(case: Value, trial: _Trial) -> list[Check]:
        """Return the checks of a case. If its value is known, they may not need to read it."""
        code = run(case.known)[0] if isinstance(case, Scalar) and case.known else None
        is_decided = code is not None and not free_vars(*_checks(code))
        return _checks(code or () if is_decided else trial.code)

    types, conditions = alternatives(union), [when for when, _ in union.cases]
    trials = [trial for case in types if (trial := attempt(case))]
    code = trials[-1].code if trials else []
    if len(trials) == len(types) and any(trial.code != code for trial in trials):
        checks = [
            guarded(when, check)
            for when, case, trial in zip(conditions, types, trials, strict=True)
            for check in checks_for(case, trial)
        ]
        attempt(types[-1])  # This takes its names again.
        lets = [[stmt for stmt in trial.code if not isinstance(stmt, Check)] for trial in trials]
        agree = all(_parts(trial.result) == _parts(trials[0].result) for trial in trials)
        if agree and all(line == lets[0] for line in lets) and all(map(is_harmless, lets[0])):
            code = [*lets[0], *checks]
        else:
            trials = []
    if len(trials) < len(types):
        b.rewind(mark)
        return None
    b.draft.items += code
    return choose(b, [(when, trial.result) for when, trial in zip(conditions, trials, strict=True)])


def _checks(code: Sequence[Stmt]) -> list[Check]:
    return [stmt for stmt in code if isinstance(stmt, Check)]


def _parts(result: Value) -> object:
    return [case.parts if isinstance(case, Scalar) else case for case in alternatives(result)]
