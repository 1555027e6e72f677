"""Between `str`, `bytes` and arrays. The usual encodings leave ASCII as it is, with no copy."""

from __future__ import annotations

import codecs
import operator
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call, implements, method_alias
from tilery.frontend.core.texts import Textual
from tilery.frontend.core.values import NONE, Scalar, Static, Value, constant
from tilery.frontend.library.text.methods import python_method, text_method
from tilery.frontend.library.text.primitives import (
    as_ascii,
    blank,
    code,
    has_only_ascii,
    put,
    steps,
)
from tilery.frontend.library.text.pure_calls import ANY_STR, in_python
from tilery.frontend.objects.array import Array

_EXTEND_ASCII = ("utf-8", "ascii", "iso8859-1")


def _extends_ascii(encoding: Any, errors: Any) -> Any:
    """Return whether these are known to leave ASCII as it is."""


@implements(_extends_ascii)
def _look_up(b: Builder, encoding: Value, errors: Value) -> Value:
    if not (isinstance(encoding, Static) and encoding.cls is str and errors.cls is str):
        return constant(False)
    try:
        return constant(codecs.lookup(encoding.value).name in _EXTEND_ASCII)
    except (LookupError, ValueError):
        return constant(False)


@text_method("encode")
def encode(text: Any, /, encoding: Any = "utf-8", errors: Any = "strict") -> Any:
    if _extends_ascii(encoding, errors) and has_only_ascii(text):
        return as_ascii(text, bytes)
    return in_python(b"", str.encode, text, encoding, errors)


@text_method("decode")
def decode(data: Any, /, encoding: Any = "utf-8", errors: Any = "strict") -> Any:
    if _extends_ascii(encoding, errors) and has_only_ascii(data):
        return as_ascii(data, str)
    return in_python(ANY_STR, bytes.decode, data, encoding, errors)


python_method("hex", "")


def _of_numbers(numbers: Iterable[Any]) -> Any:
    items = list(numbers)
    result = blank(b"", len(items))
    for k in steps(len(items)):
        number = operator.index(items[k])
        if not 0 <= number < 256:
            raise ValueError("bytes must be in range(0, 256)")
        put(result, k, number)
    return result


def _own_bytes(source: Any) -> Any:
    return source.__bytes__()


def _zeros(count: Any) -> Any:
    if count < 0:
        raise ValueError("negative count")
    return b"\0" * count


@implements(bytes)
def _bytes(b: Builder, source: Value | None = None, *codec: Value, **named: Value) -> Value:
    source = source or Static(b"")
    if isinstance(source, Textual) and source.cls is str:
        if not (codec or "encoding" in named):
            b.fail(TypeError, "string argument without an encoding")
        return call(b, str.encode, source, *codec, **named)
    if codec or named:
        b.fail(TypeError, "encoding without a string argument")
    if isinstance(source, Textual):
        return source
    if isinstance(source, Scalar) and (source.kind.python or source.dtype.kind in "iu"):
        return call(b, _zeros, call(b, operator.index, source))
    if isinstance(source, Array) and source.rank:
        return call(b, array_bytes, source)
    if source.cls is bytearray:
        return call(b, _own_bytes, source)
    if source.cls.__module__ != "builtins":
        b.refuse(
            f"bytes({source.describe()}) cannot be compiled",
            "If it yields ints, give list(...) of it.",
        )
    return call(b, _of_numbers, source)


def array_bytes(array: Any, /) -> Any:
    data = array.flatten().view(np.uint8)
    result = blank(b"", len(data))
    for k in range(len(data)):
        put(result, k, data[k])
    return result


method_alias(Array, "tobytes", array_bytes)


def _elements(data: Any, dtype: Any, count: Any, offset: Any) -> Any:
    size, available = dtype.itemsize, len(data) - offset
    if not 0 <= offset <= len(data):
        raise ValueError("offset must be non-negative and no greater than buffer length")
    if count < 0 and available % size:
        raise ValueError("buffer size must be a multiple of element size")
    if count > available // size:
        raise ValueError("buffer is smaller than requested size")
    copy = np.empty(available if count < 0 else count * size, np.uint8)
    for k in range(len(copy)):
        copy[k] = code(data, offset + k)
    return copy.view(dtype)


@implements(np.frombuffer, on=Textual, first=True)
def _from_buffer(
    b: Builder,
    buffer: Value,
    dtype: Value = NONE,
    count: Value | None = None,
    offset: Value | None = None,
) -> Value:
    """Neither the bytes nor the array can change, so a copy serves for a view."""
    if buffer.cls is str:
        b.fail(TypeError, "a bytes-like object is required, not 'str'")
    bounds = (call(b, operator.index, x) for x in (count or constant(-1), offset or constant(0)))
    array = call(b, _elements, buffer, call(b, np.dtype, dtype), *bounds)
    assert isinstance(array, Array)
    return replace(array, writeable=False)
