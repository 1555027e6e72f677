"""How often compiled code is still tried, where it keeps handing the work back."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, repeat

PATIENCE = 16  # For each so many turns that the interpreter has had in a row, it gets one more.
MAX_PAUSE = 500
_ALWAYS = repeat(True)


class Backoff:
    """Counts turns and never reads a clock, so that a program takes the same path on each run.

    Once compiled code would succeed again, few turns are lost beside those that had failed.
    """

    # Each item says whether to try compiled code in one turn. To take one runs no Python code,
    # since an interpreted loop may do so in each iteration.
    turns: Iterator[bool]

    def __init__(self) -> None:
        self._failures = 0
        self.turns = _ALWAYS

    def is_due(self) -> bool:
        return next(self.turns)

    def fail(self) -> int:
        """Return how many turns this leaves to the interpreter."""
        pause = min(self._failures // PATIENCE, MAX_PAUSE)
        self._failures += 1 + pause  # The turns that are skipped count too.
        self.turns = chain(repeat(False, pause), _ALWAYS)
        return 1 + pause

    def succeed(self) -> None:
        self._failures = 0
        self.turns = _ALWAYS
