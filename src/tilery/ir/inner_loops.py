"""The arguments of a `Call` of a ufunc's inner loop.

Its first result is NumPy's mask of the floating-point errors that the loop has met. On numbers, its
arguments and its other results are their parts. On arrays, it has sections and `LoopArguments`.
"""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

from tilery.ir.expressions import Const, Expr
from tilery.ir.statements import Call


class LoopArguments(NamedTuple):
    """Describes the operands as `runtime.native.inner_loops.LoopCall` does."""

    core_sizes: tuple[Expr, ...]
    stack_shape: tuple[Expr, ...]
    core_steps: tuple[Expr, ...]
    stack_strides: tuple[Expr, ...]
    first_items: tuple[Expr, ...]
    placement: Expr
    item_work: Expr

    @property
    def flattened(self) -> tuple[Expr, ...]:
        """The call's arguments. The five groups come first, and their lengths last."""
        groups = self[:5]
        counts = (Const(len(group)) for group in groups)
        return *(x for group in groups for x in group), self.placement, self.item_work, *counts

    @staticmethod
    def of(call: Call) -> LoopArguments:
        values = iter(call.args)
        counts = [int(count.value) for count in call.args[-5:] if isinstance(count, Const)]
        sizes, shape, steps, strides, items = (tuple(islice(values, count)) for count in counts)
        return LoopArguments(sizes, shape, steps, strides, items, next(values), next(values))
