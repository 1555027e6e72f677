"""Runs `out[i + j] += ...` one element of `out` at a time, as a full convolution is also written.

Each element then has its own sum, in the same order, which lanes and threads can share out.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.integers.boxes import box_of, tidy
from tilery.analysis.strides import slope
from tilery.ir.build import block, le
from tilery.ir.expressions import Load
from tilery.ir.statements import If, Stmt, Store
from tilery.ir.visit import Node, rewrite
from tilery.polyhedral.generate import Piece, generate
from tilery.remarks import Topic
from tilery.schedule.site import Nest
from tilery.schedule.transforms.distribute import each_optimised

_MIN_TERMS = 96  # with fewer, most rounds of a vector of sums would be at their ragged ends


def run_by_diagonals(nest: Nest) -> Stmt | None:
    scop, site = nest.scop, nest.site
    if scop.depth != 2 or len(scop.statements) != 1 or scop.privates or site.options.debug:
        return None
    (stmt,) = scop.statements
    writes = [access for access in stmt.accesses if access.write]
    if len(writes) != 1 or writes[0].affine != (True,) or not nest.is_parallel(stmt.loops[1]):
        return None
    (diagonal,) = writes[0].subscripts
    if any(slope(diagonal, counter) not in (1, -1) for counter in stmt.counters):
        return None
    carried = nest.dependences.carried_by(scop.root)
    if any(nest.dependences.distances(found, diagonal).reach != 0 for found in carried):
        return None
    nest.remark(Topic.INTERCHANGE, f"each element of '{writes[0].buffer.name}' is finished in turn")
    site = site.without(run_by_diagonals)
    skewed = generate(nest.dependences, [Piece(stmt, (diagonal, *stmt.counters))], site.names)
    skewed = [rewrite(part, _with_tidy_subscripts) for part in skewed]
    is_long = le(site.size(_MIN_TERMS, 3), box_of([nest.loop])[nest.loop.var].length)
    as_written = replace(site, remarks=[]).optimise(nest.loop)
    return If(is_long, block(each_optimised(skewed, site)), as_written, loc=nest.loop.loc)


def _with_tidy_subscripts(node: Node) -> Node:
    """`i + (k - i)` must be seen not to move with `i`."""
    if isinstance(node, Load | Store):
        return replace(node, indices=tuple(map(tidy, node.indices)))
    return node
