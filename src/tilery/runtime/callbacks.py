"""Formats and raises for compiled code. This module must load without the compiler."""

from __future__ import annotations

from typing import Any, NoReturn


def evaluate(recipe: tuple[Any, ...]) -> object:
    """Return the value of a recipe.

    A recipe is `(value,)`, or `(function, recipes of the arguments, names of the last ones)`.
    """
    if len(recipe) == 1:
        return recipe[0]
    args, keywords = arguments(recipe)
    return recipe[0](*args, **keywords)


def arguments(recipe: tuple[Any, ...]) -> tuple[list[Any], dict[str, Any]]:
    """Return the positional arguments and the keywords for a recipe's function."""
    _, recipes, names = recipe
    args = [evaluate(argument) for argument in recipes]
    positional = len(args) - len(names)
    return args[:positional], dict(zip(names, args[positional:], strict=True))


def concatenate(*pieces: str) -> str:
    return "".join(pieces)


def throw(exception: BaseException) -> NoReturn:
    context = exception.__context__
    try:
        raise exception
    finally:  # The kernel's caller may be handling another.
        exception.__context__ = context or exception.__context__
