"""`split`, `splitlines` and `strip`, whose results are views, and `join`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tilery.frontend.library.text.methods import Part, checked_part, text_method
from tilery.frontend.library.text.primitives import (
    blank,
    code,
    piece,
    position,
    satisfies,
    steps,
    widest,
    write,
)

_CARRIAGE_RETURN, _LINE_FEED = 13, 10


def is_space(character: Any) -> Any:
    return character.isspace()


def _ends_line(character: Any) -> Any:
    return character.splitlines() != [character]


def _is_cut(text: Any, index: int, characters: Any) -> Any:
    if characters is None:
        return satisfies(text, code(text, index), is_space)
    return text[index] in characters


def _skipped(text: Any, start: int, characters: Any, while_cut: bool) -> int:
    """Return where a run ends, of these characters or of others."""
    while start < len(text) and _is_cut(text, start, characters) == while_cut:
        start += 1
    return start


def _skipped_back(text: Any, stop: int, characters: Any, while_cut: bool) -> int:
    while stop > 0 and _is_cut(text, stop - 1, characters) == while_cut:
        stop -= 1
    return stop


@text_method("lstrip")
def _lstrip(text: Any, characters: Part | None = None, /) -> Any:
    return piece(text, _skipped(text, 0, characters, True), len(text))


@text_method("rstrip")
def _rstrip(text: Any, characters: Part | None = None, /) -> Any:
    return piece(text, 0, _skipped_back(text, len(text), characters, True))


@text_method("strip")
def _strip(text: Any, characters: Part | None = None, /) -> Any:
    return _rstrip(_lstrip(text, characters), characters)


@text_method("split")
def _split(text: Any, /, sep: Part | None = None, maxsplit: int = -1) -> list[Any]:
    if sep is not None and not sep:
        raise ValueError("empty separator")
    parts: list[Any] = []
    start, size = 0, len(text)
    while start <= size:
        is_last = maxsplit >= 0 and len(parts) == maxsplit
        if sep is None:
            start = _skipped(text, start, None, True)
            if start == size:
                break
            stop = size if is_last else _skipped(text, start, None, False)
        else:
            found = -1 if is_last else position(piece(text, start, size), sep)
            stop = size if found < 0 else start + found
        parts.append(piece(text, start, stop))
        start = stop + (1 if sep is None else len(sep))
    return parts


@text_method("rsplit")
def _rsplit(text: Any, /, sep: Part | None = None, maxsplit: int = -1) -> list[Any]:
    if sep is not None and not sep:
        raise ValueError("empty separator")
    parts: list[Any] = []
    stop = len(text)
    while stop >= 0:
        is_last = maxsplit >= 0 and len(parts) == maxsplit
        if sep is None:
            stop = _skipped_back(text, stop, None, True)
            if stop == 0:
                break
            start = 0 if is_last else _skipped_back(text, stop, None, False)
        else:
            found = -1 if is_last else position(piece(text, 0, stop), sep, True)
            start = 0 if found < 0 else found + len(sep)
        parts.append(piece(text, start, stop))
        stop = start - (1 if sep is None else len(sep))
    parts.reverse()
    return parts


@text_method("splitlines")
def _split_lines(text: Any, /, keepends: Any = False) -> list[Any]:
    lines = []
    start, size = 0, len(text)
    while start < size:
        stop = start
        while stop < size and not satisfies(text, code(text, stop), _ends_line):
            stop += 1
        end = min(stop + 1, size)
        if end < size and code(text, stop) == _CARRIAGE_RETURN and code(text, end) == _LINE_FEED:
            end += 1
        lines.append(piece(text, start, end if keepends else stop))
        start = end
    return lines


@text_method("join")
def _join(separator: Any, iterable: Iterable[Any], /) -> Any:
    items = iterable if isinstance(iterable, list) else list(iterable)
    like, size = widest(separator), len(separator) * max(len(items) - 1, 0)
    for k in steps(len(items)):
        item = checked_part(separator, items[k])
        like, size = widest(like, item), size + len(item)
    result, at = blank(like, size), 0
    for k in steps(len(items)):
        if k:
            at = write(result, at, separator)
        at = write(result, at, checked_part(separator, items[k]))
    return result
