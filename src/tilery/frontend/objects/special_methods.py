"""Operators and builtins on instances, which call the special methods of a class or of its model.

A model's `NotImplemented` may only mean that it does not cover the call. So where Python would
raise TypeError, an operation on a model is refused.
"""

from __future__ import annotations

import math
import operator
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from tilery.abi.classes import MemberKind, owner_of
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.open_tuples import OpenTuple
from tilery.frontend.core.registry import SEE_DOCS, call, call_next, implements, name_of
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import (
    NONE,
    Instance,
    Scalar,
    Static,
    Tuple,
    TupleWithOperators,
    Value,
    alternatives,
    constant,
    integer,
)
from tilery.frontend.objects.attributes import get_attribute
from tilery.frontend.objects.members import find_member
from tilery.frontend.objects.models import Object
from tilery.frontend.objects.sequences import is_left_to_numpy

NOT_IMPLEMENTED = Static(NotImplemented)
_ARITHMETIC = "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor".split()  # noqa: SIM905
_RELATIONS = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
# Each of these returns what the special method of its own name does.
_OF_FIRST_ARGUMENT = (
    operator.neg,
    operator.pos,
    operator.invert,
    operator.abs,
    abs,
    round,
    math.trunc,
)
# Each of these calls the first of some methods that is there, and checks its result.
_CONVERSIONS: dict[Callable[..., Any], tuple[str, ...]] = {
    int: ("int", "index"),
    float: ("float", "index"),
    complex: ("complex", "float", "index"),
    operator.index: ("index",),
    math.floor: ("floor", "float", "index"),
    math.ceil: ("ceil", "float", "index"),
}
_RESULTS: dict[str, type] = {"int": int, "index": int, "float": float, "complex": complex}
_SEQUENCES = (list, deque, bytearray)
# With one of these, NumPy takes an object for more than one element.
_SEEN_BY_NUMPY = "getitem array array_ufunc array_priority array_interface array_wrap buffer"


def is_modelled(value: Value) -> bool:
    return isinstance(value, Instance) or (isinstance(value, Object) and bool(value.family.model))


def special_method(b: Builder, value: Value, name: str) -> Value | None:
    """Return `value.__name__` as Python's operators find it, or None if only `object` has it.

    Raise CompileError if the class has it and its model does not.
    """
    member = find_member(b, value, f"__{name}__")
    if member is None or member.kind is MemberKind.OF_OBJECT:
        return None
    return member.bound(b, value, value.cls)


def _refuse(b: Builder, function: object, *args: Value) -> NoReturn:
    types = ", ".join(arg.describe() for arg in args)
    b.refuse(f"{name_of(function)}({types}) cannot be compiled", SEE_DOCS)


def _call_special(b: Builder, function: object, name: str, value: Value, *args: Value) -> Value:
    if (method := special_method(b, value, name)) is None:
        b.fail(TypeError, f"'{value.describe()}' object has no __{name}__")
    result = call(b, method, *args)
    if is_modelled(value) and NOT_IMPLEMENTED in alternatives(result):
        _refuse(b, function, value, *args)
    return result


def _unary(function: Callable[..., Any], b: Builder, value: Value, /, *args: Value) -> Value:
    if function is round and args == (NONE,):
        args = ()
    return _call_special(b, function, function.__name__, value, *args)


def _convert(function: Callable[..., Any], b: Builder, value: Value, /) -> Value:
    name = next((x for x in _CONVERSIONS[function] if find_member(b, value, f"__{x}__")), None)
    if name is None and function is int and find_member(b, value, "__trunc__"):
        _refuse(b, function, value)
    name = name or function.__name__

    def check(result: Value) -> Value:
        if not issubclass(result.cls, _RESULTS[name]):
            b.fail(TypeError, f"__{name}__ returned non-{_RESULTS[name].__name__}")
        return call(b, function, result)

    result = _call_special(b, function, name, value)
    return each(b, check, result) if name in _RESULTS else result


# Binary operators


