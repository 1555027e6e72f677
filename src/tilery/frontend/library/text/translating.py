"""`translate` and `maketrans`. A table that is known at compile time becomes an array of bytes."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

from tilery.abi.references import Lookup, Query, Reference
from tilery.abi.translation_tables import spelling_of
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import capture, current
from tilery.frontend.core.registry import SEE_DOCS, call, implements, method_alias
from tilery.frontend.core.texts import Textual, as_text, is_constant_text
from tilery.frontend.core.values import (
    NONE,
    SingletonType,
    Static,
    Value,
    python_object,
)
from tilery.frontend.library.scalars.operators import fold
from tilery.frontend.library.text.methods import Part, checked_part
from tilery.frontend.library.text.primitives import (
    blank,
    code,
    mapped,
    piece,
    put,
    steps,
    widest,
)
from tilery.frontend.library.text.pure_calls import ANY_STR, in_python

_Items = tuple[tuple[int, int | str | None], ...]
_IDENTITY = bytes(range(256))


@dataclass(frozen=True)
class KnownTable(Value):
    """A dict for `str.translate`, which is its only use."""

    precedence = 9

    items: _Items

    @property
    def cls(self) -> type:
        return dict

    def describe(self) -> str:
        return "table of str.maketrans"

    def value_type(self) -> SingletonType:
        return SingletonType(self)


@implements(operator.eq, operator.ne, operator.truth, on=KnownTable)
def _other_use(b: Builder, *args: Value) -> Value:
    b.refuse("this table can only be given to `translate`", "Make the dict outside the kernel.")


def global_table(b: Builder, reference: Reference) -> Value | None:
    """Return a global as a known table, which each call checks, if it is a plain one."""
    if type(table := current(b, reference)) is not dict or not b.translation.texts.trusts_tables:
        return None
    parts = reference.source, reference.kind.name, reference.name, reference.attributes
    if capture(b, Reference(Query(spelling_of, parts), Lookup.QUERY, reference.spelling)) == NONE:
        return None
    b.translation.texts.has_tables = True
    return KnownTable(tuple(table.items()))


def _by_table(text: Any, table: Any, like: Any, deleted: Any) -> Any:
    """Map the characters below 256 to others of those."""
    result, length = blank(widest(text, like), len(text)), 0
    for k in steps(len(text)):
        found = code(text, k)
        if found > 255 or found not in deleted:
            put(result, length, found if found > 255 else code(table, found))
            length += 1
    return piece(result, 0, length)


def _known(b: Builder, text: Value, table: dict[int, int | str | None]) -> Value:
    codes = {k: ord(x) if isinstance(x, str) and len(x) == 1 else x for k, x in table.items()}
    kept = {k: x for k, x in codes.items() if x is not None and x != ""}
    if not all(isinstance(x, int) and 0 <= x < 256 for x in (*codes, *kept.values())):
        return call(b, in_python, Static(ANY_STR), Static(str.translate), text, Static(table))
    data = bytes(int(kept.get(k, k)) for k in range(256))
    if len(kept) == len(codes) and as_text(text).is_narrow:
        return call(b, mapped, text, Static(data))
    like = Static("" if data[:128].isascii() else "\xff")
    return call(b, _by_table, text, Static(data), like, Static(bytes(codes.keys() - kept.keys())))


def _by_dict(text: str, table: dict[int, Any]) -> str:
    pieces = []
    for character in text:
        found = table.get(ord(character), character)
        if found is not None:
            pieces.append(_as_characters(found))
    return "".join(pieces)


def _as_characters(found: Any) -> Any:
    if isinstance(found, int):
        if not 0 <= found < 0x110000:
            raise ValueError("character mapping must be in range(0x110000)")
        return chr(found)
    return checked_part("", found)


def _of_bytes(data: Any, table: Part | None, /, delete: Part = b"") -> Any:
    table = _IDENTITY if table is None else checked_part(data, table)
    if len(table) != len(_IDENTITY):
        raise ValueError("translation table must be 256 characters long")
    if not checked_part(data, delete):
        return mapped(data, table)
    return _by_table(data, table, b"", delete)


@implements(str.translate, bytes.translate)
def translate(b: Builder, text: Value, table: Value, /, *args: Value, **kwargs: Value) -> Value:
    if not isinstance(text, Textual):
        b.refuse(f"translate() of a {text.describe()} cannot be compiled", SEE_DOCS)
    if text.cls is bytes:
        return call(b, _of_bytes, text, table, *args, **kwargs)
    if args or kwargs:
        b.fail(TypeError, "str.translate() takes exactly one argument")
    if isinstance(table, KnownTable):
        return _known(b, text, dict(table.items))
    if table.cls is not dict:
        b.refuse(f"translate() with a {table.describe()} cannot be compiled", "Give it a dict.")
    return call(b, _by_dict, text, table)


implements(translate)(translate)
method_alias(Textual, "translate", translate)


def _make_dict(old: Any, new: Any, deleted: Any = "", /) -> dict[int, int | None]:
    if len(checked_part("", old)) != len(checked_part("", new)):
        raise ValueError("the first two maketrans arguments must have equal length")
    table: dict[int, int | None] = {code(old, k): code(new, k) for k in steps(len(old))}
    for character in checked_part("", deleted):
        table[ord(character)] = None
    return table


def _with_codes(mapping: dict[Any, Any]) -> dict[int, Any]:
    table = {}
    for key, value in mapping.items():
        if isinstance(key, str) and len(key) != 1:
            raise ValueError("string keys in translate table must be of length 1")
        table[ord(key) if isinstance(key, str) else operator.index(key)] = value
    return table


@implements(str.maketrans)
def _make_table(b: Builder, first: Value, /, *rest: Value) -> Value:
    if not rest:
        if first.cls is not dict:
            b.fail(TypeError, "if you give only one argument to maketrans it must be a dict")
        return call(b, _with_codes, first)
    if not all(map(is_constant_text, (first, *rest))):
        return call(b, _make_dict, first, *rest)
    try:
        return KnownTable(tuple(str.maketrans(*map(python_object, (first, *rest))).items()))
    except (TypeError, ValueError) as error:
        b.fail(type(error), str(error))


@implements(bytes.maketrans)
def _make_bytes_table(b: Builder, old: Value, new: Value, /) -> Value:
    if is_constant_text(old) and is_constant_text(new):
        return fold(b, bytes.maketrans, old, new)
    return call(b, in_python, Static(b""), Static(bytes.maketrans), old, new)
