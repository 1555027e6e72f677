"""Writes the chunks in which NumPy sums an array that is unaligned or byte-swapped.

Its loops cannot read such an array, so it copies one chunk at a time, and adds their sums in order.
"""

from __future__ import annotations

from tilery.analysis.aliasing import Declarations
from tilery.analysis.pairwise import PairwiseSum
from tilery.analysis.reductions import identity
from tilery.ir.build import TRUE, add, and_, cast, ceildiv, min_, mul, ne, select, sub
from tilery.ir.expressions import AddressOf, Const, Expr, Load, Op, Unary, UnaryOp
from tilery.ir.statements import Bind
from tilery.ir.types import INDEX, Type
from tilery.ir.visit import walk
from tilery.passes.vector.expand_sums.tree import RangeSum
from tilery.passes.vector.expand_sums.writer import SumWriter

_CHUNK = 8192  # This is NumPy's NPY_BUFSIZE.


def chunking_test(found: PairwiseSum, declarations: Declarations) -> Expr | None:
    """Return the test that NumPy takes chunks, or None if it never does."""
    count, nodes = found.constant_count, list(walk(found.body))
    if not found.loops[0].sums_elements or (count is not None and count <= _CHUNK):
        return None
    if any(isinstance(x, Unary) and x.op is UnaryOp.BYTESWAP for x in nodes):
        return TRUE
    for buffer in (x.buffer for x in nodes if isinstance(x, Load)):
        if buffer is not found.total.buffer and isinstance(declarations.get(buffer), Bind):
            return ne(and_(cast(AddressOf(buffer), INDEX), buffer.type.size - 1), 0)
    return None


def sum_of_chunks(
    code: SumWriter, type_: Type, count: Expr, test: Expr | None, chunk_sum: RangeSum
) -> Expr:
    """Return the sum of all the terms. They are one chunk unless the test holds."""
    if test is None:
        return chunk_sum(Const(0), count)
    total = code.cell("total", identity(Op.ADD, type_))
    with code.loop("chunk", Const(0), select(test, ceildiv(count, _CHUNK), 1)) as chunk:
        first = code.let("first", mul(chunk, _CHUNK))
        size = code.let("size", select(test, min_(sub(count, first), _CHUNK), count))
        code.set(total, add(total, chunk_sum(first, size)))
    return total