def _attempt(b: Builder, name: str, value: Value, other: Value) -> Value:
    """Call a binary method, or return `NotImplemented` if compiled code has none."""
    if not (has_own_methods(value) or isinstance(value, OpenTuple)):
        return NOT_IMPLEMENTED
    if isinstance(value, OpenTuple) or _is_of_tuple(b, value, name):
        compares = name in _RELATIONS and isinstance(other, Tuple | OpenTuple)
        return (
            call_next(b, getattr(operator, name), Object, value, other)
            if compares
            else NOT_IMPLEMENTED
        )
    member = find_member(b, value, f"__{name}__")
    is_lacking = member and member.kind is MemberKind.UNKNOWN and is_modelled(value)
    if member and member.kind is not MemberKind.OF_OBJECT and not is_lacking:
        return call(b, member.bound(b, value, value.cls), other)
    if name != "ne":
        return NOT_IMPLEMENTED

    def inverted(result: Value) -> Value:
        return result if result == NOT_IMPLEMENTED else call(b, operator.not_, result)

    return each(b, inverted, _attempt(b, "eq", value, other))


def has_own_methods(value: Value) -> bool:
    return isinstance(value, Instance | Object | Tuple)


def _is_of_tuple(b: Builder, value: Value, name: str) -> bool:
    """Return whether it is a tuple, and this special method is `tuple`'s own."""
    member = find_member(b, value, f"__{name}__") if isinstance(value, Tuple) else None
    return member is not None and member.owner is tuple


def _first_answer(b: Builder, attempts: Sequence[Callable[[], Value]]) -> Value:
    """Return the first result that is not `NotImplemented`, or else the last."""
    first, *rest = attempts
    with b.within(len(rest)):
        result = first()
    if not rest or NOT_IMPLEMENTED not in alternatives(result):
        return result
    return each(b, lambda one: _first_answer(b, rest) if one == NOT_IMPLEMENTED else one, result)


def _binary(function: object, name: str, b: Builder, x: Value, y: Value, /) -> Value:
    """Try the left operand's method and the right one's, in Python's order."""
    reflected = _RELATIONS.get(name, f"r{name}")
    if name == "mod" and issubclass(x.cls, str | bytes):
        return call_next(b, function, Object, x, y)
    if deque in (x.cls, y.cls):
        if is_left_to_numpy(function, x) or is_left_to_numpy(function, y):
            return call(b, function, *(call(b, list, z) if z.cls is deque else z for z in (x, y)))
    elif _is_numpys(x) or (is_modelled(x) and y.cls is np.ndarray):
        return _by_numpy(b, function, x, y)
    if name in ("eq", "ne") and NONE in (x, y) and (is_modelled(x) or is_modelled(y)):
        return constant(name == "ne")

    def last() -> Value:
        if _is_numpys(y):
            return _by_numpy(b, function, x, y)
        if any(_may_take_more(b, *pair) for pair in ((x, name), (y, reflected))):
            _refuse(b, function, x, y)
        if name in ("eq", "ne"):
            return call(b, operator.is_ if name == "eq" else operator.is_not, x, y)
        instances = (z for z in (x, y) if has_own_methods(z))
        if name == "mul" and any(find_member(b, z, "__index__") for z in instances):
            _refuse(b, function, x, y)  # A sequence may be repeated.
        if name in ("add", "mul") and (isinstance(x, Tuple) or isinstance(y, Tuple)):
            if not (_is_of_tuple(b, x, name) or _is_of_tuple(b, y, reflected)):
                _refuse(b, function, x, y)
            return call_next(b, function, Object, x, y)
        types = f"'{x.describe()}' and '{y.describe()}'"
        b.fail(TypeError, f"unsupported operand type(s) for {name}: {types}")

    attempts = [partial(_attempt, b, name, x, y)]
    if x.cls is not y.cls or name in _RELATIONS:
        goes_first = x.cls is not y.cls and issubclass(y.cls, x.cls)
        if name not in _RELATIONS:
            overrider = owner_of(y.cls, f"__{reflected}__")
            goes_first &= overrider is not owner_of(x.cls, f"__{reflected}__")
        # A container declines a class that it does not know, where its model may answer.
        goes_first |= name in _RELATIONS and is_modelled(x) and not is_modelled(y)
        attempts.insert(not goes_first, partial(_attempt, b, reflected, y, x))
    return _first_answer(b, [*attempts, last])


