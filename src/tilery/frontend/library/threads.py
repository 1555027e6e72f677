"""`tilery.get_num_threads`, which Numba's users call to cut work into chunks."""

from __future__ import annotations

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import implements
from tilery.frontend.core.values import Value, integer
from tilery.ir.expressions import ThreadCount
from tilery.runtime.threads import get_num_threads


@implements(get_num_threads)
def _get_num_threads(b: Builder) -> Value:
    return integer(ThreadCount())
