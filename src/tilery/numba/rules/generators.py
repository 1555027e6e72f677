"""Keeps a generator from one step to the next. See `core.generators`."""

from __future__ import annotations

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.values import Value
from tilery.frontend.objects.cursors import resumable
from tilery.frontend.objects.list_storage import List
from tilery.numba.core.generators import retain


@implements(retain)
def _retain(b: Builder, state: List, generator: Value) -> None:
    machine = call(b, resumable, generator)
    with b.translation.shadows.filling():
        state.append(b, machine)
