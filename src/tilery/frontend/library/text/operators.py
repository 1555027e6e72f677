"""The operators and builtins that take strings. Python itself works out those on constants."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from tilery.abi.introspection import class_member
from tilery.abi.native.language import WORD
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.constant_texts import as_constants
from tilery.frontend.core.expr_builders import ONE, ZERO, add, mul, not_, sub
from tilery.frontend.core.iteration import Indexed
from tilery.frontend.core.registry import SEE_DOCS, call, implements, refuse_own_method
from tilery.frontend.core.texts import Text, Textual, as_text, character, held_text
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import (
    NONE,
    PY_INT,
    Scalar,
    Slice,
    Static,
    Value,
    boolean,
    constant,
    extent,
    integer,
    is_constant,
    python_object,
)
from tilery.frontend.library.arrays.slices import sliced
from tilery.frontend.library.scalars.operators import fold
from tilery.frontend.library.text.pure_calls import call_pure
from tilery.frontend.objects.array import Axis
from tilery.frontend.objects.string_fields import StringScalar
from tilery.frontend.objects.text_comparison import are_equal, is_less, occurs
from tilery.frontend.objects.text_storage import (
    MAX_LENGTH,
    appended,
    character_at,
    code_at,
    load_before,
    new_text,
    new_words,
    part,
    store_code,
    write_text,
)
from tilery.ir.expressions import Binary, Const, Expr, Op, Unary, UnaryOp
from tilery.ir.statements import Store

MAX_FOLDED = 1 << 12  # A longer string is made at run time, and is not kept in the code.


@implements(len, on=Textual)
def _length(b: Builder, text: Value, /) -> Value:
    return extent(as_text(text).length)


@implements(operator.truth, on=Textual)
def _truth(b: Builder, text: Value, /) -> Value:
    return boolean(expr_builders.ne(as_text(text).length, 0))


def _item(b: Builder, text: Text, index: Expr) -> Value:
    if text.choices and len(text.choices) == 1 and isinstance(index, Const):
        return constant(text.choices[0][int(index.value)])
    return extent(code_at(b, text, index)) if text.of is bytes else character_at(b, text, index)


@implements(iter, on=Textual)
def _iterate(b: Builder, value: Value, /) -> Value:
    text = as_text(value)
    return Indexed(text.length, partial(_item, b, text if text.memory else held_text(b, text)))


@implements(operator.getitem, on=Textual, first=True)
def _get(b: Builder, value: Value, subscript: Value, /) -> Value:
    if is_constant(value) and is_constant(subscript):
        return fold(b, operator.getitem, value, subscript)
    text = as_text(value)
    if isinstance(subscript, Slice):
        return _slice(b, text, subscript)
    given = convert.index(b, subscript, IndexError if convert.is_big_int(subscript) else TypeError)
    index = b.let(expr_builders.wrap(given, text.length))
    message = "string index out of range" if text.of is str else "index out of range"
    b.check(expr_builders.in_range(index, text.length), IndexError, message)
    return _item(b, text, index)


def _slice(b: Builder, text: Text, cut: Slice) -> Text:
    first, axis = sliced(b, Axis(text.length, ((0, ONE),)), cut)
    length, step = axis.extent, axis.moves[0][1]
    if step == ONE:  # An empty slice may start anywhere, but a view must lie in its memory.
        return part(b, text, b.let(expr_builders.min_(first, text.length)), length)
    if step == Const(-1) and text.is_narrow:
        result, words = new_words(b, text, length)
        with b.loop(expr_builders.shr(add(length, WORD - 1), Const(3)), is_brief=True) as k:
            word = load_before(b, text, sub(add(first, 1), mul(k, WORD)))
            b.emit(Store(words, (add(k, 1),), Unary(UnaryOp.BYTESWAP, word)))
        return result
    result = new_text(b, text, length)
    with b.loop(length, is_brief=True) as k:
        store_code(b, result, k, code_at(b, text, b.let(add(first, mul(k, step)))))
    return result


def plain_text(value: Value, method: str) -> Value:
    """Return one of a subclass as a plain string, if it has inherited this method."""
    if isinstance(value, StringScalar):
        return value.text
    for base in (str, bytes):
        is_derived = isinstance(value, Static) and isinstance(value.value, base)
        if is_derived and class_member(value.cls, method) is class_member(base, method):
            return Static(base.__getitem__(python_object(value), slice(None)))
    return value


def _mismatched(b: Builder, function: Callable[..., Any], x: Value, y: Value) -> Value:
    """Apply an operator to a string and something that is not one of the same class."""
    name = function.__name__.strip("_")
    for other in (x, y):
        if isinstance(other, Textual | Scalar) or other == NONE:
            continue
        if issubclass(other.cls, str | bytes | bytearray):
            if not isinstance(other, Static) or (as_constants(x), as_constants(y)) == (x, y):
                b.refuse(
                    f"{name} of {x.describe()} and {y.describe()} cannot be compiled", SEE_DOCS
                )
            return each(b, partial(fold, b, function), as_constants(x), as_constants(y))
        refuse_own_method(b, other, f"__r{name}__", "__array__")
        if class_member(other.cls, "__eq__") is not object.__eq__ and not _is_builtin(other):
            refuse_own_method(b, other, f"__{name}__")
    if function in (operator.eq, operator.ne):
        return constant(function is operator.ne)
    b.fail(TypeError, f"unsupported operand types for {name}: '{x.describe()}', '{y.describe()}'")


def _is_builtin(value: Value) -> bool:
    return value.cls.__module__ == "builtins"


_RELATIONS: dict[Callable[..., Any], Callable[[Builder, Text, Text], Expr]] = {
    operator.eq: are_equal,
    operator.ne: lambda b, x, y: not_(are_equal(b, x, y)),
    operator.lt: is_less,
    operator.gt: lambda b, x, y: is_less(b, y, x),
    operator.le: lambda b, x, y: not_(is_less(b, y, x)),
    operator.ge: lambda b, x, y: not_(is_less(b, x, y)),
}


def _compare(function: Callable[..., Any], b: Builder, x: Value, y: Value, /) -> Value:
    if is_constant(x) and is_constant(y):
        return fold(b, function, x, y)
    x, y = (plain_text(value, f"__{function.__name__}__") for value in (x, y))
    if not (isinstance(x, Textual) and x.cls is y.cls and isinstance(y, Textual)):
        return _mismatched(b, function, x, y)
    return boolean(_RELATIONS[function](b, as_text(x), as_text(y)))


for _relation in _RELATIONS:
    implements(_relation, on=Textual)(partial(_compare, _relation))


def needle(b: Builder, text: Value, wanted: Value) -> Text:
    """Return what is searched for. In `bytes`, that may be given as a number."""
    if text.cls is bytes and isinstance(wanted, Scalar):
        code = convert.index(b, wanted)
        b.check(expr_builders.in_range(code, 256), ValueError, "byte must be in range(0, 256)")
        return character(bytes, code)
    return argument(b, text, wanted)


def argument(b: Builder, text: Value, given: Value) -> Text:
    """Return an argument that must be of the string's own class."""
    given = plain_text(given, "__len__")
    if isinstance(given, Textual) and given.cls is text.cls:
        return as_text(given)
    if issubclass(given.cls, text.cls) or (text.cls is bytes and _may_be_buffer(given)):
        b.refuse(f"a {given.describe()} cannot be taken as {text.describe()}", SEE_DOCS)
    b.fail(TypeError, f"must be {text.describe()}, not {given.describe()}")


