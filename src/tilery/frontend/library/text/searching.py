"""`find`, `count`, `startswith`, `partition` and their kin."""

from __future__ import annotations

from typing import Any

from tilery.frontend.library.text.methods import Needle, Part, checked_part, text_method
from tilery.frontend.library.text.primitives import code, piece, position


def _window(text: Any, start: int | None, stop: int | None) -> tuple[int, int]:
    """Return the bounds of a search. Unlike a slice's, the first may lie behind the second."""
    size = len(text)
    first = 0 if start is None else max(start + size, 0) if start < 0 else start
    last = size if stop is None else max(stop + size, 0) if stop < 0 else min(stop, size)
    return first, last


def _search(text: Any, part: Any, start: int | None, stop: int | None, backwards: bool) -> Any:
    if start is None and stop is None:
        return position(text, part, backwards)
    first, last = _window(text, start, stop)
    found = position(piece(text, first, last), part, backwards) if first <= last else -1
    return found if found < 0 else first + found


def _required(found: int) -> int:
    if found < 0:
        raise ValueError("substring not found")
    return found


@text_method("find")
def _find(text: Any, part: Needle, start: int | None = None, stop: int | None = None, /) -> Any:
    return _search(text, part, start, stop, False)


@text_method("rfind")
def _rfind(text: Any, part: Needle, start: int | None = None, stop: int | None = None, /) -> Any:
    return _search(text, part, start, stop, True)


@text_method("index")
def _index(text: Any, part: Needle, start: int | None = None, stop: int | None = None, /) -> int:
    return _required(_search(text, part, start, stop, False))


@text_method("rindex")
def _rindex(text: Any, part: Needle, start: int | None = None, stop: int | None = None, /) -> int:
    return _required(_search(text, part, start, stop, True))


@text_method("count")
def count(text: Any, part: Needle, start: int | None = None, stop: int | None = None, /) -> int:
    if start is not None or stop is not None:
        first, last = _window(text, start, stop)
        if first > last:
            return 0
        text = piece(text, first, last)
    total = 0
    if len(part) == 1:
        wanted = code(part, 0)
        for k in range(len(text)):
            total += code(text, k) == wanted
        return total
    if not part:
        return len(text) + 1
    at = 0
    while (found := position(piece(text, at, len(text)), part)) >= 0:
        at += found + len(part)
        total += 1
    return total


def _has_affix(text: Any, affix: Any, at_end: bool) -> Any:
    if len(affix) > len(text):
        return False
    first = len(text) - len(affix) if at_end else 0
    return piece(text, first, first + len(affix)) == affix


def _has_any(text: Any, affixes: Any, start: int | None, stop: int | None, at_end: bool) -> Any:
    is_there = True
    if start is not None or stop is not None:
        first, last = _window(text, start, stop)
        is_there = first <= last
        text = piece(text, min(first, last), last)
    for affix in affixes if isinstance(affixes, tuple) else (affixes,):
        if _has_affix(text, checked_part(text, affix), at_end) and is_there:
            return True
    return False


@text_method("startswith")
def _starts(text: Any, prefix: Any, start: int | None = None, stop: int | None = None, /) -> Any:
    return _has_any(text, prefix, start, stop, False)


@text_method("endswith")
def _ends(text: Any, suffix: Any, start: int | None = None, stop: int | None = None, /) -> Any:
    return _has_any(text, suffix, start, stop, True)


@text_method("removeprefix")
def _remove_prefix(text: Any, prefix: Part, /) -> Any:
    return piece(text, len(prefix) if _has_affix(text, prefix, False) else 0, len(text))


@text_method("removesuffix")
def _remove_suffix(text: Any, suffix: Part, /) -> Any:
    return piece(text, 0, len(text) - (len(suffix) if _has_affix(text, suffix, True) else 0))


def _in_three(text: Any, separator: Any, backwards: bool) -> tuple[Any, Any, Any]:
    if not separator:
        raise ValueError("empty separator")
    found = position(text, separator, backwards)
    start = found if found >= 0 else 0 if backwards else len(text)
    stop = start + len(separator) if found >= 0 else start
    return piece(text, 0, start), piece(text, start, stop), piece(text, stop, len(text))


@text_method("partition")
def _partition(text: Any, separator: Part, /) -> tuple[Any, Any, Any]:
    return _in_three(text, separator, False)


@text_method("rpartition")
def _rpartition(text: Any, separator: Part, /) -> tuple[Any, Any, Any]:
    return _in_three(text, separator, True)
