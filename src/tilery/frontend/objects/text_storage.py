"""Reads the characters of strings, makes new ones, and takes them across the boundary.

The first word of a block is where its characters end, if more may be put behind them, and else 0.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from tilery.abi.models.texts import TextSig
from tilery.abi.native.language import WORD
from tilery.frontend.core import expr_builders
from tilery.frontend.core.boundary import Sent, receiver, sender
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.expr_builders import ONE, ZERO, add, cast, shl, shr, sub
from tilery.frontend.core.texts import (
    NO_OWNER,
    Text,
    as_text,
    bind_memory,
    character,
    held_text,
    size_of,
)
from tilery.frontend.core.values import Static, Value
from tilery.ir.expressions import AddressOf, AliasSet, Buffer, Const, Expr, OwnerOf, Var
from tilery.ir.intrinsics import Intrinsic
from tilery.ir.statements import NO_EFFECTS, Allocate, Call, Section, Store
from tilery.ir.types import ADDRESS, INDEX, OWNER, UINT8, UINT32, UINT64, Type

MAX_LENGTH = 1 << 56  # No size in bytes overflows below this.
_ALLOCATES = NO_EFFECTS._replace(may_fail=True, allocates=True)


def _memory(b: Builder, text: Text) -> tuple[Buffer, Expr]:
    memory = text.memory or held_text(b, text).memory
    assert memory
    return memory


def load_before(b: Builder, text: Text, stop: Expr, type_: Type = UINT64) -> Expr:
    """Return the bytes that end at this offset. Those before the string may be anything."""
    at = add(text.address, sub(stop, type_.size))
    return b.load(bind_memory(b, "word", type_, text.owner, at, ONE), ZERO)


def packed(b: Builder, text: Text, stop: Expr) -> Expr:
    """Return the up to eight characters of a narrow string before `stop`, the first lowest."""
    return b.let(without_unused(load_before(b, text, stop), stop))


def without_unused(word: Expr, count: Expr) -> Expr:
    """Return only so many of a word's last bytes."""
    unused = expr_builders.mul(sub(WORD, expr_builders.min_(count, WORD)), 8)
    return shr(word, cast(unused, UINT64))


def code_at(b: Builder, text: Text, index: Expr) -> Expr:
    """Return a character's code. The caller has seen to it that the index is in range."""
    if text.code is not None:
        return text.code
    if text.is_narrow:
        buffer, start = _memory(b, text)
        return b.let(cast(b.load(buffer, add(start, index)), INDEX))
    word = cast(load_before(b, text, size_of(add(index, 1), text.shift), UINT32), INDEX)
    return b.let(shr(word, sub(32, shl(Const(8), text.shift))))


def part(b: Builder, text: Text, start: Expr, length: Expr) -> Text:
    """Return a view of some characters. The caller has seen to it that they exist."""
    offset = b.let(size_of(start, text.shift))
    memory = text.memory and (text.memory[0], b.let(add(text.memory[1], offset)))
    view = Text(text.of, add(text.address, offset), b.let(length), text.shift, text.owner)
    return replace(view, is_ascii=text.is_ascii, memory=memory)


def character_at(b: Builder, text: Text, index: Expr) -> Text:
    code = code_at(b, text, index)
    if text.is_narrow:
        return character(text.of, code, is_ascii=text.is_ascii)
    return replace(part(b, text, index, ONE), code=code)


def new_words(b: Builder, like: Text, length: Expr) -> tuple[Text, Buffer]:
    """Return a string that the caller then fills, and its block. It starts at the second word."""
    length, shift = b.let(length), b.let(like.shift)
    spare = 0 if shift == ZERO else 3  # `store_code` needs them.
    count = shr(add(size_of(length, shift), 2 * WORD - 1 + spare), Const(3))
    block = Buffer("text", UINT64, 1, AliasSet.TEXT)
    b.emit(Allocate(block, (b.let(count),)))
    b.emit(Store(block, (ZERO,), Const(0, type=UINT64)))
    address = add(cast(AddressOf(block), INDEX), WORD)
    return held_text(b, Text(like.of, address, length, shift, OwnerOf(block), like.is_ascii)), block


def new_text(b: Builder, like: Text, length: Expr) -> Text:
    """Return a string that the caller then fills, with characters like those of another."""
    return new_words(b, like, length)[0]


