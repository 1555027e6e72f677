"""Compares, searches and hashes strings. Short narrow ones take a word or two, and no call."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

from tilery.abi.models.texts import shift_of
from tilery.abi.native.language import WORD
from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.constant_texts import is_choice
from tilery.frontend.core.expr_builders import ONE, all_of, and_, eq, lt, min_, not_, sub
from tilery.frontend.core.texts import Text, as_text
from tilery.frontend.core.values import Static
from tilery.frontend.objects.text_storage import (
    call_routine,
    code_at,
    load_before,
    packed,
    without_unused,
)
from tilery.ir import build
from tilery.ir.build import FALSE, TRUE
from tilery.ir.expressions import Const, Expr, Unary, UnaryOp
from tilery.ir.intrinsics import Intrinsic
from tilery.ir.statements import Store
from tilery.ir.types import ADDRESS, INDEX, UINT64
from tilery.runtime.native.texts import HASH_FACTOR

_MAX_SPELT_OUT = 4 * WORD  # A longer constant is compared in memory.


def _unless(b: Builder, usual: Expr, is_open: Expr, instead: Callable[[], Expr]) -> Expr:
    if isinstance(is_open, Const):
        return instead() if is_open.value else usual
    result = b.cell("result", usual)
    with b.when(is_open):
        b.emit(Store(result, (), instead()))
    return b.load(result)


def _is_wide(*texts: Text) -> Expr:
    return expr_builders.any_of(expr_builders.ne(text.shift, 0) for text in texts)


def _compared(b: Builder, x: Text, y: Text, length: Expr) -> Expr:
    args = x.address, x.shift, y.address, y.shift, length
    return call_routine(b, Intrinsic.COMPARE_TEXTS, args, x, y)


def _sole_choice(text: Text) -> str | bytes | None:
    return text.choices[0] if text.choices and len(text.choices) == 1 else None


def are_equal(b: Builder, x: Text, y: Text) -> Expr:
    for one, other in ((x, y), (y, x)):
        if (known := _sole_choice(other)) is not None:
            return _equals_constant(b, one, known)
    if x.code is not None and y.code is not None:
        return eq(x.code, y.code)
    for one, other in ((x, y), (y, x)):
        if other.code is not None and one.is_narrow:
            first = expr_builders.cast(packed(b, one, min_(one.length, 1)), INDEX)
            return and_(eq(one.length, 1), eq(first, other.code))
    return _have_equal_characters(b, x, y)


def _have_equal_characters(b: Builder, x: Text, y: Text) -> Expr:
    """Offsets follow from the second's length, which is the invariant one in a search."""

    def if_as_long() -> Expr:
        stops = dict.fromkeys((b.let(min_(y.length, WORD)), y.length))
        differences = (build.xor(load_before(b, x, at), load_before(b, y, at)) for at in stops)
        seem_equal = b.let(eq(without_unused(reduce(build.or_, differences), y.length), 0))
        is_open = expr_builders.or_(_is_wide(x, y), and_(seem_equal, lt(2 * WORD, y.length)))
        return _unless(b, seem_equal, is_open, lambda: eq(_compared(b, x, y, y.length), 0))

    return _unless(b, FALSE, eq(x.length, y.length), if_as_long)


def _equals_constant(b: Builder, text: Text, known: str | bytes) -> Expr:
    if text.choices:
        if known not in text.choices or len(text.choices) == 1:
            return TRUE if known in text.choices else FALSE
        return is_choice(text, known)
    if text.source and (is_equal := text.source.equals(known)) is not None:
        return TRUE if is_equal else FALSE
    if text.code is not None:
        return eq(text.code, ord(known)) if len(known) == 1 else FALSE
    is_as_long, other = b.let(eq(text.length, len(known))), as_text(Static(known))
    if not known or is_as_long == FALSE:
        return is_as_long
    if shift_of(known) or len(known) > _MAX_SPELT_OUT:
        return _unless(b, FALSE, is_as_long, lambda: eq(_compared(b, text, other, other.length), 0))
    data = known if isinstance(known, bytes) else known.encode("latin-1")
    tests = [is_as_long]
    for stop in (*range(WORD, len(data), WORD), len(data)):
        piece = data[max(stop - WORD, 0) : stop]
        word = load_before(b, text, min_(text.length, stop))
        word = expr_builders.shr(word, Const(8 * (WORD - len(piece)), type=UINT64))
        tests.append(eq(word, int.from_bytes(piece, "little")))
    is_open = and_(is_as_long, _is_wide(text))
    return _unless(
        b, all_of(tests), is_open, lambda: eq(_compared(b, text, other, other.length), 0)
    )


