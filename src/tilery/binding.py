"""Turns the arguments of a call into one value for each parameter, just as Python does."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any


def parameter_names(code: CodeType) -> tuple[str, ...]:
    """In the order in which they are written."""
    count = code.co_argcount + code.co_kwonlyargcount
    names, rest = list(code.co_varnames[:count]), iter(code.co_varnames[count:])
    if code.co_flags & inspect.CO_VARARGS:
        names.insert(code.co_argcount, next(rest))
    if code.co_flags & inspect.CO_VARKEYWORDS:
        names.append(next(rest))
    return tuple(names)


def binder(function: FunctionType) -> Callable[..., tuple[Any, ...]]:
    """A function with the same parameters, but no defaults yet, that returns them as a tuple."""
    bind = FunctionType(_binding_code(function.__code__), {})
    bind.__qualname__ = function.__qualname__
    return bind


@lru_cache(maxsize=64)
def _binding_code(code: CodeType) -> CodeType:
    names = parameter_names(code)
    stand_ins = [f"p{code.co_varnames.index(name)}" for name in names]
    params = ", ".join(f"p{index}" for index in range(len(names)))
    template: CodeType = eval(f"lambda {params}: ({''.join(p + ',' for p in stand_ins)})").__code__
    return template.replace(
        co_argcount=code.co_argcount,
        co_posonlyargcount=code.co_posonlyargcount,
        co_kwonlyargcount=code.co_kwonlyargcount,
        co_flags=template.co_flags | code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS),
        co_varnames=code.co_varnames[: len(names)],
    )