def _may_be_buffer(value: Value) -> bool:
    return value.cls not in (str, int, float, bool, tuple, list, type(None))


@implements(operator.contains, on=Textual, first=True)
def _contains(b: Builder, text: Value, wanted: Value, /) -> Value:
    if is_constant(text) and is_constant(wanted):
        return fold(b, operator.contains, text, wanted)
    return boolean(occurs(b, as_text(text), needle(b, text, wanted)))


@implements(operator.add, on=Textual)
def _add(b: Builder, x: Value, y: Value, /) -> Value:
    if is_constant(x) and is_constant(y):
        return fold(b, operator.add, x, y)
    if not (isinstance(x, Textual) and x.cls is y.cls and isinstance(y, Textual)):
        return _mismatched(b, operator.add, x, y)
    return appended(b, as_text(x), as_text(y))


@implements(operator.mul, on=Textual)
def _repeat(b: Builder, x: Value, y: Value, /) -> Value:
    value, given = (x, y) if isinstance(x, Textual) else (y, x)
    if not isinstance(given, Scalar | Textual):
        refuse_own_method(b, given, "__rmul__")
    text, count = as_text(value), b.let(expr_builders.max_(convert.index(b, given), 0))
    times = integer(count).constant
    if isinstance(value, Static) and times is not None and len(value.value) * times <= MAX_FOLDED:
        return Static(value.value * times)
    count = b.let(expr_builders.select(expr_builders.eq(text.length, 0), 0, count))
    b.check(Binary(Op.MUL_FITS, text.length, count), OverflowError, "repeated string is too long")
    length = b.let(mul(text.length, count))
    b.check(expr_builders.lt(length, MAX_LENGTH), MemoryError, "")
    result = new_text(b, text, length)
    with b.loop(count, is_brief=True) as k:
        write_text(b, result, b.let(mul(k, text.length)), text)
    return result


@implements(ord)
def _ord(b: Builder, value: Value, /) -> Value:
    if is_constant(value):
        return fold(b, ord, value)
    if not isinstance(value, Text):
        b.fail(TypeError, f"ord() expected string of length 1, but {value.describe()} found")
    message = "ord() expected a character, but string of length {} found"
    b.check(expr_builders.eq(value.length, 1), TypeError, message, value.length)
    return extent(code_at(b, value, ZERO))


@implements(chr)
def _chr(b: Builder, value: Value, /) -> Value:
    if is_constant(value):
        return fold(b, chr, value)
    code = convert.index(b, value)
    if sys.version_info < (3, 13):
        fits = expr_builders.in_range(add(code, 1 << 31), 1 << 32)
        b.check(fits, OverflowError, "Python int too large to convert to C int")
    is_valid = expr_builders.in_range(code, sys.maxunicode + 1)
    b.check(is_valid, ValueError, "chr() arg not in range(0x110000)")
    return call(b, _from_code, integer(code))


def _from_code(code: int) -> Any:
    return _narrow(code) if code < 256 else _wide(code)


def _narrow(code: int) -> Any:
    """Return the character of a code that is below 256."""


def _wide(code: int) -> Any:
    """Return the character of any code."""


@implements(_wide)
def _make_wide(b: Builder, code: Scalar) -> Value:
    result = new_text(b, as_text(Static(chr(sys.maxunicode))), ONE)
    store_code(b, result, ZERO, code.expr)
    return replace(result, code=code.expr)


implements(_narrow)(lambda b, code: character(str, code.expr))


@implements(hash, on=Text)
def _hash(b: Builder, text: Text, /) -> Value:
    return call_pure(b, PY_INT, hash, [text])