def store_code(b: Builder, text: Text, index: Expr, code: Expr) -> None:
    """Set a character of a new string. This may spoil those behind it, so they must come later."""
    if text.is_narrow:
        buffer, start = _memory(b, text)
        b.emit(Store(buffer, (add(start, index),), cast(code, UINT8)))
        return
    at = add(text.address, size_of(index, text.shift))
    b.emit(Store(bind_memory(b, "word", UINT32, text.owner, at, ONE), (ZERO,), cast(code, UINT32)))


def call_routine(
    b: Builder, which: Intrinsic, args: Sequence[Expr], *read: Text, written: Text | None = None
) -> Var:
    """Emit an intrinsic that touches these strings alone, and return its result."""
    result = b.fresh("found")
    sections = [_section(b, text, written=False) for text in read]
    sections += [_section(b, written, written=True)] if written else []
    b.emit(Call((result,), which, tuple(args), tuple(sections), NO_EFFECTS, foreign=True))
    return result


def _section(b: Builder, text: Text, *, written: bool) -> Section:
    return Section(AddressOf(_memory(b, text)[0]), (ZERO,), frozenset({0}), 0, written)


def write_text(b: Builder, text: Text, index: Expr, piece: Text) -> None:
    """Copy a piece into a new string that is at least as wide, on the terms of `store_code`."""
    if piece.code is not None:
        store_code(b, text, index, piece.code)
        return
    target = add(text.address, size_of(index, text.shift))
    if text.is_narrow:
        args = cast(target, ADDRESS), cast(piece.address, ADDRESS), piece.length
        call_routine(b, Intrinsic.COPY_BYTES, args, piece, written=text)
    else:
        source = piece.address, piece.length, piece.shift
        call_routine(b, Intrinsic.COPY_TEXT, (target, text.shift, *source), piece, written=text)


def widest(*texts: Text) -> Text:
    """Return an empty string that is like all of these at once."""
    shift = reduce(expr_builders.max_, {x.shift: None for x in texts if not x.is_narrow} or [ZERO])
    empty = as_text(Static(texts[0].of()))
    return replace(empty, shift=shift, is_ascii=all(x.is_ascii for x in texts), choices=None)


def concatenated(b: Builder, pieces: Sequence[Text]) -> Text:
    """Return the pieces, of which there is at least one, end to end."""
    pieces = [x for x in pieces if x.length != ZERO] or pieces[:1]
    if len(pieces) == 1:
        return pieces[0]
    result = new_text(b, widest(*pieces), reduce(add, (x.length for x in pieces)))
    index = ZERO
    for piece in pieces:
        write_text(b, result, index, piece)
        index = b.let(add(index, piece.length))
    return result


def appended(b: Builder, text: Text, more: Text) -> Text:
    """Return `text + more`, with room for more, so that a string grows in linear time."""
    if not text.is_owned or more.length == ZERO:
        return concatenated(b, (text, more))
    owner, address = b.fresh("owner", OWNER), b.fresh("address")
    views = (x for one in (text, more) for x in (one.address, one.length, one.shift))
    args = text.owner, *views
    sections = _section(b, text, written=False), _section(b, more, written=False)
    b.emit(Call((owner, address), Intrinsic.APPEND_TEXT, args, sections, _ALLOCATES, foreign=True))
    like = widest(text, more)
    length, shift = b.let(add(text.length, more.length)), b.let(like.shift)
    return held_text(b, Text(text.of, address, length, shift, owner, like.is_ascii))


@receiver(TextSig)
def _receive(b: Builder, sig: TextSig, name: str, slots: tuple[Expr, ...]) -> Value:
    _, address, length, shift = slots
    source = b.translation.texts.by_sig.get(id(sig))
    if source and source.sig.value is not None:
        return Static(source.sig.value)
    if source and isinstance(length, Var):
        b.extents.add(length)
    text = Text(sig.cls, address, length, ZERO if sig.is_narrow else shift, NO_OWNER, sig.is_ascii)
    return held_text(b, replace(text, source=source), name)


@sender(Text)
def _send(b: Builder, text: Text, exact: bool, held: Expr) -> Sent:
    return TextSig(text.of), (text.owner, text.address, text.length, text.shift)
