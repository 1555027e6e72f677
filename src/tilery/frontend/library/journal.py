"""The code behind the functions of `runtime.journal`."""

from __future__ import annotations

from tilery.abi.models.scalars import ScalarSig
from tilery.errors import UnsupportedValueError
from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch
from tilery.frontend.core.emitter import escaped
from tilery.frontend.core.registry import implements
from tilery.frontend.core.values import Scalar, Static, Value, cases
from tilery.frontend.core.words import from_word, to_word
from tilery.frontend.objects.array import Array
from tilery.ir.expressions import Const, Expr
from tilery.ir.intrinsics import Intrinsic, intrinsic
from tilery.ir.statements import NO_EFFECTS, HostCall, Store
from tilery.runtime import journal
from tilery.runtime.native.handover import CURRENT, WRITTEN_BACK

_SLOTS = ("first_slot", "second_slot")
_CALLS_PYTHON = NO_EFFECTS._replace(needs_gil=True, opaque=True)


def _field(table: Array, index: Scalar, name: str) -> Array:
    return table.view((), (index.expr, Const(journal.column(name))))


def _staleness(b: Builder, table: Array, index: Scalar) -> Expr:
    found, address = b.fresh("staleness"), _field(table, index, "staleness").address
    b.emit(intrinsic(Intrinsic.LOAD_VOLATILE, address, result=found))
    return found


def _number_of(cls: type) -> int:
    return journal.CLASSES.index(cls) + 1


@implements(journal.note)
def _note(b: Builder, table: Array, index: Scalar, name: Static, value: Value, /) -> None:
    if not isinstance(value, Scalar):
        b.refuse(
            f"'{name.value}' could be read after an exception, which loses any value but a number",
            "Assign to another variable in the loop, or write into the array with [...].",
        )
    # No pass reorders a loop that may call Python, so a note never runs ahead of a failure.
    is_negative = expr_builders.lt(_staleness(b, table, index), 0)
    branch(b, is_negative, lambda: b.emit(HostCall(int, (), ())))
    words = (Const(_number_of(value.cls)), *map(to_word, value.exprs))
    for field, word in zip(("noted_class", *_SLOTS), words, strict=False):
        _field(table, index, field).store(b, (), Scalar.numpy(word))
    if b.note_count:  # A count that lived in the row would hold each iteration up.
        count = b.let(expr_builders.add(b.load(b.note_count), 1))
        b.emit(Store(b.note_count, (), count))
        _field(table, index, "note_count").store(b, (), Scalar.numpy(count))


@implements(journal.attach)
def _attach(b: Builder, table: Array, count: Scalar, /) -> None:
    b.note_count = b.cell("notes", Const(0))
    b.emit(intrinsic(Intrinsic.ATTACH_LINKS, table.address, count.expr, effects=_CALLS_PYTHON))


@implements(journal.latest, unions=True)
def _latest(b: Builder, table: Array, index: Scalar, name: Static, value: Value, /) -> Value:
    numbers = [case for _, case in cases(value) if isinstance(case, Scalar)]

    def word(field: str) -> Expr:
        return _field(table, index, field).load(b, ()).expr

    def loaded(kind: ScalarSig) -> Scalar:
        pairs = zip(_SLOTS, kind.slots, strict=False)
        return Scalar(kind, tuple(b.let(from_word(word(field), type_)) for field, type_ in pairs))

    def decoded(noted: Expr, candidates: list[Scalar]) -> Value:
        if candidates:
            first, *others = candidates
            matches = expr_builders.eq(noted, WRITTEN_BACK | _number_of(first.cls))
            is_pending = expr_builders.eq(noted, _number_of(first.cls))
            holds = expr_builders.or_(matches, is_pending)
            return branch(b, holds, lambda: loaded(first.kind), lambda: decoded(noted, others))
        was_none = (when for when, case in cases(value) if not isinstance(case, Scalar))
        is_still_none = expr_builders.and_(
            expr_builders.any_of(was_none), expr_builders.eq(noted, WRITTEN_BACK)
        )
        message = escaped(f"other code has changed '{name.value}', or what it announces")
        b.check(is_still_none, UnsupportedValueError, message)
        return value

    def reloaded() -> Value:
        row = _field(table, index, "noted_class").address
        b.emit(intrinsic(Intrinsic.HOLD_LINK, row, effects=_CALLS_PYTHON))
        return decoded(word("noted_class"), numbers)

    return branch(
        b, expr_builders.ne(_staleness(b, table, index), CURRENT), reloaded, lambda: value
    )