def _may_take_more(b: Builder, value: Value, name: str) -> bool:
    """Return whether the real method may give an answer where compiled code has had none."""
    if has_own_methods(value) and not is_modelled(value):
        return False
    if not is_modelled(value) and (isinstance(value, Scalar) or value.cls.__module__ == "builtins"):
        return False
    names = (name, "eq") if name == "ne" else (name,)
    members = (find_member(b, value, f"__{x}__") for x in names)
    return any(member and member.kind is not MemberKind.OF_OBJECT for member in members)


def _by_numpy(b: Builder, function: object, x: Value, y: Value) -> Value:
    """Apply an operator as NumPy's number does with an object: to Python's number of its value."""
    number, instance = (x, y) if _is_numpys(x) else (y, x)
    names = (f"__{name}__" for name in _SEEN_BY_NUMPY.split())
    is_opaque = not is_modelled(instance) and not any(find_member(b, instance, n) for n in names)
    if not (is_opaque and isinstance(number, Scalar)) or function in (divmod, operator.matmul):
        _refuse(b, function, x, y)
    item = call(b, get_attribute(b, number, "item"))
    return call(b, function, *(item if z is number else z for z in (x, y)))


def _is_numpys(value: Value) -> bool:
    return issubclass(value.cls, np.ndarray | np.generic)


def _in_place(name: str, b: Builder, x: Value, y: Value, /) -> Value:
    function, plain = getattr(operator, f"i{name}"), getattr(operator, f"__{name}__")

    def own() -> Value:
        if not has_own_methods(x):
            return call_next(b, function, Object, x, y)
        if (method := special_method(b, x, f"i{name}")) is None:
            return call(b, plain, x, y)
        if is_modelled(x):
            return _call_special(b, function, f"i{name}", x, y)
        return _first_answer(b, [partial(call, b, method, y), partial(call, b, plain, x, y)])

    # A sequence is extended only if the other operand's reflected method declines.
    if x.cls in _SEQUENCES and is_left_to_numpy(plain, y):
        return call(b, plain, x, y)
    if x.cls in _SEQUENCES and not is_modelled(y):
        return _first_answer(b, [partial(_attempt, b, f"r{name}", y, x), own])
    return own()


# The protocols of containers


def _truth(b: Builder, value: Value, /) -> Value:
    def check(result: Value) -> Value:
        if result.cls is not bool:
            b.fail(TypeError, f"__bool__ should return bool, returned {result.describe()}")
        return result

    if find_member(b, value, "__bool__") and not _has_only_length(b, value):
        return each(b, check, _call_special(b, bool, "bool", value))
    if isinstance(value, Tuple):
        return constant(bool(value.items))
    return call(b, bool, _len(b, value)) if find_member(b, value, "__len__") else constant(True)


def _has_only_length(b: Builder, value: Value) -> bool:
    """Return whether it is a container whose model leaves its truth to its length."""
    member = find_member(b, value, "__bool__")
    is_lacking = member is not None and member.kind is MemberKind.UNKNOWN
    return is_lacking and is_modelled(value) and hasattr(value.cls, "__len__")


def _len(b: Builder, value: Value, /) -> Value:
    if not find_member(b, value, "__len__"):
        b.fail(TypeError, f"object of type '{value.describe()}' has no len()")
    length = _call_special(b, len, "len", value)
    if is_modelled(value):
        return length
    count = convert.index(b, length)
    b.check(expr_builders.le(0, count), ValueError, "__len__() should return >= 0")
    return integer(count)


