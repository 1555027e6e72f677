"""Rewrites expressions by patterns, in the very order of MLIR's `DIExpressionRewriter`."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tilery.dwarf.operators import Expression, Operator


class Match(NamedTuple):
    length: int  # This many operators at the front are replaced. 0 is no match.
    replacement: Sequence[Operator] = ()


# A pattern looks at the front of the operators that are still to be examined.
Pattern = Callable[[Sequence[Operator]], Match | None]


class Rewriter:
    def __init__(self, patterns: Iterable[Pattern] = ()) -> None:
        self._patterns = list(patterns)

    def add_pattern(self, pattern: Pattern) -> None:
        """Register a pattern, to be tried after all that were registered before."""
        self._patterns.append(pattern)

    def simplify(
        self, expression: Iterable[Operator], max_rewrites: int | None = None
    ) -> Expression:
        """Return the rewritten expression.

        A replacement is examined again. An operator at which nothing matches is final.
        """
        return self.rewrite(expression, max_rewrites)[0]

    def rewrite(
        self, expression: Iterable[Operator], max_rewrites: int | None = None
    ) -> tuple[Expression, int]:
        """Return what `simplify` does, and the number of rewrites."""
        finished: list[Operator] = []
        queue = deque(expression)
        rewrites = 0
        while queue and (max_rewrites is None or rewrites < max_rewrites):
            if match := self._first_match(queue):
                for _ in range(match.length):
                    queue.popleft()
                queue.extendleft(reversed(match.replacement))
                rewrites += 1
            else:
                finished.append(queue.popleft())
        return (*finished, *queue), rewrites

    def _first_match(self, queue: Sequence[Operator]) -> Match | None:
        matches = (pattern(queue) for pattern in self._patterns)
        return next((match for match in matches if match and match.length), None)
