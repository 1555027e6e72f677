"""Translates `*items` and `**named` in a call.

The number of arguments must be known at compile time. Where a list, an array or a hash table does
not tell it, the callee's parameters do.
"""

from __future__ import annotations

import ast
import inspect
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from types import BuiltinFunctionType, FunctionType
from typing import NamedTuple, cast

import numpy as np

from tilery.abi.classes import MemberKind, is_written_in_python
from tilery.abi.decorated import Decorated
from tilery.abi.introspection import class_member, is_fixed
from tilery.errors import UnsupportedValueError
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch
from tilery.frontend.core.convert import truth
from tilery.frontend.core.iteration import Iterator
from tilery.frontend.core.open_tuples import OpenTuple
from tilery.frontend.core.registry import call, kernel_of
from tilery.frontend.core.texts import Text
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import (
    UNBOUND,
    Method,
    Range,
    Static,
    Tuple,
    Value,
    constant,
    is_constant,
)
from tilery.frontend.interpreter.frame import Routine
from tilery.frontend.library.arrays.open_tuples import is_open
from tilery.frontend.library.tables.record_dicts import RecordValue, fields_of
from tilery.frontend.library.variadic import VARIADIC
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.attributes import get_attribute
from tilery.frontend.objects.list_storage import List
from tilery.frontend.objects.members import find_in_class
from tilery.frontend.objects.models import Object
from tilery.frontend.objects.tuples import spread

Evaluate = Callable[[ast.expr], Value]
Finish = Callable[[tuple[Value, ...], dict[str, Value]], Value]


class _Parameters(NamedTuple):
    counts: range | None  # It may take so many by position. None is any number, or unknown.
    # These may be given by name, and as `UNBOUND` if they are absent. None is any, or unknown.
    names: tuple[str, ...] | None = None
    rest_from: int | None = None  # Its `*args` begin at this position.


class Rest(OpenTuple):
    """It is passed in place of all the arguments that a callee's `*args` gets."""


def call_with_arguments(
    b: Builder,
    callee: Value,
    args: Sequence[ast.expr],
    keywords: Sequence[ast.keyword],
    evaluate: Evaluate,
    finish: Finish,
) -> Value:
    """Evaluate the arguments, and return what `finish` gives for them."""

    def from_position(n: int, given: tuple[Value, ...]) -> Value:
        while n < len(args) and not isinstance(node := args[n], ast.Starred):
            n, given = n + 1, (*given, evaluate(node))
        if n == len(args):
            return from_keyword(0, given, {})
        assert isinstance(node, ast.Starred)
        items, later = evaluate(node.value), args[n + 1 :]
        is_variadic = isinstance(callee, Static) and any(callee.value is x for x in VARIADIC)
        if isinstance(items, Iterator) and (is_variadic or _takes_several_sets(callee)):
            items = call(b, tuple if is_variadic else list, items)
        if not _is_open(b, items):
            return from_position(n + 1, (*given, *spread(b, items)))
        counts, rest_from = (found := _parameters(b, callee)).counts, found.rest_from
        if is_variadic or (rest_from is not None and rest_from <= len(given)):
            fixed = rest_from or 0
            with b.within(node):
                rest = _listed(b, given[fixed:], items, later, evaluate)
            return from_keyword(0, (*given[:fixed], Rest(rest)), {})
        if (usual := _usual_count(callee)) and not any(isinstance(x, ast.Starred) for x in later):
            return from_position(
                n + 1, (*given, *_exactly(b, items, usual - len(given) - len(later)))
            )
        if counts is None or any(isinstance(x, ast.Starred) for x in later):
            return from_position(n + 1, (*given, *spread(b, items)))
        if not isinstance(items, Array | List | OpenTuple):
            with b.within(node):
                items = call(b, list, items)
        others = len(given) + len(later)
        lengths = range(max(counts.start - others, 0), counts.stop - others)
        return _by_length(b, items, lengths, lambda more: from_position(n + 1, (*given, *more)))

    def from_keyword(n: int, given: tuple[Value, ...], named: dict[str, Value]) -> Value:
        if n == len(keywords):
            variadic = next((VARIADIC[x] for x in VARIADIC if callee == Static(x)), None)
            if variadic and given and isinstance(given[0], Rest):
                with b.within(args[0]):
                    return cast(Value, variadic(b, given[0].items, **named))
            return finish(given, named)

        def add(more: dict[str, Value]) -> Value:
            if twice := [name for name in more if name in named]:
                b.fail(TypeError, f"got multiple values for keyword argument '{twice[0]}'")
            return from_keyword(n + 1, given, named | more)

        def unpack(mapping: Value) -> Value:
            taken = {*named, *(x.arg for x in keywords[n + 1 :])}
            return add(_entries(b, mapping, callee, len(given), taken))

        name, value = keywords[n].arg, evaluate(keywords[n].value)
        return add({name: value}) if name else each(b, unpack, value)

    return from_position(0, ())