def _iterate(function: Callable[..., Any], b: Builder, value: Value, /) -> Value:
    name = function.__name__
    if find_member(b, value, f"__{name}__"):
        return _call_special(b, function, name, value)
    if find_member(b, value, "__getitem__"):
        b.refuse(f"{value.describe()} has no __{name}__", "Give it one that yields its items.")
    b.fail(
        TypeError,
        f"'{value.describe()}' object is not {'iterable' if function is iter else 'reversible'}",
    )


def _contains(b: Builder, container: Value, item: Value, /) -> Value:
    if not find_member(b, container, "__contains__"):
        return call_next(b, operator.contains, Object, container, item)
    return call(b, bool, _call_special(b, operator.contains, "contains", container, item))


@implements(operator.call, on=Object, first=True, unions=True)
@implements(operator.call, on=TupleWithOperators, first=True, unions=True)
def _call(b: Builder, callee: Value, /, *args: Value, **kwargs: Value) -> Value:
    if (method := special_method(b, callee, "call")) is None:
        b.fail(TypeError, f"'{callee.describe()}' object is not callable")
    return call(b, method, *args, **kwargs)


@implements(callable, on=Object)
def _callable(b: Builder, value: Value, /) -> Value:
    return constant(find_member(b, value, "__call__") is not None)


@implements(hash, on=Object)
def _hash(b: Builder, value: Object, /) -> Value:
    def hashed(result: Value) -> Value:
        if not issubclass(result.cls, int):
            b.fail(TypeError, "__hash__ method should return an integer")
        return call(b, _unless_minus_one, result)

    owner = owner_of(value.cls, "__hash__")
    member = find_member(b, value, "__hash__")
    if member and member.kind is MemberKind.OF_OBJECT:
        return _object_hash(b, value)
    method = NONE if is_modelled(value) and vars(owner)["__hash__"] is None else None
    if (method or special_method(b, value, "hash")) == NONE:
        b.fail(TypeError, f"unhashable type: '{value.describe()}'")
    return each(b, hashed, _call_special(b, hash, "hash", value))


def _unless_minus_one(code: int) -> int:
    return -2 if code == -1 else int(code)


@implements(object.__hash__, on=Object)
def _object_hash(b: Builder, value: Object, /) -> Value:
    return call(b, operator.rshift, integer(value.address()), constant(4))


@implements(id, on=Object)
def _id(b: Builder, value: Object, /) -> Value:
    return integer(value.address())


@implements(isinstance, on=Object, first=True)
def _isinstance(b: Builder, value: Object, classes: Value, /) -> Value:
    """Let the library ask for a model, too."""
    wanted = classes.items if isinstance(classes, Tuple) else (classes,)
    bases = value.family.model.__mro__ if value.family.model else ()
    if any(isinstance(x, Static) and x.value in bases for x in wanted):
        return constant(True)
    return call_next(b, isinstance, Object, value, classes)


for _on in (Instance, Object, TupleWithOperators):
    for _name in (*_ARITHMETIC, *_RELATIONS):
        _function = getattr(operator, f"__{_name}__")
        implements(_function, on=_on)(partial(_binary, _function, _name))
    implements(divmod, on=_on)(partial(_binary, divmod, "divmod"))
    for _name in _ARITHMETIC:
        implements(getattr(operator, f"i{_name}"), on=_on)(partial(_in_place, _name))
    for _function in _OF_FIRST_ARGUMENT:
        implements(_function, on=_on, first=True, unions=True)(partial(_unary, _function))
    for _function in _CONVERSIONS:
        implements(_function, on=_on, first=True)(partial(_convert, _function))
    implements(operator.truth, on=_on)(_truth)
for _on in (Instance, Object):
    for _function in (operator.getitem, operator.setitem, operator.delitem):
        implements(_function, on=_on, first=True, unions=True)(partial(_unary, _function))
    for _function in (iter, reversed):
        implements(_function, on=_on, first=True)(partial(_iterate, _function))
    implements(len, on=_on)(_len)
    implements(operator.contains, on=_on, first=True)(_contains)