def is_less(b: Builder, x: Text, y: Text) -> Expr:
    if x.code is not None and y.code is not None:
        return lt(x.code, y.code)
    length, is_shorter = b.let(min_(x.length, y.length)), b.let(lt(x.length, y.length))
    stop = b.let(min_(length, WORD))
    first, second = (b.let(Unary(UnaryOp.BYTESWAP, packed(b, text, stop))) for text in (x, y))
    is_tied = b.let(eq(first, second))

    def by_all() -> Expr:
        order = _compared(b, x, y, length)
        return expr_builders.select(eq(order, 0), is_shorter, lt(order, 0))

    is_open = expr_builders.or_(_is_wide(x, y), and_(is_tied, lt(WORD, length)))
    return _unless(b, expr_builders.select(is_tied, is_shorter, lt(first, second)), is_open, by_all)


def position(b: Builder, text: Text, part: Text, *, backwards: bool = False) -> Expr:
    """Return where the part first occurs, or -1."""
    if part.code is not None and text.is_narrow and part.is_narrow and not backwards:
        args = expr_builders.cast(text.address, ADDRESS), part.code, text.length
        found = call_routine(b, Intrinsic.FIND_BYTE, args, text)
        return b.let(expr_builders.select(eq(found, 0), -1, sub(found, text.address)))
    views = (x for one in (text, part) for x in (one.address, one.length, one.shift))
    step = Const(-1) if backwards else ONE
    return call_routine(b, Intrinsic.FIND_TEXT, (*views, step), text, part)


def occurs(b: Builder, text: Text, part: Text) -> Expr:
    if part.code is not None and (known := _sole_choice(text)) is not None:
        codes = sorted({ord(known[k : k + 1]) for k in range(len(known))})
        return is_among(b, part.code, codes, is_narrow=part.is_narrow)
    if part.code is not None and text.code is not None:
        return eq(part.code, text.code)
    return not_(lt(position(b, text, part), 0))


def is_among(b: Builder, code: Expr, codes: list[int], *, is_narrow: bool) -> Expr:
    """Return whether a character is one of these, which are in order."""
    runs: list[list[int]] = []
    for known in (x for x in codes if x < 256 or not is_narrow):
        if runs and runs[-1][1] == known:
            runs[-1][1] += 1
        else:
            runs.append([known, known + 1])
    if len(runs) > WORD and runs[-1][1] < 256:
        table = as_text(Static(bytes(x in codes for x in range(256))))
        return expr_builders.ne(code_at(b, table, code if is_narrow else min_(code, 255)), 0)
    return expr_builders.any_of(
        eq(code, low) if high == low + 1 else expr_builders.in_range(sub(code, low), high - low)
        for low, high in runs
    )


def hash_of(b: Builder, text: Text) -> Expr:
    """Return what `hash_text` of the run-time library does, but never -1."""

    def mixed(state: Expr, word: Expr) -> Expr:
        product = b.let(build.mul(build.add(state, expr_builders.cast(word, INDEX)), HASH_FACTOR))
        return b.let(build.add(product, build.shr(product, 32)))

    def in_library() -> Expr:
        return call_routine(b, Intrinsic.HASH_TEXT, (text.address, text.length, text.shift), text)

    if text.code is not None:
        state = mixed(mixed(ONE, text.code), text.code)
    else:
        stops = b.let(min_(text.length, WORD)), text.length
        first, last = (without_unused(load_before(b, text, at), text.length) for at in stops)
        is_long = expr_builders.or_(_is_wide(text), lt(2 * WORD, text.length))
        state = _unless(b, mixed(mixed(text.length, first), last), is_long, in_library)
    return b.let(build.and_(state, INDEX.limits[1]))
