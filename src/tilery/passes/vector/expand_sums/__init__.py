"""Write out the order in which NumPy adds floats.

    pairwise for i in range(n):        for each leaf of the tree:
        s += x[i]                          r[:] = -0.0
                                 ->        for i in range(first, stop, 8): r[:] += x[i : i + 8]
                                           (join r, and add the leaf's last few terms)
                                           (join the subtrees that this leaf completes)
                                       s += the root's sum

Over 128 terms are cut in two, with the first half rounded down to a multiple of 8. Up to 128 make
a *leaf*: eight running sums, which are joined as a balanced tree, and then the remainder in order.
So vectors hold the running sums, threads take subtrees, and neither changes a bit.
"""

from __future__ import annotations

from tilery.analysis.aliasing import Declarations
from tilery.analysis.cost import cost
from tilery.analysis.effects import effects
from tilery.analysis.pairwise import (
    LEAF,
    PairwiseSum,
    as_pairwise_sum,
    holds_pairwise,
    in_order,
    is_pairwise,
)
from tilery.ir.build import FALSE, add, and_, block, not_
from tilery.ir.expressions import Buffer, Const, Expr
from tilery.ir.names import Names
from tilery.ir.statements import Allocate, Bind, For, Function, If, LoopKind, Stmt
from tilery.ir.variables import drop_stale_variables, with_body
from tilery.ir.visit import Node, map_children
from tilery.options import Tuning
from tilery.passes.vector.expand_sums.chunks import chunking_test, each_chunk
from tilery.passes.vector.expand_sums.leaves import Lanes, sum_of_leaves
from tilery.passes.vector.expand_sums.terms import Terms
from tilery.passes.vector.expand_sums.tree import sum_of_tasks, sum_of_tree
from tilery.passes.vector.expand_sums.writer import SumWriter

_MAX_REPEATED_COST = 30  # The code of a costlier term stands only once, and fills a buffer.


def expand_sums(function: Function, tuning: Tuning) -> Function:
    if not holds_pairwise(function.body):
        return function
    names = Names(function)
    declarations: dict[Buffer, Allocate | Bind] = {}

    def visit(node: Node, in_lanes: bool) -> Node:
        if isinstance(node, Allocate | Bind):
            declarations[node.buffer] = node
        if not isinstance(node, Stmt) or not effects(node).has_loop:
            return node
        if isinstance(node, For) and is_pairwise(node):
            expanded: Stmt = in_order(node)
            if found := as_pairwise_sum(node):
                code = SumWriter(names, node.loc)
                _expand(code, found, declarations, tuning, in_lanes=in_lanes)
                test, tree = node.in_order_if, code.finish()
                expanded = If(test, block(expanded), tree, loc=node.loc) if test else tree
            return visit(expanded, in_lanes) if holds_pairwise(expanded) else expanded
        in_lanes |= isinstance(node, For) and node.kind is LoopKind.VECTOR
        return map_children(node, lambda child: visit(child, in_lanes))

    body = map_children(function.body, lambda child: visit(child, False))
    return drop_stale_variables(with_body(function, body))


def _expand(
    code: SumWriter,
    found: PairwiseSum,
    declarations: Declarations,
    tuning: Tuning,
    *,
    in_lanes: bool,
) -> None:
    loop, type_, terms = found.loops[0], found.total.type, Terms(code, found)
    term_cost = cost(found.body)
    is_cheap = term_cost <= _MAX_REPEATED_COST
    if in_lanes:
        lanes = Lanes.UNROLLED if is_cheap and len(found.loops) == 1 else Lanes.LOOP
    else:
        lanes = Lanes.VECTOR if loop.lanes else Lanes.LOOP
    is_flat = terms.flatness(declarations) if loop.lanes or len(found.loops) == 1 else None
    is_direct = is_flat if is_cheap or lanes is not Lanes.VECTOR else None

    def node(first: Expr, count: Expr) -> Expr:
        def direct() -> Expr:
            return sum_of_leaves(code, type_, terms.add_flat, first, count, lanes)

        def buffered() -> Expr:
            add_term = terms.buffered(first, count, is_flat)
            return sum_of_leaves(code, type_, add_term, Const(0), count, lanes)

        if in_lanes:  # A buffer for each lane would be too large.
            return sum_of_leaves(code, type_, terms.add, first, count, lanes)
        return code.choose(type_, is_direct, direct, buffered)

    def tree(first: Expr, count: Expr) -> Expr:
        return sum_of_tree(code, type_, first, count, node)

    is_chunked = None if in_lanes else chunking_test(found, declarations)
    with each_chunk(code, terms.count, is_chunked) as (first, count):
        if loop.threaded_if is None:
            result = tree(first, count)
        else:
            least = max(tuning.thread_threshold // (2 * max(term_cost, 1)), LEAF)
            threaded_if = and_(loop.threaded_if, not_(is_chunked or FALSE))
            result = sum_of_tasks(code, type_, first, count, least, threaded_if, tree)
        code.set(found.total, add(found.total, result))
