"""Numba's interface for new data models, which needs its compiler.

A library can declare them when it is imported. A kernel that needs one is refused.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from tilery.numba.core import types
from tilery.numba.core.errors import UnsupportedError
from tilery.numba.overloads import overload
from tilery.numba.unsupported import MODELLED, Unsupported

T = TypeVar("T")

NativeValue = Unsupported("numba.extending.NativeValue")


def _unchanged(declared: T) -> T:
    return declared


def register_model(*classes: type[types.Type]) -> Callable[[T], T]:
    MODELLED.update(classes)
    return _unchanged


def _for_a_model(*args: object, **keywords: object) -> Callable[[T], T]:
    """Accept a declaration that only a data model or a lowering would use."""
    return _unchanged


box = unbox = reflect = type_callable = make_attribute_wrapper = _for_a_model
lower_constant = lower_cast = lower_getattr = lower_setattr = _for_a_model
lower_getattr_generic = lower_setattr_generic = _for_a_model
infer = infer_getattr = _unchanged


def lower_builtin(func: Any, *argtys: Any) -> Callable[[T], T]:
    """Make calls of a function with these types, or classes of types, be refused."""

    def matches(given: types.Type, wanted: Any) -> bool:
        is_class = isinstance(wanted, type)
        return isinstance(given, wanted) if is_class else wanted in (given, types.Any)

    def refuse(*args: types.Type) -> None:
        if len(args) == len(argtys) and all(map(matches, args, argtys)):
            raise UnsupportedError("it is defined by lower_builtin, which needs Numba's compiler")

    # An operator's rule for a model's values is never reached, as those are refused already.
    if callable(func) and getattr(func, "__module__", None) not in ("_operator", "builtins"):
        overload(func)(refuse)
    return _unchanged
