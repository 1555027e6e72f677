"""Ways to run a plain Python function."""

from collections.abc import Callable
from types import FunctionType

import tilery


def _numba(function: FunctionType, **options: bool) -> Callable:
    """Numba needs helpers to be decorated too, so it gets a copy of the function's globals."""
    import numba

    scope = dict(function.__globals__)
    for name, value in function.__globals__.items():
        if isinstance(value, FunctionType) and value.__globals__ is function.__globals__:
            copy = FunctionType(value.__code__, scope, name, value.__defaults__)
            scope[name] = numba.njit(copy, **options)
    return scope[function.__name__]


ENGINES: dict[str, Callable[[FunctionType], Callable]] = {
    "tilery": lambda function: tilery.njit(function, cache=False),
    "tilery-fast": lambda function: tilery.njit(function, cache=False, fastmath=True),
    "tilery-debug": lambda function: tilery.njit(function, cache=False, debug=True),
    "numba": _numba,
    "numba-fast": lambda function: _numba(function, fastmath=True, parallel=True),
    "numpy": lambda function: function,
}
