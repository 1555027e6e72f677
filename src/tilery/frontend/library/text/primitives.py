"""What the methods of strings are written with, beyond the subset. No bound is checked."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from tilery.abi.native.language import WORD
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import repeat
from tilery.frontend.core.expr_builders import ONE, ZERO, add, shr, sub
from tilery.frontend.core.iteration import Body, Indexed
from tilery.frontend.core.registry import implements
from tilery.frontend.core.texts import as_text, character, held_text
from tilery.frontend.core.values import Static, Value, boolean, constant, extent, python_object
from tilery.frontend.objects import text_comparison, text_storage
from tilery.ir import build
from tilery.ir.expressions import Const, Expr
from tilery.ir.statements import Block, For, Store
from tilery.ir.types import INDEX, UINT64

BASIC_PLANE = 1 << 16


def steps(count: int) -> Iterable[int]:
    """Return `range(count)`, for a loop that is not worth scheduling."""
    return range(count)


def code(text: Any, index: int) -> Any:
    """Return the code of a character."""


def piece(text: Any, start: int, stop: int) -> Any:
    """Return a view of some characters."""


def widest(*texts: Any) -> Any:
    """Return an empty string that is like all of these at once."""


def blank(like: Any, length: int) -> Any:
    """Return a string to be filled from first to last, with characters like those of another."""


def put(text: Any, index: int, code: int) -> None:
    """Set a character of a blank."""


def write(text: Any, index: int, source: Any) -> Any:
    """Copy a string into a blank, and return the index behind it."""


def position(text: Any, part: Any, backwards: bool = False) -> Any:
    """Return where the part first occurs, or -1."""


def single(text: Any) -> Any:
    """Return whether it is known at compile time to be one character."""


def is_narrow(text: Any) -> Any:
    """Return whether it is known at compile time that each character has one byte."""


def mapped(text: Any, table: bytes) -> Any:
    """Return a narrow string with each character looked up in a table of 256."""


def has_only_ascii(text: Any) -> Any:
    """Return whether each character has one byte, which is below 128."""


def as_ascii(text: Any, cls: type) -> Any:
    """Return a string that `has_only_ascii` as one of this class."""


def satisfies(text: Any, code: int, test: Callable[[Any], object]) -> Any:
    """Return what Python's test gives for a character of this string, in the basic plane."""


@dataclass(frozen=True)
class _Steps(Indexed):
    def run(self, b: Builder, body: Body, name: str) -> None:
        counter = b.fresh(name)
        loop = For(counter, ZERO, self.stop, Block(), id=b.loop_id(name), is_brief=True)
        repeat(b, loop, lambda: body(self.item(counter)))


@implements(steps)
def _steps(b: Builder, count: Value) -> Value:
    return _Steps(convert.index(b, count), extent)


@implements(code)
def _code(b: Builder, text: Value, index: Value) -> Value:
    return extent(text_storage.code_at(b, as_text(text), convert.index(b, index)))


@implements(piece)
def _piece(b: Builder, text: Value, start: Value, stop: Value) -> Value:
    first = convert.index(b, start)
    return text_storage.part(b, as_text(text), first, sub(convert.index(b, stop), first))


@implements(widest)
def _widest(b: Builder, *texts: Value) -> Value:
    return text_storage.widest(*map(as_text, texts))


@implements(blank)
def _blank(b: Builder, like: Value, length: Value) -> Value:
    count = convert.index(b, length)
    b.check(expr_builders.in_range(count, text_storage.MAX_LENGTH), MemoryError, "")
    return text_storage.new_text(b, as_text(like), count)


@implements(put)
def _put(b: Builder, text: Value, index: Value, code: Value) -> None:
    text_storage.store_code(b, as_text(text), convert.index(b, index), convert.index(b, code))


@implements(write)
def _write(b: Builder, text: Value, index: Value, source: Value) -> Value:
    at, written = convert.index(b, index), as_text(source)
    if written.length != ZERO:
        text_storage.write_text(b, as_text(text), at, written)
    return extent(add(at, written.length))


