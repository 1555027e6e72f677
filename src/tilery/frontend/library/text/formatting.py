"""Makes the string that a `Deferred` stands for: `str`, `repr`, `format`, `%` and f-strings.

Templates are taken apart at compile time. Strings, integers and fixed-point floats are then written
by compiled code, and CPython formats the rest.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from string import Formatter
from typing import Any

from tilery.abi.models.texts import TextSig
from tilery.frontend.core import convert
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import SEE_DOCS, call, implements
from tilery.frontend.core.texts import Textual, as_text
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import (
    Scalar,
    Static,
    Tuple,
    Union,
    Value,
    alternatives,
    constant,
    is_constant,
    python_object,
)
from tilery.frontend.library.scalars.operators import fold
from tilery.frontend.library.text.numerals import aligned, fixed_point, numeral
from tilery.frontend.library.text.pure_calls import call_pure
from tilery.frontend.objects.exception_objects import ExceptionObject
from tilery.frontend.objects.exceptions import Deferred, text_of
from tilery.frontend.objects.models import Object
from tilery.frontend.objects.special_methods import is_modelled, special_method
from tilery.frontend.objects.text_storage import concatenated
from tilery.ir.types import INDEX
from tilery.runtime import callbacks

_SPEC = re.compile(
    r"(?:(?P<fill>.)?(?P<align>[<>^]))?(?P<sign>[-+ ]?)(?P<zero>0?)(?P<width>[1-9][0-9]{0,3})?"
    r"(?:\.(?P<precision>[0-9]{1,2}))?(?P<kind>[bdfosxX]?)",
    re.DOTALL,
)
_CONVERSION = re.compile(r"%([-0+]?)([1-9][0-9]{0,3})?(\.[0-9]{1,2})?([dfirsxX])|%%")
_BASES = {"": 10, "d": 10, "b": 2, "o": 8, "x": 16, "X": 16}
_MAX_PRECISION = 15
_CONVERTERS: dict[str, Callable[[object], str]] = {"s": str, "r": repr, "a": ascii}
_ASCII, _ANY = TextSig(str, is_narrow=True, is_ascii=True), TextSig(str)


def is_deferred(value: Value) -> bool:
    return any(isinstance(x, Deferred) and x.of is str for x in alternatives(value))


def made(b: Builder, value: Value) -> Value:
    """Return the value, with a real string in place of a deferred one."""
    if not is_deferred(value):
        return value
    if isinstance(value, Union):
        return each(b, partial(made, b), value)
    assert isinstance(value, Deferred)
    args = [_within(b, n, made, b, x) for n, x in enumerate(value.args)]
    named = {name: _within(b, name, made, b, x) for name, x in value.kwargs.items()}
    if value.function is str.format:
        return b.share(each(b, lambda text: _by_fields(b, text, args[1:], named), args[0]))
    if not named and (maker := _MAKERS.get(value.function)):
        return b.share(each(b, partial(maker, b), *args))
    return _in_python(b, value.function, args, named)


def _within(b: Builder, step: object, function: Callable[..., Value], *args: Any) -> Value:
    with b.within(step):
        return function(*args)


def _in_python(
    b: Builder,
    function: Callable[..., object],
    args: Sequence[Value],
    named: Mapping[str, Value] | None = None,
    sig: TextSig = _ANY,
) -> Value:
    if not named:
        return call_pure(b, sig, function, args)
    given = Static(function), constant(tuple(named)), *args, *named.values()
    return call_pure(b, sig, callbacks.with_keywords, given)


def _is_str(value: Value) -> bool:
    return isinstance(value, Textual) and value.cls is str


def _is_int(value: Value) -> bool:
    return isinstance(value, Scalar) and value.dtype.kind in "iu" and INDEX in value.exact_types


def _is_float(value: Value) -> bool:
    return isinstance(value, Scalar) and issubclass(value.cls, float)


def _converted(function: Callable[..., str], b: Builder, *args: Value) -> Value:
    """Return `str`, `repr` or `ascii` of a value."""
    value, *codec = args
    if codec and isinstance(value, Textual) and value.cls is bytes and function is str:
        return call(b, bytes.decode, value, *codec)
    if not codec and function is str and _is_str(value):
        return value
    if not codec and _is_int(value) and (function is str or value.cls is int):
        return call(b, numeral, call(b, int, value))
    if not codec and value.cls is bool:
        return call(b, _truth_value, value)
    return _in_python(b, function, args, sig=_ASCII if isinstance(value, Scalar) else _ANY)


def _truth_value(value: bool) -> str:
    return "True" if value else "False"


def _formatted(b: Builder, value: Value, spec: Value | None = None) -> Value:
    spec = spec or Static("")
    is_known = isinstance(spec, Static) and spec.cls is str
    parts = _SPEC.fullmatch(python_object(spec)) if is_known else None
    if parts and not parts[0] and (_is_str(value) or value.cls in (bool, int, float)):
        return _converted(str, b, value)
    if parts and (text := _by_spec(b, value, parts)):
        return text
    # The kinds `c` and `n` may give any character.
    is_ascii = is_known and re.fullmatch(r"[^cn\x80-\U0010ffff]*", python_object(spec))
    sig = _ASCII if is_ascii and isinstance(value, Scalar) else _ANY
    return _in_python(b, format, (value, spec), sig=sig)


def _by_spec(b: Builder, value: Value, spec: re.Match[str]) -> Value | None:
    kind, sign = spec["kind"], Static(spec["sign"].strip("-"))
    precision = None if spec["precision"] is None else int(spec["precision"])
    if spec["zero"] and spec["align"]:
        return None
    if _is_str(value) and kind in ("", "s") and not (spec["sign"] or spec["zero"]):
        text = value if precision is None else call(b, _first, value, constant(precision))
    elif _is_int(value) and kind in _BASES and precision is None:
        text = call(b, numeral, call(b, int, value), constant(_BASES[kind]), sign)
        text = call(b, str.upper, text) if kind == "X" else text
    elif (_is_int(value) or _is_float(value)) and kind == "f":
        places = 6 if precision is None else precision
        if places > _MAX_PRECISION:
            return None
        whole = Static(f"{spec['sign']}.{places}f")
        text = call(b, fixed_point, convert.to_float(b, value), constant(places), sign, whole)
    else:
        return None
    if not spec["width"]:
        return text
    width = constant(int(spec["width"]))
    if spec["zero"]:
        return call(b, _zero_filled, text, width, sign)
    align = spec["align"] or ("<" if _is_str(value) else ">")
    return call(b, aligned, text, width, Static(align), Static(spec["fill"] or " "))


def _first(text: str, count: int) -> str:
    return text[:count]


def _zero_filled(text: str, width: int, sign: str) -> str:
    return " " + text[1:].zfill(width - 1) if sign == " " and text[0] == " " else text.zfill(width)


def _joined(b: Builder, *pieces: Value) -> Value:
    if all(isinstance(x, Static) for x in pieces):
        return Static("".join(map(python_object, pieces)))
    return concatenated(b, list(map(as_text, pieces)))


def _field(b: Builder, value: Value, converter: Callable[..., str] | None, spec: str) -> Value:
    value = call(b, converter, value) if converter else value
    return made(b, call(b, format, value, Static(spec)))


def _by_fields(
    b: Builder, template: Value, args: Sequence[Value], named: Mapping[str, Value]
) -> Value:
    """Return what `str.format` does."""
    if not _is_str(template):
        b.refuse(f"{template.describe()}.format cannot be compiled", SEE_DOCS)
    try:
        parsed = list(Formatter().parse(python_object(template))) if is_constant(template) else None
    except ValueError:
        parsed = None
    names = [name for _, name, _, _ in parsed or () if name is not None]
    is_automatic = "" in names
    given = {str(n): value for n, value in enumerate(args)} | dict(named)
    positions = iter(range(len(names)))
    keys = [name or str(next(positions)) for name in names]
    is_plain = all("{" not in (spec or "") and x in (None, *"sra") for *_, spec, x in parsed or ())
    is_mixed = is_automatic and any(map(str.isdigit, names))
    if parsed is None or not is_plain or is_mixed or not given.keys() >= set(keys):
        return _in_python(b, str.format, (template, *args), named)
    values, pieces = map(given.__getitem__, keys), []
    for n, (text, name, spec, conversion) in enumerate(parsed):
        pieces.append(constant(text))
        if name is not None:
            converter = _CONVERTERS.get(conversion or "")
            pieces.append(_within(b, n, _field, b, next(values), converter, spec or ""))
    return each(b, partial(_joined, b), *pieces)


def _interpolated(b: Builder, template: Value, values: Value) -> Value:
    """Return what `%` does."""
    items = values.items if isinstance(values, Tuple) else (values,)
    is_open = issubclass(values.cls, Mapping | tuple) and not isinstance(values, Tuple)
    is_plain = not is_open and isinstance(template, Static)
    text = python_object(template) if is_plain else "%"
    found = [x for x in _CONVERSION.finditer(text) if x[4]]
    fields = [_as_field(*pair) for pair in zip(found, items, strict=False)]
    if "%" in _CONVERSION.sub("", text) or len(found) != len(items) or None in fields:
        return _in_python(b, operator.mod, (template, values))

    def pieces() -> Iterator[Value]:
        start = 0
        for conversion, item, field in zip(found, items, filter(None, fields), strict=True):
            yield Static(text[start : conversion.start()].replace("%%", "%"))
            yield _within(b, start, _field, b, item, *field)
            start = conversion.end()
        yield Static(text[start:].replace("%%", "%"))

    return each(b, partial(_joined, b), *pieces())


def _as_field(
    conversion: re.Match[str], item: Value
) -> tuple[Callable[..., str] | None, str] | None:
    """Return a converter and a spec that mean the same as a conversion of `%`, if there are any."""
    flag, width, precision, kind = conversion.groups("")
    if kind in "sr":
        return _CONVERTERS[kind], f"{'<' if flag == '-' else '>'}{width}{precision}"
    cases = alternatives(item)
    is_exact = all(_is_int(x) or (kind == "f" and _is_float(x)) for x in cases)
    if not is_exact or (precision and kind != "f"):
        return None
    return None, f"{flag.replace('-', '<')}{width}{precision}{kind.replace('i', 'd')}"


_MAKERS: dict[object, Callable[..., Value]] = {
    **{function: partial(_converted, function) for function in _CONVERTERS.values()},
    format: _formatted,
    callbacks.concatenate: _joined,
    operator.add: lambda b, x, y: call(b, operator.add, x, y),
    operator.mod: _interpolated,
}


@implements(operator.mod, on=Textual, first=True, unions=True)
def _percent(b: Builder, template: Value, values: Value, /) -> Value:
    if template.cls is bytes:
        return call_pure(b, TextSig(bytes, is_narrow=True), operator.mod, (template, values))
    return text_of(b, operator.mod, template, values)


def _with_prefix(function: Callable[..., str], base: int, b: Builder, number: Value, /) -> Value:
    if is_constant(number):
        return fold(b, function, number)
    if isinstance(number, Scalar) and number.is_integral and INDEX not in number.exact_types:
        return call_pure(b, _ASCII, function, [number])
    args = call(b, operator.index, number), constant(base), Static(""), Static(function(0)[:2])
    return call(b, numeral, *args)


for _function, _base in ((bin, 2), (oct, 8), (hex, 16)):
    implements(_function)(partial(_with_prefix, _function, _base))


def _own_text(function: Callable[..., str], b: Builder, value: Object, /, *spec: Value) -> Value:
    """Call an instance's own `__str__`, `__repr__` or `__format__`."""
    name = "repr" if function is ascii else function.__name__
    if is_modelled(value) or (method := special_method(b, value, name)) is None:
        if function is format and spec in ((), (Static(""),)):
            return call(b, str, value)
        is_plain = function is str and not is_modelled(value)
        return call(b, repr, value) if is_plain else text_of(b, function, value, *spec)
    text = made(b, call(b, method, *(spec or [Static("")] if function is format else ())))
    if not all(issubclass(case.cls, str) for case in alternatives(text)):
        b.refuse(f"{value.describe()}.__{name}__ may not return a string", "Make it return one.")
    return _in_python(b, callbacks.escaped, [text]) if function is ascii else text


for _function in (str, repr, ascii, format):
    implements(_function, on=Object, first=True)(partial(_own_text, _function))


@implements(format, on=ExceptionObject, first=True)
def _format_exception(b: Builder, error: Value, /, *spec: Value) -> Value:
    return call(b, str, error) if spec in ((), (Static(""),)) else text_of(b, format, error, *spec)
