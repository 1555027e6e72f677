"""Finds the calls that involve times or records, and gives each to its definition for them."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import IntEnum
from functools import partial
from typing import Any, NoReturn, TypeVar

import numpy as np

from tilery.abi.layouts import is_encoded, is_text, is_time
from tilery.errors import CompileError, UnsupportedValueError
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.iteration import Generator, for_each
from tilery.frontend.core.registry import call, check_arguments, implements, name_of
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import NONE, Static, Tuple, Value, alternatives
from tilery.frontend.library.arrays.conversion import sample_item
from tilery.frontend.library.arrays.definitions import known
from tilery.frontend.objects.array import DType
from tilery.frontend.objects.encoded import Encoded
from tilery.frontend.objects.structured import Structured

F = TypeVar("F", bound=Callable[..., Any])

HINT = "docs/user/objects.md lists what compiles for times and structured arrays."


class _Subject(IntEnum):
    """What a call is about. If it involves several of these, the greatest counts."""

    STRINGS = 1
    TIMES = 2
    RECORDS = 3

    @staticmethod
    def of(dtype: DType) -> _Subject:
        if dtype.names is not None:
            return _Subject.RECORDS
        return _Subject.TIMES if is_time(dtype) else _Subject.STRINGS


_DEFINITIONS: dict[object, dict[_Subject, Callable[..., Any]]] = {}


def refuse(b: Builder, function: object, *args: Value) -> NoReturn:
    types = ", ".join(arg.describe() for arg in args)
    b.refuse(f"{name_of(function)}({types}) cannot be compiled", HINT)


def _defines(subjects: tuple[_Subject, ...], *functions: object) -> Callable[[F], F]:
    def register(definition: F) -> F:
        for function in functions:
            if function not in _DEFINITIONS:
                implements(function, on=Encoded, when=_applies)(partial(_dispatch, function))
            _DEFINITIONS.setdefault(function, {}).update(dict.fromkeys(subjects, definition))
        return definition

    return register


# Each registers `definition(b, function, ...)` for the calls that involve such values or dtypes.
for_times = partial(_defines, (_Subject.TIMES,))
for_records = partial(_defines, (_Subject.RECORDS,))
for_both = partial(_defines, (_Subject.TIMES, _Subject.RECORDS))
for_strings = partial(_defines, (_Subject.STRINGS,))


def _applies(b: Builder, args: tuple[Value, ...]) -> bool:
    return any(True for arg in args for _ in encoded_dtypes(b, arg))


def _dispatch(function: object, b: Builder, /, *args: Value, **kwargs: Value) -> Value | None:
    values = (*args, *kwargs.values())
    subject = max(_Subject.of(x) for value in values for x in encoded_dtypes(b, value))
    definition = _DEFINITIONS[function].get(subject) or refuse(b, function, *values)
    parameters = list(inspect.signature(definition).parameters.values())[2:]
    check_arguments(b, name_of(function), inspect.Signature(parameters), args, kwargs)
    return definition(b, function, *args, **kwargs)  # type: ignore[no-any-return]


def leaves(b: Builder, value: Value) -> Iterator[Value]:
    """Yield the types of value that nested tuples and lists may hold, but emit nothing."""
    for case in alternatives(value):
        if isinstance(case, Tuple):
            yield from (leaf for item in case.items for leaf in leaves(b, item))
        elif case.cls is list:
            mark = b.mark()
            sample = sample_item(b, case)
            found = list(leaves(b, sample)) if sample else []
            b.rewind(mark)
            yield from found
        else:
            yield case


def encoded_dtypes(b: Builder, value: Value) -> Iterator[DType]:
    """Yield the encoded dtypes that a value has, holds or names."""
    if _is_description(value):
        with suppress(CompileError, TypeError, ValueError):
            yield np.dtype(description(b, value))
    for leaf in leaves(b, value):
        if isinstance(leaf, Encoded):
            yield leaf.dtype
        elif isinstance(leaf, Static) and (dtype := _named(leaf.value)):
            yield dtype


def _is_description(value: Value) -> bool:
    """Return whether it looks like `[("x", "f8"), ...]`."""
    first = value.items[0] if isinstance(value, Tuple) and value.items else None
    return isinstance(first, Tuple) and len(first.items) > 1 and first.items[0].cls is str


def _named(name: Any) -> DType | None:
    is_spelled = isinstance(name, str) and any(part in name for part in ("M", "m", ",", "U", "S"))
    if is_spelled or isinstance(name, np.dtype) or name is np.datetime64 or name is np.timedelta64:
        with suppress(TypeError, ValueError, SyntaxError):
            dtype: DType = np.dtype(name)
            return dtype if is_encoded(dtype) or (is_text(dtype) and dtype.itemsize) else None
    return None


def description(b: Builder, value: Value) -> Any:
    """Return the constants that describe a dtype, with the lists that the source has."""
    if isinstance(value, Tuple):
        return (list if value.is_display else tuple)(description(b, x) for x in value.items)
    if isinstance(value, Encoded) or value.cls is list:
        b.refuse(
            f"a {value.describe()} cannot describe a dtype here",
            "Write it out in the call, or make it an np.dtype outside the kernel.",
        )
    return known(b, value, "dtype")


def any_dtype(b: Builder, value: Value) -> DType:
    """Return what a `dtype=` argument means."""
    return tried(b, np.dtype, description(b, value))  # type: ignore[no-any-return]


def tried(b: Builder, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Return what NumPy gives for constants or samples, or emit the error that it raises."""
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return function(*args, **kwargs)
    except (TypeError, ValueError, KeyError, OverflowError) as error:
        cls = next(x for x in type(error).__mro__ if x.__module__ == "builtins")
        b.fail(cls, str(error))


def map_leaves(b: Builder, function: Callable[[Value], Value], value: Value) -> Value:
    """Return nested tuples and lists with the function's result in place of each other value."""

    def mapped(one: Value) -> Value:
        if isinstance(one, Tuple):
            return Tuple(tuple(map_leaves(b, function, item) for item in one.items))
        if one.cls is not list:
            return function(one)
        with b.within(map_leaves):
            items = Generator(
                lambda body: for_each(b, one, lambda x: body(map_leaves(b, function, x)))
            )
            return call(b, list, items)

    return each(b, mapped, value)


def rule_out_none(b: Builder, *values: Value) -> None:
    """Emit a limit for None. It is mostly a case of a variable that a test has ruled out."""
    if NONE in values:
        b.fail(UnsupportedValueError, "None cannot be used with times or records here")


def require_no_objects(b: Builder, records: Structured | DType) -> None:
    """Raise CompileError for records with objects, whose bytes cannot just be copied."""
    if (records.dtype if isinstance(records, Structured) else records).hasobject:
        b.refuse(
            "records with a field of objects cannot be made, copied or compared",
            "Work on their other fields.",
        )
