"""The `is` predicates, and changes of case. CPython maps the case of anything but ASCII."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tilery.frontend.library.text.methods import python_method, text_method
from tilery.frontend.library.text.primitives import (
    BASIC_PLANE,
    as_ascii,
    blank,
    code,
    has_only_ascii,
    is_narrow,
    mapped,
    put,
    satisfies,
    single,
    steps,
)
from tilery.frontend.library.text.pure_calls import ANY_STR, in_python
from tilery.frontend.library.text.splitting import is_space

_BYTES = bytes(range(256))
_LOWER, _UPPER, _SWAPPED = _BYTES.lower(), _BYTES.upper(), _BYTES.swapcase()


def _all(text: Any, test: Callable[[Any], Any], method: Callable[[Any], Any]) -> Any:
    """Return whether each character passes the test, which is the method's own."""
    if single(text) and is_narrow(text):
        return satisfies(text, code(text, 0), test)
    for k in steps(len(text)):
        found = code(text, k)
        if not is_narrow(text) and found >= BASIC_PLANE:
            return in_python(False, method, text)
        if not satisfies(text, found, test):
            return False
    return True


def _is_alnum(character: Any) -> Any:
    return character.isalnum()


def _is_alpha(character: Any) -> Any:
    return character.isalpha()


def _is_digit(character: Any) -> Any:
    return character.isdigit()


def _is_lower(character: Any) -> Any:
    return character.islower()


def _is_upper(character: Any) -> Any:
    return character.isupper()


def _spoils_lower(character: Any) -> Any:
    return character.istitle()


def _spoils_upper(character: Any) -> Any:
    return character.islower() or (character.istitle() and not character.isupper())


@text_method("isalnum")
def _isalnum(text: Any, /) -> Any:
    return len(text) > 0 and _all(text, _is_alnum, str.isalnum)


@text_method("isalpha")
def _isalpha(text: Any, /) -> Any:
    return len(text) > 0 and _all(text, _is_alpha, str.isalpha)


@text_method("isdigit")
def _isdigit(text: Any, /) -> Any:
    return len(text) > 0 and _all(text, _is_digit, str.isdigit)


@text_method("isspace")
def _isspace(text: Any, /) -> Any:
    return len(text) > 0 and _all(text, is_space, str.isspace)


@text_method("isdecimal")
def _isdecimal(text: Any, /) -> Any:
    return len(text) > 0 and _all(text, str.isdecimal, str.isdecimal)


@text_method("isnumeric")
def _isnumeric(text: Any, /) -> Any:
    return len(text) > 0 and _all(text, str.isnumeric, str.isnumeric)


@text_method("isprintable")
def _isprintable(text: Any, /) -> Any:
    return _all(text, str.isprintable, str.isprintable)


@text_method("isascii")
def _isascii(text: Any, /) -> Any:
    return has_only_ascii(text) or (not is_narrow(text) and _all(text, str.isascii, str.isascii))


def _has_case(text: Any, has_it: Any, spoils_it: Any, method: Callable[[Any], Any]) -> Any:
    if single(text) and is_narrow(text):
        return satisfies(text, code(text, 0), has_it)
    is_cased = False
    for k in steps(len(text)):
        found = code(text, k)
        if not is_narrow(text) and found >= BASIC_PLANE:
            return in_python(False, method, text)
        if satisfies(text, found, spoils_it):
            return False
        is_cased |= satisfies(text, found, has_it)
    return is_cased


@text_method("islower")
def _islower(text: Any, /) -> Any:
    return _has_case(text, _is_lower, _spoils_lower, str.islower)


@text_method("isupper")
def _isupper(text: Any, /) -> Any:
    return _has_case(text, _is_upper, _spoils_upper, str.isupper)


python_method("istitle", False)
python_method("isidentifier", False)


def _recased(text: Any, method: Callable[[str], str], change: Callable[[Any], Any]) -> Any:
    """Return what `change` makes of the string, if that is ASCII or `bytes`."""
    if isinstance(text, bytes):
        return change(text)
    if has_only_ascii(text):
        return change(as_ascii(text, str))
    return in_python(ANY_STR, method, text)


@text_method("lower")
def _lower(text: Any, /) -> Any:
    return _recased(text, str.lower, lambda text: mapped(text, _LOWER))


@text_method("casefold")
def _casefold(text: Any, /) -> Any:
    return _recased(text, str.casefold, lambda text: mapped(text, _LOWER))


@text_method("upper")
def _upper(text: Any, /) -> Any:
    return _recased(text, str.upper, lambda text: mapped(text, _UPPER))


@text_method("swapcase")
def _swapcase(text: Any, /) -> Any:
    return _recased(text, str.swapcase, lambda text: mapped(text, _SWAPPED))


def _with_capitals(text: Any, in_each_word: bool) -> Any:
    result, is_first = blank(text, len(text)), True
    for k in steps(len(text)):
        found = code(text, k)
        put(result, k, code(_UPPER, found) if is_first else code(_LOWER, found))
        is_first = in_each_word and code(_SWAPPED, found) == found
    return result


@text_method("capitalize")
def _capitalize(text: Any, /) -> Any:
    return _recased(text, str.capitalize, lambda text: _with_capitals(text, False))


@text_method("title")
def _title(text: Any, /) -> Any:
    return _recased(text, str.title, lambda text: _with_capitals(text, True))
