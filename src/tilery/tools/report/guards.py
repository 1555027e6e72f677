"""Puts into words what a guard assumes, and says whether a call's arguments pass."""

from __future__ import annotations

from dataclasses import dataclass

from tilery.analysis.integers.affine import PARAMETER_LIMIT, conjuncts
from tilery.analysis.integers.linear import Linear
from tilery.ir.build import le, lt
from tilery.ir.expressions import AddressOf, Binary, Const, Expr, Op, Unary, UnaryOp
from tilery.ir.visit import walk
from tilery.tools.report.compilation import Compilation, SlotRole

_FITS = (Op.ADD_FITS, Op.SUB_FITS, Op.MUL_FITS)


@dataclass(frozen=True)
class Assumption:
    text: str
    holds: bool | None  # This is None if it is known only while the code runs.
    advice: str = ""


def assumptions(guard: Expr, compilation: Compilation) -> list[Assumption]:
    verdicts: dict[tuple[str, str], list[bool | None]] = {}
    for test in conjuncts(compilation.expanded(guard)):
        value = compilation.value(test)
        holds = bool(value.value) if value else None
        verdicts.setdefault(_words(test, compilation), []).append(holds)
    return [Assumption(text, all_hold(found), advice) for (text, advice), found in verdicts.items()]


def all_hold(verdicts: list[bool | None]) -> bool | None:
    return False if False in verdicts else None if None in verdicts else True


def _words(test: Expr, compilation: Compilation) -> tuple[str, str]:
    nodes = [node for node in walk(test) if isinstance(node, Expr)]
    slots = [slot for node in nodes if (slot := compilation.slots.get(node))]
    placed = [slot.array for slot in slots if slot.role is SlotRole.ADDRESS]
    placed += [node.buffer.name for node in nodes if isinstance(node, AddressOf)]
    if arrays := list(dict.fromkeys(placed)):
        if isinstance(test, Binary) and test.op is Op.EQ and test.b == Const(0):
            return f"the elements of {arrays[0]} are aligned", "Pass a copy of it."
        subject = " and ".join(arrays) if len(arrays) > 1 else f"the views of {arrays[0]}"
        return f"{subject} do not overlap", "Pass a copy of the array that is only read."
    if any(isinstance(node, Unary) and node.op is UnaryOp.ABS for node in nodes) and (
        strided := [slot.array for slot in slots if slot.role is SlotRole.STRIDES]
    ):
        return f"no two elements of {strided[0]} share memory", "Pass a copy of it."
    if any(isinstance(node, Binary) and node.op in _FITS for node in nodes):
        return "no int goes beyond 64 bits", ""
    match test:
        case Binary(Op.IN_RANGE, _, Const(limit)) if limit == 2 * PARAMETER_LIMIT:
            return f"bounds and offsets are below 2**{PARAMETER_LIMIT.bit_length() - 1}", ""
        case Binary(Op.OR, Binary(Op.LE, _, Const(1)), Binary(Op.LE)) if slots:
            array = next((slot.array for slot in slots if slot.array), "a flat array's rows")
            return f"no two elements of {array} share memory", "Pass a copy of it."
        case Unary(UnaryOp.NOT, failure):
            advice = "A subscript is negative or out of range: narrow the loop's bounds."
            return f"subscripts are in range: {_opposite(failure, compilation)}", advice
        case Binary(Op.EQ):
            advice = "If it is an axis of length 1, add it inside the kernel, as in x[:, None]."
            return compilation.spelled(test), advice
    return compilation.spelled(test), ""


def _opposite(failure: Expr, compilation: Compilation) -> str:
    """Return the negation as text, without the parts that only say that the loops run at all."""
    parts = conjuncts(failure)
    telling = [p for p in parts if not (isinstance(p, Binary) and isinstance(p.a, Const))] or parts
    return " or ".join(_negated(part, compilation) for part in telling)


def _negated(part: Expr, compilation: Compilation) -> str:
    if not (isinstance(part, Binary) and part.op is Op.LE):
        return f"not ({compilation.spelled(part)})"
    left = Linear.of(part.a)
    if left.constant == 1 and left.terms:
        return compilation.spelled(le(part.b, Linear(left.terms, 0).expr()))
    return compilation.spelled(lt(part.b, part.a))
