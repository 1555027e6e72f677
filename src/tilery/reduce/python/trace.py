"""Holds what one run of a script did: when it reached each node, and with what value."""

from __future__ import annotations

import ast
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property


@dataclass(frozen=True)
class Visit:
    """Describes the start of a statement, the end of an expression, or a parameter at a call."""

    time: int
    identity: str  # This tells objects apart. It is empty if the text makes an equal value.
    text: str  # With an identity, this is empty, or only makes something like the value.

    @cached_property
    def value(self) -> ast.expr | None:
        try:
            return ast.parse(self.text, mode="eval").body
        except SyntaxError:
            return None


@dataclass(frozen=True)
class Trace:
    # Each node that was watched has its first few visits and its last, or none if it never ran.
    visits: Mapping[ast.AST, Sequence[Visit]] = field(default_factory=dict)

    @cached_property
    def times(self) -> dict[ast.AST, int]:
        """Return the time of the last visit of each node that ran."""
        return {node: visits[-1].time for node, visits in self.visits.items() if visits}

    @cached_property
    def values(self) -> dict[ast.AST, ast.expr]:
        """Return the last value of each node whose value can be written."""
        return {node: value for node in self.times if (value := self.visits[node][-1].value)}

    def between(self, node: ast.AST, start: float, end: float) -> Visit | None:
        """Return the node's last visit between two times, if there is one."""
        visits = reversed(self.visits.get(node, ()))
        return next((visit for visit in visits if start < visit.time < end), None)

    def spans(self, node: ast.AST) -> list[tuple[float, float]]:
        """Return the time from each visit of a node to the next."""
        times = [visit.time for visit in self.visits.get(node, ())]
        return list(zip(times, [*times[1:], math.inf], strict=False))
