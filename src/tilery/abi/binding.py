"""Turns the arguments of a call into one value for each parameter, just as Python does."""

from __future__ import annotations

from collections.abc import Callable
from inspect import CO_VARARGS, CO_VARKEYWORDS
from types import CodeType, FunctionType
from typing import Any

STARS = CO_VARARGS | CO_VARKEYWORDS


def parameter_names(code: CodeType) -> tuple[str, ...]:
    """Return the names of the parameters. `*args` comes after the keyword-only ones."""
    stars = (code.co_flags & STARS).bit_count()
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + stars]


def binder(function: FunctionType) -> Callable[..., tuple[Any, ...]]:
    """Return a function with the same parameters and defaults that returns them as a tuple."""
    code = function.__code__
    names = parameter_names(code)
    stand_ins = "".join(f"p{index}," for index in range(len(names)))
    template: CodeType = eval(f"lambda {stand_ins}: ({stand_ins})").__code__
    binding = template.replace(
        co_argcount=code.co_argcount,
        co_posonlyargcount=code.co_posonlyargcount,
        co_kwonlyargcount=code.co_kwonlyargcount,
        co_flags=template.co_flags | code.co_flags & STARS,
        co_varnames=names,
    )
    bind = FunctionType(binding, {}, function.__name__, function.__defaults__)
    bind.__qualname__, bind.__kwdefaults__ = function.__qualname__, function.__kwdefaults__
    return bind