def sequence_display(
    b: Builder, nodes: Sequence[ast.expr], evaluate: Evaluate
) -> Tuple | OpenTuple:
    """Return the items of a display as a tuple, whose length may be known only at run time."""
    found: list[Value] = []
    for n, node in enumerate(nodes):
        if not isinstance(node, ast.Starred):
            found.append(evaluate(node))
        elif _is_open(b, items := evaluate(node.value)):
            with b.within(node):
                return OpenTuple(_listed(b, found, items, nodes[n + 1 :], evaluate))
        else:
            found += spread(b, items)
    return Tuple(tuple(found))


def _takes_several_sets(callee: Value) -> bool:
    if not (isinstance(callee, Method) and issubclass(callee.receiver.cls, set | frozenset)):
        return False
    function = callee.function.value if isinstance(callee.function, Static) else callee.function
    return isinstance(function, FunctionType) and bool(inspect.getfullargspec(function).varargs)


def _usual_count(callee: Value) -> int | None:
    """Return how many operands it takes, if it is a ufunc or `np.where`."""
    function = callee.value if isinstance(callee, Static) else None
    return function.nin if isinstance(function, np.ufunc) else 3 if function is np.where else None


def _exactly(b: Builder, items: Value, count: int) -> list[Value]:
    """Return the items. Any other number of them is a limit."""
    if not isinstance(items, Array | List | OpenTuple):
        items = call(b, list, items)
    fits = truth(b, call(b, operator.eq, call(b, len, items), constant(count)))
    b.check(fits, UnsupportedValueError, f"this call needs {count} items after its `*`")
    return [call(b, operator.getitem, items, constant(k)) for k in range(count)]


def _is_open(b: Builder, items: Value) -> bool:
    """Return whether the number of items is sure not to be known at compile time."""
    if isinstance(items, Range):
        return not is_constant(items)
    return (
        is_open(b, items)
        or isinstance(items, Text)
        or (isinstance(items, Object) and not isinstance(items, RecordValue))
    )


def _listed(
    b: Builder, first: Sequence[Value], items: Value, later: Sequence[ast.expr], evaluate: Evaluate
) -> Value:
    """Return a new list of some values, some items, and the items of the rest of a display."""
    whole = call(b, list, Tuple(tuple(first)))
    call(b, get_attribute(b, whole, "extend"), items)
    for node in later:
        is_starred = isinstance(node, ast.Starred)
        value = evaluate(node.value if isinstance(node, ast.Starred) else node)
        with b.within(node):
            call(b, get_attribute(b, whole, "extend" if is_starred else "append"), value)
    return whole


def _by_length(
    b: Builder, items: Value, lengths: range, then: Callable[[tuple[Value, ...]], Value]
) -> Value:
    if not lengths:
        b.fail(TypeError, "the call has the wrong number of positional arguments")
    count = lengths[-1]

    def exactly() -> Value:
        with b.within(("arguments", count)):
            return then(tuple(call(b, operator.getitem, items, constant(k)) for k in range(count)))

    fits = truth(b, call(b, operator.eq, call(b, len, items), constant(count)))
    return branch(b, fits, exactly, partial(_by_length, b, items, lengths[:-1], then))


