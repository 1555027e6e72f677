"""`replace`, and the methods that pad a string."""

from __future__ import annotations

import sys
from typing import Any

from tilery.frontend.library.text.methods import Part, python_method, text_method
from tilery.frontend.library.text.primitives import (
    blank,
    code,
    piece,
    position,
    put,
    steps,
    widest,
    write,
)
from tilery.frontend.library.text.searching import count as occurrences

_PLUS, _MINUS = ord("+"), ord("-")


def _replace(text: Any, old: Part, new: Part, /, count: int = -1) -> Any:
    size, like = len(text), widest(text, new)
    if len(old) == 1 and len(new) == 1 and count < 0:
        result, unwanted, wanted = blank(like, size), code(old, 0), code(new, 0)
        for k in range(size):
            put(result, k, wanted if (found := code(text, k)) == unwanted else found)
        return result
    times = occurrences(text, old)
    times = times if count < 0 else min(times, count)
    result = blank(like, size + times * (len(new) - len(old)))
    start = at = 0
    for k in steps(times):
        gap = position(piece(text, start, size), old) if old else min(k, 1)
        at = write(result, write(result, at, piece(text, start, start + gap)), new)
        start += gap + len(old)
    write(result, at, piece(text, start, size))
    return result


def _replace_by_position(text: Any, old: Part, new: Part, count: int = -1, /) -> Any:
    return _replace(text, old, new, count)


text_method("replace")(_replace if sys.version_info >= (3, 13) else _replace_by_position)


def padded(text: Any, before: int, after: int, fill: Any) -> Any:
    """Return the string between so many of a character."""
    if fill is None:
        fill = " " if isinstance(text, str) else b" "
    if len(fill) != 1:
        raise TypeError("The fill character must be exactly one character long")
    result = blank(widest(text, fill), before + len(text) + after)
    for k in steps(before):
        put(result, k, code(fill, 0))
    at = write(result, before, text)
    for k in steps(after):
        put(result, at + k, code(fill, 0))
    return result


def _room(text: Any, width: int) -> int:
    return max(width, len(text)) - len(text)


@text_method("ljust")
def _ljust(text: Any, width: int, fill: Part = None, /) -> Any:
    return padded(text, 0, _room(text, width), fill)


@text_method("rjust")
def _rjust(text: Any, width: int, fill: Part = None, /) -> Any:
    return padded(text, _room(text, width), 0, fill)


@text_method("center")
def _center(text: Any, width: int, fill: Part = None, /) -> Any:
    room = _room(text, width)
    before = room // 2 + (room & width & 1)
    return padded(text, before, room - before, fill)


@text_method("zfill")
def zfill(text: Any, width: int, /) -> Any:
    room = _room(text, width)
    signs = 1 if text and code(text, 0) in (_PLUS, _MINUS) else 0
    result = blank(text, room + len(text))
    write(result, 0, piece(text, 0, signs))
    for k in steps(room):
        put(result, signs + k, ord("0"))
    write(result, signs + room, piece(text, signs, len(text)))
    return result


python_method("expandtabs")
