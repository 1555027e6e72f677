"""An enum's own operators, which are compiled like helpers and so run at each use."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, IntEnum
from typing import Any

from tilery.abi.introspection import method_of
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import query
from tilery.frontend.core.convert import plain
from tilery.frontend.core.plain_code import is_plain, is_users
from tilery.frontend.core.registry import call
from tilery.frontend.core.type_sets import choose
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import Scalar, Static, Union, Value, alternatives, is_constant

_OF_INTS = {"add", "sub", "mul", "neg", "lt", "le", "gt", "ge", "eq", "ne"}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def operate(b: Builder, function: Callable[..., Any], *operands: Value) -> Value:
    """Apply a function of the `operator` module, as the operator in the user's source does."""
    members = [x for operand in operands for x in alternatives(operand) if _is_member(x)]
    name = function.__name__.strip("_")
    bare = name[1:] if name.startswith("i") and name != "invert" else name
    forward = [f"__{name}__", f"__{bare}__"]
    reflected = f"__{_MIRRORED.get(bare, f'r{bare}')}__"
    if not any(is_users(method_of(x.cls, n)) for x in members for n in (*forward, reflected)):
        if members and bare in _OF_INTS and all(map(_is_python_number, operands)):
            operands = tuple(_as_int(b, x) if isinstance(x, Union) else x for x in operands)
        return call(b, function, *operands)

    def apply(left: Value, *rest: Value) -> Value:
        attempts = [(special, left, rest) for special in dict.fromkeys(forward)]
        if rest and _defers(left, rest[0]):
            attempts.append((reflected, rest[0], (left,)))
        for special, owner, others in attempts:
            method = method_of(owner.cls, special)
            if not (
                isinstance(owner, Static) and _is_member(owner) and method and is_users(method)
            ):
                continue
            if all(map(is_constant, (left, *rest))) and is_plain(method, owner.value):
                break  # Python works it out, once for each call.
            result = call(b, query(b, method_of, owner.cls, special), owner, *others)
            if Static(NotImplemented) in alternatives(result):
                b.refuse(f"{method.__qualname__} may decline", "Use the member's value instead.")
            return result
        return call(b, function, left, *rest)

    return each(b, apply, *operands)


def _is_python_number(value: Value) -> bool:
    """Return whether it is sure to be a Python number, or a member that computes as its int."""
    return all(
        x.kind.python if isinstance(x, Scalar) else issubclass(x.cls, IntEnum)
        for x in alternatives(value)
    )


def _as_int(b: Builder, union: Union) -> Value:
    """Return one number for the members, so that an operator is not emitted for each."""
    return b.share(choose(b, [(when, plain(case)) for when, case in union.cases]))


def _is_member(value: Value) -> bool:
    return isinstance(value, Static) and isinstance(value.value, Enum)


def _defers(left: Value, right: Value) -> bool:
    """Return whether the right operand's reflected method gets to run."""
    if issubclass(right.cls, left.cls) or _is_member(left):
        return True
    return isinstance(left, Scalar) and left.kind.python and not issubclass(right.cls, int | float)
