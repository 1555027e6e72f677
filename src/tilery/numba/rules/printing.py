"""`print` shows numbers as Python's own, so a float32 has all the digits of its float64."""

from __future__ import annotations

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import Value
from tilery.numba.rules.results import boxed
from tilery.numba.rules.table import RULES


@RULES.replaces(print)
def _print(b: Builder, /, *args: Value, **kwargs: Value) -> Value:
    return call(b, print, *(boxed(b, x) for x in args), **kwargs)
