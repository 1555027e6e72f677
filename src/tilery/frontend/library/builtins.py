"""The builtins that combine numbers, and those that ask about types."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import partial, reduce
from types import BuiltinMethodType, GeneratorType, MethodType, MethodWrapperType, UnionType
from typing import Any, NoReturn

import numpy as np

from tilery.frontend.core import convert
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import query
from tilery.frontend.core.iterator_classes import SOME_ITERATOR
from tilery.frontend.core.registry import SEE_DOCS, call, implements, kernel_for, refuse_own_method
from tilery.frontend.core.type_sets import choose
from tilery.frontend.core.values import (
    NONE,
    Method,
    Scalar,
    Static,
    Tuple,
    Union,
    Value,
    boolean,
    cases,
    constant,
    is_constant,
    python_object,
)
from tilery.frontend.core.wording import message_of
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.attributes import GlobalObject
from tilery.ir.build import TRUE

_NOTHING = object()
_ABSENT = Static(_NOTHING)
_METHOD_CLASSES = (BuiltinMethodType, MethodType, MethodWrapperType)
_VAGUE_ITERATORS = (SOME_ITERATOR, reversed)
_NAMED_ITERATORS = (GeneratorType, enumerate, filter, map, zip)
_ITERATOR_MODULES = ("builtins", "collections", "_collections", "itertools", "numpy")
_EMPTY_MIN, _EMPTY_MAX = message_of(min, ()), message_of(max, ())


def _better(b: Builder, beats: Callable[..., Any], best: Value, other: Value) -> Value:
    # Choosing by the comparison itself, not by its name, makes one `min` or `max` of the two.
    wins = b.definition(convert.truth(b, call(b, beats, other, best)))
    return b.share(choose(b, [(wins, other), (TRUE, best)]))


def _extreme(
    beats: Callable[..., Any], b: Builder, *args: Value, key: Value = NONE, default: Value = _ABSENT
) -> Value:
    candidates = args[0] if len(args) == 1 else Tuple(args)
    if isinstance(candidates, Tuple) and candidates.items and key == NONE:
        return reduce(partial(_better, b, beats), candidates.items)
    if not args:
        b.fail(TypeError, "expected at least 1 argument, got 0")
    return call(b, _search, candidates, Static(beats), key, default)


def _search(items: Iterable[Any], beats: Any, key: Any, default: Any) -> Any:
    best: Any = _NOTHING
    for item in items:
        entry = (item,) if key is None else (item, key(item))
        if best is _NOTHING or beats(entry[-1], _found(best)[-1]):
            best = entry
    if best is not _NOTHING:
        return _found(best)[0]
    if default is _NOTHING:
        raise ValueError(_EMPTY_MIN if beats is operator.lt else _EMPTY_MAX)
    return default


def _found(best: Any) -> Any:
    """Return the value, where it is known not to be `_NOTHING`."""


@implements(_found, unions=True)
def _without_nothing(b: Builder, best: Value) -> Value:
    found = tuple(case for case in cases(best) if case[1] != _ABSENT)
    return Union(found) if len(found) > 1 else found[0][1]


implements(min, unions=True)(partial(_extreme, operator.lt))
implements(max, unions=True)(partial(_extreme, operator.gt))


@kernel_for(reduce)
def _reduce(function: Any, items: Iterable[Any], initial: Any = _NOTHING, /) -> Any:
    result = initial
    for item in items:
        result = item if result is _NOTHING else function(_found(result), item)
    if result is _NOTHING:
        raise TypeError("reduce() of empty iterable with no initial value")
    return _found(result)


@kernel_for(any)
def _any(items: Iterable[Any], /) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@kernel_for(all)
def _all(items: Iterable[Any], /) -> bool:
    return not any(not item for item in items)


@implements(operator.truth)
def _truth(b: Builder, value: Value, /) -> Value:
    if isinstance(value, Scalar | Static):
        return boolean(convert.truth(b, value))
    if value.cls is str:
        b.refuse("this string cannot be tested", SEE_DOCS)
    if isinstance(value, GlobalObject):
        refuse_own_method(b, value, "__bool__", "__len__")
    return constant(True)


implements(operator.not_, unions=True)(
    lambda b, x: call(b, operator.eq, call(b, bool, x), constant(False))
)
implements(callable)(lambda b, x: constant("__call__" in dir(x.cls)))


def _is_iterator_class(cls: object) -> bool:
    """Return whether it is a class that `iter` or `reversed` may give for a builtin container."""
    is_builtin = isinstance(cls, type) and cls.__module__ in _ITERATOR_MODULES
    return is_builtin and hasattr(cls, "__next__") and cls not in _NAMED_ITERATORS


def _refuse_unknown_class(b: Builder, value: Value) -> NoReturn:
    kind = "method" if isinstance(value, Method) else "iterator"
    b.refuse(f"the exact class of this {kind} is not known", "Ask outside the kernel.")


def _may_be_any_of(value: Value, classes: Any) -> bool:
    """Return whether the value's class stands for several of CPython's, and one is asked for."""
    if isinstance(classes, tuple):
        return any(_may_be_any_of(value, x) for x in classes)
    if isinstance(value, Method):
        return value.cls is not MethodType and classes in _METHOD_CLASSES
    return value.cls in _VAGUE_ITERATORS and _is_iterator_class(classes)


@implements(type)
def _type(b: Builder, value: Value, /) -> Static:
    if _may_be_any_of(value, value.cls):
        _refuse_unknown_class(b, value)
    if isinstance(value, Array) and value.is_memmap is None:
        b.refuse("this may be a memory map or a plain array", "Ask outside the kernel.")
    return Static(np.memmap if isinstance(value, Array) and value.is_memmap else value.cls)


@implements(isinstance)
def _isinstance(b: Builder, value: Value, classes: Value, /) -> Value:
    try:
        wanted: Any = python_object(classes) if is_constant(classes) else None
        wanted = wanted.__args__ if isinstance(wanted, UnionType) else wanted
        answer = query(b, issubclass, value.cls, wanted)
    except TypeError:
        b.fail(TypeError, "isinstance() arg 2 must be a type, a tuple of types, or a union")
    if _may_be_any_of(value, wanted):
        _refuse_unknown_class(b, value)
    if value.cls is np.ndarray and constant(issubclass(np.memmap, wanted)) != answer:
        return constant(issubclass(_type(b, value).value, wanted))
    return answer
