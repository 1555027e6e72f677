"""Decides whether an update is a contraction, from the loops that its accesses move with.

    for i in range(n):                          rows
        for j in range(m):                      columns
            for k in range(p):                  depth
                C[i, j] = min(C[i, j], A[i, k] + B[k, j])

Each result is updated again and again along the *depth* loops, from operands that do not vary
along the *rows* or do not vary along the *columns*. The loops may stand in any order, and any
others are *batch* loops. Fusion and the strategies of every target ask here, and add only the
limits of their own.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import permutations
from typing import TypeVar

_Loop = TypeVar("_Loop")


def contraction_sides(
    candidates: Sequence[_Loop], depth: Collection[_Loop], operands: Sequence[Collection[_Loop]]
) -> Iterator[tuple[_Loop, _Loop]]:
    """Yield each pair of loops that can be the rows and the columns. Earlier columns come first.

    The result moves with the `candidates`, and not with the `depth` loops. Each operand is given as
    the loops that it moves with. One may move with both sides, if it is fixed along the depth.
    """
    for columns, rows in permutations(candidates, 2) if depth else ():
        is_reused = any((rows in loops) != (columns in loops) for loops in operands)
        with_both = (loops for loops in operands if rows in loops and columns in loops)
        if is_reused and not any(loop in depth for loops in with_both for loop in loops):
            yield rows, columns
