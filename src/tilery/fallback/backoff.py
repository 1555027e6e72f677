"""How often compiled code is still tried, where it keeps handing the work back."""

from __future__ import annotations

PATIENCE = 16  # For each so many turns that the interpreter has had in a row, it gets one more.
MAX_PAUSE = 500


class Backoff:
    """Counts turns and never reads a clock, so that a program takes the same path on each run.

    Once compiled code would succeed again, few turns are lost beside those that had failed.
    """

    def __init__(self) -> None:
        self._failures = 0  # The turns that were skipped count too.
        self._pause = 0

    def is_due(self) -> bool:
        """Take a turn, and return whether to try compiled code in it."""
        self._pause -= 1
        return self._pause < 0

    def fail(self) -> None:
        self._pause = min(self._failures // PATIENCE, MAX_PAUSE)
        self._failures += 1 + self._pause

    def succeed(self) -> None:
        self._failures = self._pause = 0
