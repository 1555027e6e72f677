"""Numba's `vectorize` and `guvectorize`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from tilery.api import ufuncs
from tilery.numba.dialect import NUMBA


def vectorize(first: object = None, /, **options: Any) -> Any:
    """Make a function of numbers apply to each element of arrays, with Numba's rules."""
    return _in_dialect(ufuncs.vectorize(first, **options))


def guvectorize(*args: Any, **options: Any) -> Any:
    """Make a function apply to each row or block, with Numba's rules."""
    return _in_dialect(ufuncs.guvectorize(*args, **options))


def _in_dialect(made: Any) -> Any:
    if not isinstance(made, ufuncs.Ufunc):
        return lambda function: _in_dialect(made(function))
    options, layout = replace(made.options, dialect=NUMBA), made.layout if made.signature else None
    return ufuncs.Ufunc(made.py_func, options, cache=True, layout=layout, identity=made.identity)
