"""`dict(...)` and a comprehension make a `typed.Dict`."""

from __future__ import annotations

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import Value
from tilery.numba.rules.table import RULES
from tilery.numba.typed import Dict


@RULES.replaces(dict)
def _dict(b: Builder, /, *source: Value) -> Value | None:
    return None if any(x.cls is dict for x in source) else call(b, Dict, *source)
