"""Writes the walk over a sum's tree, and its division among threads.

Only the last leaf has a remainder, so the tree halves a number of *blocks* of 8 terms. Of `m`
blocks, node `j` at depth `d` gets `(m + reverse(j)) >> d`, where `reverse` mirrors the `d` bits.
The tree is perfect down to the last depth at which any node is cut, so no recursion is needed.
"""

from __future__ import annotations

from collections.abc import Callable

from tilery.abi.models.arrays import MAX_EXTENT
from tilery.analysis.pairwise import LANES, LEAF
from tilery.ir.build import (
    add,
    and_,
    const,
    eq,
    floordiv,
    max_,
    min_,
    mul,
    ne,
    select,
    shl,
    shr,
    sub,
    xor,
)
from tilery.ir.expressions import Const, Expr, Load, ThreadCount, Unary, UnaryOp
from tilery.ir.statements import LoopKind
from tilery.ir.types import INDEX, Type
from tilery.passes.vector.expand_sums.writer import SumWriter

_MAX_DEPTH = (MAX_EXTENT // LEAF).bit_length()
_MAX_TASK_DEPTH = 8
_TASKS_PER_THREAD = 8

# It writes the sum of the terms from a first one, and is given their count too.
RangeSum = Callable[[Expr, Expr], Expr]


def first_half(count: Expr) -> Expr:
    return mul(floordiv(count, 2 * LANES), LANES)


def _bit_length(value: Expr) -> Expr:
    return sub(INDEX.bits, Unary(UnaryOp.LEADING_ZEROS, value))


def sum_of_tree(code: SumWriter, type_: Type, first: Expr, count: Expr, node_sum: RangeSum) -> Expr:
    """Return the sum of a subtree. `node_sum` is given nodes that are one leaf or two."""
    blocks = code.let("blocks", floordiv(count, LANES))
    rest = code.let("rest", and_(count, LANES - 1))
    # The last leaf is the longest, and a remainder takes the room of one of its blocks.
    before_last, room = max_(sub(blocks, 1), 0), LEAF // LANES
    whole, with_rest = (floordiv(before_last, 2 * size) for size in (room, room - 1))
    depth = code.let("depth", _bit_length(select(eq(rest, 0), whole, with_rest)))
    last = code.let("last", sub(shl(1, depth), 1))

    waiting = code.array("waiting", type_, _MAX_DEPTH)  # Each level has a finished left subtree.
    position, mirrored = code.cell("position", first), code.cell("mirrored", Const(0))
    total = code.cell("total", const(0, type_))
    with code.loop("node", Const(0), add(last, 1)) as node:
        size = mul(shr(add(blocks, mirrored), depth), LANES)
        size = code.let("size", add(size, select(eq(node, last), rest, 0)))
        start = code.let("first", position)
        code.set(total, node_sum(start, size))
        code.set(position, add(start, size))
        with code.when(ne(last, 0)):
            flipped = code.let("flipped", _bit_length(xor(node, add(node, 1))))
            with code.loop("level", Const(0), sub(flipped, 1), is_remainder=True) as level:
                code.set(total, add(Load(waiting, (level,)), total))
            code.set(Load(waiting, (sub(flipped, 1),)), total)
            code.set(mirrored, xor(mirrored, xor(last, shr(last, flipped))))
    return total


def sum_of_tasks(
    code: SumWriter,
    type_: Type,
    start: Expr,
    count: Expr,
    least: int,
    threaded_if: Expr,
    tree_sum: RangeSum,
) -> Expr:
    """Return the sum of a tree, whose subtrees of at least `least` terms may go to threads."""
    enough = code.let("enough", threaded_if)
    wanted = _bit_length(sub(mul(ThreadCount(), _TASKS_PER_THREAD), 1))
    affordable = _bit_length(floordiv(count, 2 * least))
    depth = code.let("depth", select(enough, min_(min_(wanted, affordable), _MAX_TASK_DEPTH), 0))
    tasks = code.let("tasks", shl(1, depth))
    partial = code.array("partial", type_, 1 << _MAX_TASK_DEPTH)
    with code.loop("task", Const(0), tasks, kind=LoopKind.PARALLEL, threaded_if=enough) as task:
        first, size = code.cell("first", start), code.cell("size", count)
        with code.loop("level", Const(0), depth, is_remainder=True) as level:
            half = code.let("half", first_half(size))
            is_left = code.let("is_left", eq(and_(task, shr(tasks, add(level, 1))), 0))
            code.set(first, add(first, select(is_left, 0, half)))
            code.set(size, select(is_left, half, sub(size, half)))
        result = tree_sum(code.let("first", first), code.let("size", size))
        code.set(Load(partial, (task,)), result)
    with code.loop("level", Const(0), depth, is_remainder=True) as level:
        pairs = shr(tasks, add(level, 1))
        with code.loop("pair", Const(0), pairs, is_remainder=True) as pair:
            left, right = (Load(partial, (add(mul(pair, 2), side),)) for side in (0, 1))
            code.set(Load(partial, (pair,)), add(left, right))
    return Load(partial, (Const(0),))
