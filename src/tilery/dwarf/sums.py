"""Collects the terms of sums, so that their constants fold and their factors are shared.

    (x + 9) * 4 + 3       ->    x * 4 + 39
    (a + 8) - (b + 3)     ->    a - b + 5
    a * 4 + b * 4         ->    (a + b) * 4
    a + (-5 + b) * -1     ->    a - b + 5

These are laws of any ring, so they hold for integers of every width.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from tilery.dwarf.operators import (
    BINARY,
    CONVERT,
    UNARY,
    Expression,
    Operator,
    constant,
    constant_of,
    is_shorter,
    length,
    op,
    signed,
)
from tilery.dwarf.rewriter import Match

_WINDOW = 32  # Reading at most this many operators keeps the rewriter's time linear.
_TOP = Operator("top")  # This stands for the value that is on the stack already.
_ONE_OPERAND = {*UNARY, CONVERT, "DW_OP_plus_uconst", "DW_OP_deref", "DW_OP_deref_size"}

Terms = Mapping[Expression, int]  # This maps the code of each term to its signed factor.


@dataclass(frozen=True)
class _Sum:
    code: Expression  # This is the shortest code that is known to compute it.
    terms: Terms
    offset: int = 0
    # In DWARF 5, a pushed constant cannot be combined with a converted value. So one may be
    # pushed only for a sum that had one.
    has_constant: bool = False

    @staticmethod
    def opaque(*code: Operator) -> _Sum:
        return _Sum(code, {code: 1})


def collect_terms(queue: Sequence[Operator]) -> Match | None:
    """Rewrite each sum in the leading arithmetic, if its collected terms are shorter."""
    stack = [_Sum.opaque(_TOP)]
    read = []
    for item in islice(queue, _WINDOW):
        if (value := constant_of(item)) is not None:
            stack.append(_Sum((item,), {}, signed(value), has_constant=True))
        elif item.name == "DW_OP_LLVM_arg":
            stack.append(_Sum.opaque(item))
        elif item.name in _ONE_OPERAND:
            stack.append(_shortest(_unary(stack.pop(), item)))
        elif item.name in BINARY and len(stack) > 1:
            stack.append(_shortest(_binary(stack.pop(-2), stack.pop(), item)))
        else:
            break
        read.append(item)
    code = [item for value in stack for item in value.code][1:]
    return Match(len(read), code) if is_shorter(code, read) else None


def _unary(value: _Sum, item: Operator) -> _Sum:
    code = (*value.code, item)
    match item.name:
        case "DW_OP_plus_uconst":
            return _combined(code, (value, 1), offset=item.numbers[0])
        case "DW_OP_neg":
            return _combined(code, (value, -1))
        case "DW_OP_not":
            return _combined(code, (value, -1), offset=-1)
    return _Sum.opaque(*code)


def _binary(left: _Sum, right: _Sum, item: Operator) -> _Sum:
    code = (*left.code, *right.code, item)
    match item.name:
        case "DW_OP_plus":
            return _combined(code, (left, 1), (right, 1))
        case "DW_OP_minus":
            return _combined(code, (left, 1), (right, -1))
        case "DW_OP_mul" if not right.terms:
            return _combined(code, (left, right.offset), (right, 0))
        case "DW_OP_mul" if not left.terms:
            return _combined(code, (right, left.offset), (left, 0))
        case "DW_OP_shl" if not right.terms and 0 <= right.offset < 64:
            return _combined(code, (left, 1 << right.offset), (right, 0))
    return _Sum.opaque(*code)


def _combined(code: Expression, *parts: tuple[_Sum, int], offset: int = 0) -> _Sum:
    """Add up multiples of sums. A term that cancels stays, as LLVM wants every argument used."""
    terms: dict[Expression, int] = {}
    for part, times in parts:
        offset += part.offset * times
        for term, factor in part.terms.items():
            terms[term] = signed(terms.get(term, 0) + factor * times)
    return _Sum(code, terms, signed(offset), any(part.has_constant for part, _ in parts))


def _shortest(value: _Sum) -> _Sum:
    products = len({abs(factor) for factor in value.terms.values()} - {1})
    least = sum(map(len, value.terms)) + len(value.terms) - 1 + 2 * products + bool(value.offset)
    if len(value.code) <= least and value.offset != -1:  # With -1, `not` may save a word.
        return value
    shorter = (code for code in _spellings(value) if is_shorter(code, value.code))
    allowed = (code for code in shorter if _can_replace(code, value))
    return replace(value, code=min(allowed, key=length, default=value.code))


def _can_replace(code: Expression, value: _Sum) -> bool:
    if _TOP in code[1:] or _conversions(code) != _conversions(value.code):
        return False  # For DWARF 4, LLVM reads each conversion in the light of the one before.
    return value.has_constant or _constants(code) == sum(map(_constants, value.terms))


def _conversions(code: Expression) -> list[Operator]:
    return [item for item in code if item.name == CONVERT]


def _constants(code: Expression) -> int:
    return sum(constant_of(item) is not None for item in code)


def _spellings(value: _Sum) -> Iterator[Expression]:
    """Yield ways to compute a sum, the plainest first. None has `neg`, which LLVM lacks."""
    terms, offset = value.terms, value.offset
    if not terms:
        yield (constant(offset),)
        return
    for code in _orders(terms):
        if offset >= 0:
            yield (*code, op("plus_uconst", offset)) if offset else code
        else:
            yield (*code, constant(-offset), op("minus"))
    negated = {term: signed(-factor) for term, factor in terms.items()}
    for code in _orders(negated):
        yield (*code, op("not")) if offset == -1 else (constant(offset), *code, op("minus"))
    for term, factor in terms.items():
        if factor and offset % factor == 0 and offset // factor > 0:
            raised = (*term, op("plus_uconst", offset // factor))
            yield from _orders({raised if it == term else it: terms[it] for it in terms})


def _orders(terms: Terms) -> Iterator[Expression]:
    """Yield the code of a sum of terms: in their order, and with a positive one first."""
    yield _grouped(terms)
    first = next(iter(terms))
    leader = min(terms, key=lambda term: (terms[term] != 1, terms[term] < 0))
    if leader != first:
        yield _grouped({leader: terms[leader], **terms})


def _grouped(terms: Terms) -> Expression:
    """Return code that adds the terms. Those of equal or opposite factors share one product."""
    groups: dict[int, list[Expression]] = {}
    for term, factor in terms.items():
        groups.setdefault(abs(factor), []).append(term)
    code: list[Operator] = []
    for first, *others in groups.values():
        is_leading, factor = not code, terms[first]
        code += first
        for term in others:
            code += (*term, op("plus" if terms[term] == factor else "minus"))
        if (times := factor if is_leading else abs(factor)) != 1:
            code += (constant(times), op("mul"))
        if not is_leading:
            code.append(op("minus" if factor < 0 else "plus"))
    return tuple(code)