@implements(position)
def _position(b: Builder, text: Value, part: Value, backwards: Value | None = None) -> Value:
    is_backwards = backwards == constant(True)
    return extent(text_comparison.position(b, as_text(text), as_text(part), backwards=is_backwards))


implements(single)(lambda b, text: constant(as_text(text).code is not None))
implements(is_narrow)(lambda b, text: constant(as_text(text).is_narrow))


@implements(mapped)
def _mapped(b: Builder, value: Value, given: Value) -> Value:
    """It stores whole words, which can be loaded again at once, as single bytes cannot."""
    text, table = as_text(value), held_text(b, as_text(given))
    is_ascii = text.is_ascii and isinstance(given, Static) and given.value[:128].isascii()
    if text.code is not None:
        return character(text.of, text_storage.code_at(b, table, text.code), is_ascii=is_ascii)
    result, words = text_storage.new_words(b, replace(text, is_ascii=is_ascii), text.length)
    with b.loop(shr(add(text.length, WORD - 1), Const(3)), is_brief=True) as k:
        end = b.let(expr_builders.mul(add(k, 1), WORD))
        stop = b.let(expr_builders.min_(end, text.length))
        unused = expr_builders.cast(expr_builders.mul(sub(end, stop), 8), UINT64)
        old = b.let(shr(text_storage.load_before(b, text, stop), unused))
        new: Expr = Const(0, type=UINT64)
        for bit in range(0, 64, 8):
            index = b.let(expr_builders.cast(build.and_(build.shr(old, bit), 255), INDEX))
            found = expr_builders.cast(text_storage.code_at(b, table, index), UINT64)
            new = build.or_(new, build.shl(found, bit))
        b.emit(Store(words, (add(k, 1),), new))
    return result


@implements(has_only_ascii)
def _has_only_ascii(b: Builder, value: Value) -> Value:
    text = as_text(value)
    if text.is_ascii:
        return constant(True)
    is_narrow = expr_builders.eq(text.shift, 0)
    if text.code is not None:
        return boolean(expr_builders.and_(is_narrow, expr_builders.lt(text.code, 128)))
    bits = b.cell("bits", text_storage.packed(b, text, text.length))
    with b.loop(shr(text.length, Const(3)), is_brief=True) as k:
        word = text_storage.load_before(b, text, expr_builders.mul(add(k, 1), 8))
        b.emit(Store(bits, (), build.or_(b.load(bits), word)))
    high = build.and_(b.load(bits), Const(0x8080808080808080, type=UINT64))
    return boolean(expr_builders.and_(is_narrow, build.eq(high, 0)))


@implements(as_ascii)
def _as_ascii(b: Builder, value: Value, cls: Static) -> Value:
    text = replace(as_text(value), of=cls.value, shift=ZERO, choices=None, source=None)
    return replace(text, is_ascii=cls.value is str)


@cache
def _satisfying(cls: type, test: Callable[[Any], object], stop: int) -> list[int]:
    return [x for x in range(stop) if test(chr(x) if cls is str else bytes([x]))]


@cache
def _bits(test: Callable[[Any], object]) -> bytes:
    table = bytearray(BASIC_PLANE // 8)
    for x in _satisfying(str, test, BASIC_PLANE):
        table[x >> 3] |= 1 << (x & 7)
    return bytes(table)


@implements(satisfies)
def _satisfies(b: Builder, value: Value, given: Value, test: Value) -> Value:
    text, found, function = as_text(value), convert.index(b, given), python_object(test)
    if text.is_narrow:
        codes = _satisfying(text.of, function, 128 if text.is_ascii else 256)
        return boolean(text_comparison.is_among(b, found, codes, is_narrow=True))
    within = expr_builders.min_(found, BASIC_PLANE - 1)  # That one is not a character.
    table = held_text(b, as_text(Static(_bits(function))))
    byte: Expr = text_storage.code_at(b, table, shr(within, Const(3)))
    return boolean(build.eq(build.and_(shr(byte, build.and_(within, 7)), ONE), 1))
