"""Sees a sequence of nests as stages that each work through the rows of the same arrays."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import reduce

from tilery.analysis.strides import Layout, slope
from tilery.ir.build import add, max_
from tilery.ir.expressions import Buffer, Const, Expr, Var
from tilery.polyhedral.scop import Statement


def row_axes(walks: Iterable[tuple[Statement, Var]]) -> dict[Buffer, int]:
    """For each buffer, the axis along which the statements' row counters first move."""
    axes: dict[Buffer, int] = {}
    for stmt, counter in walks:
        for access in stmt.accesses:
            for axis, subscript in enumerate(access.subscripts):
                if access.affine[axis] and slope(subscript, counter) == 1:
                    axes.setdefault(access.buffer, axis)
    return axes


def row_bytes(layout: Layout, axes: Mapping[Buffer, int]) -> Expr:
    """The size of one row of all the buffers together, at least 1."""
    sizes = (layout.slice_bytes(buffer, axis) for buffer, axis in axes.items())
    return max_(reduce(add, [Const(0), *sizes]), 1)
