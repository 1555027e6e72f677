"""A `str` or `bytes` that is known only at run time, and how it joins with constant ones.

It is a view of characters that never change, each of `1 << shift` bytes, so a slice copies nothing.
They may be wider than they need be. The word before the first character can always be read, so one
load that ends at a character fetches it at any width, or fetches a whole short string.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tilery.abi.models.texts import shift_of
from tilery.frontend.core import expr_builders
from tilery.frontend.core.emitter import Emitter
from tilery.frontend.core.expr_builders import ONE, ZERO
from tilery.frontend.core.text_inputs import TextInput
from tilery.frontend.core.values import Key, Static, Value, ValueType
from tilery.ir.build import TRUE
from tilery.ir.expressions import AliasSet, Buffer, Cast, Const, Expr, Literal, OwnerOf
from tilery.ir.statements import Bind
from tilery.ir.types import ADDRESS, INDEX, OWNER, UINT8, Type

NO_OWNER = Const(0, type=OWNER)
_MAX_CHOICES = 12  # A loop is translated again for each that it adds.
_EVERY_BYTE = Cast(Literal(bytes(range(256))), type=INDEX)


class _AnyText(type):
    def __instancecheck__(cls, value: object) -> bool:
        return type(value) is Text or is_constant_text(value)


class Textual(Value, metaclass=_AnyText):
    """For `implements(on=...)`, this is the class of all strings, constant or not."""

    precedence = 1


def is_constant_text(value: object) -> bool:
    return isinstance(value, Static) and type(value.value) in (str, bytes)


@dataclass(frozen=True)
class Text(Value):
    precedence = 1

    of: type
    address: Expr
    length: Expr
    shift: Expr = ZERO
    owner: Expr = NO_OWNER  # A constant or an input has none.
    is_ascii: bool = False  # It is a narrow `str` that is known to have no other characters.
    # These are bytes that hold it, and the position of its first.
    memory: tuple[Buffer, Expr] | None = None
    code: Expr | None = None  # It is known to be this one character.
    # It is one of these constants, and has that one's address.
    choices: tuple[Any, ...] | None = None
    source: TextInput | None = field(default=None, compare=False)  # It is all of this argument.

    @property
    def cls(self) -> type:
        return self.of

    @property
    def is_narrow(self) -> bool:
        return self.shift == ZERO

    @property
    def is_owned(self) -> bool:
        return self.owner != NO_OWNER

    def map_exprs(self, function: Callable[[Expr], Expr]) -> Text:
        """The owner and the address stay as they are, so that passes see whose memory it is."""
        return replace(
            self,
            length=function(self.length),
            shift=function(self.shift),
            code=self.code and function(self.code),
        )

    def value_type(self) -> TextType:
        is_character = self.code is not None and self.is_narrow
        is_owned = self.is_owned and not is_character
        return TextType(
            self.of, self.choices, is_character, self.is_narrow, self.is_ascii, is_owned
        )


def character(cls: type, code: Expr, *, is_ascii: bool = False) -> Text:
    """Return the string of one character whose code is below 256."""
    return Text(cls, expr_builders.add(_EVERY_BYTE, code), ONE, is_ascii=is_ascii, code=code)


def as_text(value: Value) -> Text:
    """Return a string as a view. A constant lies in the program's own memory."""
    if isinstance(value, Text):
        return value
    assert isinstance(value, Static)
    known, shift = value.value, shift_of(value.value)
    facts: Any = {"is_ascii": isinstance(known, str) and known.isascii(), "choices": (known,)}
    if len(known) == 1 and not shift:
        return replace(character(value.cls, Const(ord(known))), **facts)
    if isinstance(known, bytes):
        data = known
    else:
        encoding = ("latin-1", "utf-16-le", "utf-32-le")[shift]
        data = known.encode(encoding, "surrogatepass")
    address, code = Cast(Literal(data), type=INDEX), Const(ord(known)) if len(known) == 1 else None
    return Text(value.cls, address, Const(len(known)), Const(shift), code=code, **facts)


def bind_memory(b: Emitter, name: str, type_: Type, owner: Expr, at: Expr, count: Expr) -> Buffer:
    buffer = Buffer(name, type_, 1, AliasSet.TEXT)
    b.emit(Bind(buffer, owner, expr_builders.cast(at, ADDRESS), (count,), (Const(type_.size),)))
    return buffer


def size_of(length: Expr, shift: Expr) -> Expr:
    """Return how many bytes so many characters have."""
    return expr_builders.shl(length, shift)


def held_text(b: Emitter, text: Text, name: str = "text", held: Expr = TRUE) -> Text:
    """Return a string that stays alive for the rest of the block, whatever it was loaded from."""
    size = b.let(expr_builders.select(held, size_of(text.length, text.shift), 0))
    buffer = bind_memory(b, name, UINT8, text.owner, text.address, size)
    owner = OwnerOf(buffer) if text.is_owned else NO_OWNER
    return replace(text, owner=owner, memory=(buffer, ZERO))


@dataclass(frozen=True)
class TextType(ValueType):
    """All the strings of a class are one type, which has only the slots that they need."""

    of: type
    choices: tuple[Any, ...] | None
    is_character: bool
    is_narrow: bool
    is_ascii: bool
    is_owned: bool

    @property
    def key(self) -> Hashable:
        return self.of

    @property
    def declares_buffers(self) -> bool:
        return self.choices is None and not self.is_character

    def join(self, other: TextType) -> TextType:
        choices = None
        if self.choices and other.choices:
            choices = tuple(sorted({*self.choices, *other.choices}))
        return TextType(
            self.of,
            choices if choices and len(choices) <= _MAX_CHOICES else None,
            self.is_character and other.is_character,
            self.is_narrow and other.is_narrow,
            self.is_ascii and other.is_ascii,
            self.is_owned or other.is_owned,
        )

    def slots(self) -> dict[Key, Type]:
        if self.choices and len(self.choices) == 1:
            return {}
        if self.is_character:
            return {("code",): UINT8}
        found: dict[Key, Type] = {("owner",): OWNER} if self.is_owned else {}
        found |= {("address",): INDEX, ("length",): INDEX}
        return found if self.is_narrow else found | {("shift",): UINT8}

    def pack(self, value: Value) -> dict[Key, Expr]:
        text = as_text(value)
        if text.code is not None and text.is_narrow:
            text = character(self.of, text.code)
        slots = self.slots().items()
        return {key: expr_builders.cast(getattr(text, str(key[0])), type_) for key, type_ in slots}

    def unpack(self, b: Emitter, slots: Mapping[Key, Expr], name: str, held: Expr) -> Value:
        if self.choices and len(self.choices) == 1:
            return Static(self.choices[0])
        if self.is_character:
            code = expr_builders.cast(slots["code",], INDEX)
            return replace(character(self.of, code, is_ascii=self.is_ascii), choices=self.choices)
        shift = expr_builders.cast(slots.get(("shift",), ZERO), INDEX)
        owner = slots.get(("owner",), NO_OWNER)
        text = Text(self.of, slots["address",], slots["length",], shift, owner, self.is_ascii)
        return (
            replace(text, choices=self.choices) if self.choices else held_text(b, text, name, held)
        )
