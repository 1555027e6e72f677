"""`frozenset`."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.frontend.core.registry import kernel_for
from tilery.frontend.library.tables.set_tables import SetTable, marked
from tilery.frontend.objects.models import models
from tilery.frontend.objects.structs import Tier


@models(frozenset, first_tier=Tier.HEAP, constructs=False)
class FrozenSet(SetTable):
    def __init__(self) -> None:
        SetTable.__init__(self)
        self.known_hash = np.int64(-1)

    def _empty(self) -> FrozenSet:
        return FrozenSet()

    def copy(self) -> FrozenSet:
        return self

    def __hash__(self) -> int:
        if self.known_hash == -1:
            self.known_hash = _hash_of(self)
        return int(self.known_hash)


@kernel_for(frozenset)
def _frozenset(source: Any = (), /) -> Any:
    if isinstance(source, frozenset):
        return source
    result = FrozenSet()
    result._fill(source)
    return result


def _hash_of(keys: FrozenSet) -> Any:
    """Return CPython's hash, which does not depend on the order of the keys."""
    state = np.uint64(len(keys) + 1) * 1927868237
    for _, mark in marked(keys):
        code = np.uint64(mark - 1)
        state ^= (code ^ 89869747 ^ (code << 16)) * 3644798167
    state ^= (state >> 11) ^ (state >> 25)
    result = np.int64(state * 69069 + 907133923)
    return np.int64(590923713) if result == -1 else result
