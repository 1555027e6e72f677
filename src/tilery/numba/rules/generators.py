"""The call by which a compiled generator gives Python an item. See `core.generators`."""

from __future__ import annotations

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import implements
from tilery.frontend.core.values import Value
from tilery.frontend.objects.exceptions import Deferred, run_in_python
from tilery.numba.core.generators import hand_over
from tilery.numba.rules.results import result


@implements(hand_over, unions=True)
def _hand_over(b: Builder, item: Value) -> None:
    run_in_python(b, Deferred(type(None), hand_over, (result(b, item),)))
