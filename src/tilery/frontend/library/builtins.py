"""The builtins that combine numbers, and those that ask about types."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

from tilery.frontend.builder import Builder
from tilery.frontend.forms import choose
from tilery.frontend.registry import call, implements, kernel_for
from tilery.frontend.scalars import convert
from tilery.frontend.values import (
    NONE,
    Scalar,
    Static,
    Tuple,
    Value,
    boolean,
    constant,
    is_constant,
    python_object,
)
from tilery.ir.build import TRUE

_ABSENT = Static(object())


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
    return call(b, _search, candidates, Static(beats), key, default, constant(default != _ABSENT))


def _search(items: Iterable[Any], beats: Any, key: Any, default: Any, has_default: bool) -> Any:
    found, best, best_key = False, None, None
    for item in items:
        item_key = item if key is None else key(item)
        if not found or beats(item_key, best_key):
            found, best, best_key = True, item, item_key
    if best is None and not found:
        if not has_default:
            raise ValueError("arg is an empty sequence")
        return default
    return narrowed(best)


def narrowed(value: Any) -> Any:
    """The value, which is not None, with None no longer among its types."""


@implements(narrowed)
def _narrowed(b: Builder, value: Value) -> Value:
    return b.fail(TypeError, "None cannot be ordered") if value == NONE else value


implements(min, unions=True)(partial(_extreme, operator.lt))
implements(max, unions=True)(partial(_extreme, operator.gt))


@kernel_for(sum)
def _sum(items: Iterable[Any], /, start: Any = 0) -> Any:
    total = start
    for item in items:
        total = total + item
    return total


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
        b.refuse("a formatted string cannot be tested", "Use it only in `print` and `raise`.")
    return constant(True)


implements(operator.not_, unions=True)(
    lambda b, x: call(b, operator.eq, call(b, bool, x), constant(False))
)
implements(type)(lambda b, value: Static(value.cls))
implements(callable)(lambda b, x: constant("__call__" in dir(x.cls)))


@implements(isinstance)
def _isinstance(b: Builder, value: Value, classes: Value, /) -> Value:
    try:
        wanted: Any = python_object(classes) if is_constant(classes) else None
        return constant(issubclass(value.cls, wanted))
    except TypeError:
        b.fail(TypeError, "isinstance() arg 2 must be a type, a tuple of types, or a union")
