"""How often compiled code is still tried, where it keeps handing the work back."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, repeat

from tilery.api.refusal_cache import RefusalCache
from tilery.fallback.costs import is_plain_data

PATIENCE = 16  # For each so many turns that the interpreter has had in a row, it gets one more.
MAX_PAUSE = 500
_FEW_CHECKS = 16
_ALWAYS = repeat(True)


class Backoff:
    """Counts turns and never reads a clock, so that a program takes the same path on each run.

    Once compiled code would succeed again, few turns are lost beside those that had failed.
    """

    # Each item says whether to try compiled code in one turn. To take one runs no Python code,
    # since an interpreted loop may do so in each iteration.
    turns: Iterator[bool]

    def __init__(self) -> None:
        self._failures = self._checked = 0
        self.turns = _ALWAYS

    def is_due(self) -> bool:
        return next(self.turns)

    def fail(self, at_least: int = 0) -> int:
        """Return how many turns this leaves to the interpreter."""
        pause = max(min(self._failures // PATIENCE, MAX_PAUSE), at_least)
        self._failures += 1 + pause  # The turns that are skipped count too.
        self.skip(pause)
        return 1 + pause

    def skip(self, turns: int) -> None:
        self.turns = chain(repeat(False, turns), _ALWAYS)

    def refuse(self, values: Iterable[object]) -> int:
        """Like `fail`. To find that objects are still refused takes as long as to survey them.

        So it does if the refusal rests on many look-ups.
        """
        checked, self._checked = RefusalCache.checked - self._checked, RefusalCache.checked
        is_expensive = checked > _FEW_CHECKS or not all(map(is_plain_data, values))
        return self.fail(MAX_PAUSE // 8 if self._failures and is_expensive else 0)

    def succeed(self) -> None:
        self._failures = 0
        self.turns = _ALWAYS
