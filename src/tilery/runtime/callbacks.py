"""Formats and raises for compiled code. This module must load without the compiler."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

from tilery.abi.delegation import DELIVERED, OTHER_EXCEPTION

RETURNED = -1


def evaluate(recipe: tuple[Any, ...]) -> object:
    """Return the value of a recipe.

    A recipe is `(value,)`, or `(function, recipes of the arguments, names of the last ones)`.
    """
    if len(recipe) == 1:
        return recipe[0]
    args, keywords = arguments(recipe)
    return recipe[0](*args, **keywords)


def leave(recipe: tuple[Any, ...]) -> object:
    """Evaluate a recipe that raises. The call's objects have been written back by then."""
    return evaluate(recipe)


def arguments(recipe: tuple[Any, ...]) -> tuple[list[Any], dict[str, Any]]:
    """Return the positional arguments and the keywords for a recipe's function."""
    _, recipes, names = recipe
    args = [evaluate(argument) for argument in recipes]
    positional = len(args) - len(names)
    return args[:positional], dict(zip(names, args[positional:], strict=True))


def with_keywords(function: Callable[..., object], names: tuple[str, ...], *args: object) -> object:
    """Call a function. The names are those of the last arguments."""
    positional = len(args) - len(names)
    return function(*args[:positional], **dict(zip(names, args[positional:], strict=True)))


def attempt(
    function: Callable[..., object], watched: Any, instead: object, *args: object
) -> tuple[int, str, object]:
    """Call a function whose exception a handler may see.

    Return a position in `DELIVERED`, a message, and the result or else `instead`. The position is
    `RETURNED` or `OTHER_EXCEPTION` if nothing of those classes is raised.
    """
    try:
        return RETURNED, "", function(*args)
    except Exception as error:
        if not isinstance(error, watched):
            raise
        if type(error) not in DELIVERED or list(map(type, error.args)) != [str]:
            return OTHER_EXCEPTION, "", instead
        return DELIVERED.index(type(error)), str(error), instead


def as_float(function: Callable[[Any], Any], data: object, cls: type) -> float | None:
    """Return a function's result as a float, or None if it is not of the expected class."""
    result = function(data)
    is_expected = type(result) is cls
    return float(result) if is_expected else None


def escaped(text: str) -> str:
    """Return what `ascii` makes of a `repr`."""
    return text.encode("ascii", "backslashreplace").decode()


def concatenate(*pieces: str) -> str:
    return "".join(pieces)


def throw(exception: BaseException) -> NoReturn:
    context = exception.__context__
    try:
        raise exception
    finally:  # The kernel's caller may be handling another.
        exception.__context__ = context or exception.__context__