def _entries(
    b: Builder, mapping: Value, callee: Value, positional: int, taken: set[str | None]
) -> dict[str, Value]:
    """Return the keywords that a mapping gives."""
    if isinstance(mapping, RecordValue):
        return fields_of(b, mapping)
    if not hasattr(mapping.cls, "keys"):
        b.fail(TypeError, f"argument after ** must be a mapping, not {mapping.describe()}")
    names = _parameters(b, callee, positional).names
    if names is None or None in taken or not issubclass(mapping.cls, dict):
        b.refuse(
            f"the keys of this {mapping.describe()} are not known at compile time",
            "Name each argument, or write the dict with constant keys.",
        )
    found, left = {}, call(b, len, mapping)
    for name in (x for x in names if x not in taken):
        with b.within(("keyword", name)):
            is_there = call(b, operator.contains, mapping, Static(name))
            get = partial(call, b, operator.getitem, mapping, Static(name))
            found[name] = branch(b, truth(b, is_there), get, lambda: UNBOUND)
        left = call(b, operator.sub, left, is_there)
    message = "the call has an unexpected or a repeated keyword argument"
    b.check(truth(b, call(b, operator.eq, left, constant(0))), TypeError, message)
    return found


def _parameters(b: Builder, callee: Value, skipped: int = 0) -> _Parameters:
    """Return what a callee takes after its first few arguments."""
    if isinstance(callee, Routine):
        return _of_syntax(callee.node.args, skipped)
    if _takes_several_sets(callee):
        return _Parameters(None, (), 0)
    if isinstance(callee, Method):
        inner = callee.function
        return _parameters(b, inner if isinstance(inner, Value) else Static(inner), skipped + 1)
    if isinstance(callee, Object):
        return _of_method(b, callee.cls, "__call__", skipped)
    function = callee.value if isinstance(callee, Static) else None
    function = function.py_func if isinstance(function, Decorated) else function
    if (kernel := kernel_of(function)) and kernel.__code__.co_flags & inspect.CO_VARARGS:
        return _of_syntax(Routine.of(kernel, b.loc).node.args, skipped)
    if isinstance(function, FunctionType) and not is_fixed(function.__module__):
        return _of_syntax(Routine.of(function, b.loc).node.args, skipped)
    if isinstance(function, type) and issubclass(function, tuple) and hasattr(function, "_fields"):
        return _Parameters(range(len(function._fields) + 1 - skipped))
    if isinstance(function, type) and is_written_in_python(function):
        return _of_method(b, function, "__init__", skipped)
    with suppress(ValueError):
        if isinstance(function, BuiltinFunctionType) and not skipped:
            found = inspect.signature(function).parameters.values()
            if all(x.kind is x.POSITIONAL_ONLY and x.default is x.empty for x in found):
                return _Parameters(range(len(found), len(found) + 1))
    return _Parameters(None)


def _of_method(b: Builder, cls: type, name: str, skipped: int) -> _Parameters:
    member = find_in_class(b, cls, name)
    if member and member.kind is MemberKind.METHOD:
        return _parameters(b, member.function(b), skipped + 1)
    if member and member.kind is MemberKind.GENERATED:
        code = class_member(cls, name).__code__
        names = code.co_varnames[skipped + 1 : code.co_argcount + code.co_kwonlyargcount]
        return _Parameters(range(code.co_argcount - skipped), names)
    return _Parameters(None)


def _of_syntax(a: ast.arguments, skipped: int) -> _Parameters:
    counts = range(len(a.posonlyargs) + len(a.args) + 1 - skipped)
    named = (*a.args[max(skipped - len(a.posonlyargs), 0) :], *a.kwonlyargs)
    names = None if a.kwarg else tuple(x.arg for x in named)
    if a.vararg:
        return _Parameters(None, names, len(counts) - 1 if counts else None)
    return _Parameters(counts, names)
