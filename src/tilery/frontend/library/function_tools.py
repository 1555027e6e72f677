"""Functions that make functions: `partial`, `wraps`, `itemgetter` and their kin."""

from __future__ import annotations

import functools
import operator
from dataclasses import replace
from types import FunctionType
from typing import Any

from tilery.abi.introspection import recipe_of
from tilery.abi.references import Lookup, Query, Reference
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import capture
from tilery.frontend.core.registry import call, implements, kernel_for
from tilery.frontend.core.values import Static, Tuple, Value, constant
from tilery.frontend.library.arrays.intrinsics import unsupported
from tilery.frontend.objects.attributes import get_attribute
from tilery.frontend.objects.models import Object, family_of, models
from tilery.frontend.objects.object_attributes import constant_name
from tilery.frontend.objects.struct_construction import new_struct

# An instance of one of these that Python has made is made again from its `recipe_of`.
REMADE = (functools.partial, operator.itemgetter, operator.attrgetter)


def call_remade(
    b: Builder, function: object, args: tuple[Value, ...], kwargs: dict[str, Value]
) -> Value:
    recipe = capture(
        b, Reference(Query(recipe_of, (function,)), Lookup.QUERY, type(function).__name__)
    )
    assert isinstance(recipe, Tuple)
    first, names, values = (x.items if isinstance(x, Tuple) else () for x in recipe.items)
    named = {constant_name(b, name): value for name, value in zip(names, values, strict=True)}
    return call(b, call(b, Static(type(function)), *first, **named), *args, **kwargs)


class Partial(Object):
    """Its family's variant has the names of its keywords, and the number of its other arguments."""


@models(functools.partial, kind=Partial, constructs=False)
class _Partial:
    """Its only members are its fields."""


@implements(functools.partial, unions=True)
def _partial(b: Builder, func: Value, /, *args: Value, **keywords: Value) -> Value:
    call(b, _check_callable, func)
    family = replace(family_of(_Partial), variant=(tuple(keywords), len(args)))
    return new_struct(b, family, func=func, args=Tuple(args), values=Tuple((*keywords.values(),)))


def _check_callable(function: Any) -> None:
    if not callable(function):
        raise TypeError("the first argument must be callable")


@implements(operator.call, on=Partial, first=True, unions=True)
def _call_partial(b: Builder, callee: Partial, /, *args: Value, **keywords: Value) -> Value:
    first, values, variant = callee.load(b, "args"), callee.load(b, "values"), callee.family.variant
    assert isinstance(first, Tuple) and isinstance(values, Tuple) and isinstance(variant, tuple)
    named = dict(zip(variant[0], values.items, strict=True)) | keywords
    return call(b, callee.load(b, "func"), *first.items, *args, **named)


implements(callable, on=Partial)(lambda b, callee: constant(True))


@models(operator.itemgetter)
class _ItemGetter:
    def __init__(self, item: Any, /, *items: Any) -> None:
        self._items = (item, *items)

    def __call__(self, holder: Any, /) -> Any:
        found = tuple(holder[item] for item in self._items)
        return found if len(found) > 1 else found[0]


@models(operator.attrgetter)
class _AttributeGetter:
    def __init__(self, attr: str, /, *attrs: str) -> None:
        self._paths = (attr, *attrs)

    def __call__(self, holder: Any, /) -> Any:
        found = tuple(_follow(holder, path) for path in self._paths)
        return found if len(found) > 1 else found[0]


def _follow(holder: Any, path: str) -> Any:
    """Return the attribute that a dotted name leads to."""


@implements(_follow)
def _follow_path(b: Builder, holder: Value, path: Value) -> Value:
    for name in constant_name(b, path).split("."):
        holder = get_attribute(b, holder, name)
    return holder


@kernel_for(functools.cmp_to_key)
def _cmp_to_key(mycmp: Any) -> Any:
    return functools.partial(KeyWrapper, mycmp)


class KeyWrapper:
    """It has the name of CPython's class."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, compare: Any, /, obj: Any) -> None:
        self._compare, self.obj = compare, obj

    def _order(self, other: Any) -> Any:
        if not isinstance(other, KeyWrapper):
            raise TypeError("other argument must be K instance")
        return self._compare(self.obj, other.obj)

    def __lt__(self, other: Any) -> Any:
        return self._order(other) < 0

    def __le__(self, other: Any) -> Any:
        return self._order(other) <= 0

    def __gt__(self, other: Any) -> Any:
        return self._order(other) > 0

    def __ge__(self, other: Any) -> Any:
        return self._order(other) >= 0

    def __eq__(self, other: Any) -> Any:
        return self._order(other) == 0


@kernel_for(functools.wraps)
def _wraps(wrapped: Any) -> Any:
    return _unchanged


def _unchanged(wrapper: Any) -> Any:
    """Return the wrapper. Compiled code cannot read the attributes that `wraps` would copy."""
    if not isinstance(wrapper, FunctionType):
        unsupported("functools.wraps() of anything but a function")
    return wrapper
