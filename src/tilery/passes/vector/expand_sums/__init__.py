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
from tilery.ir.build import FALSE, add, and_, block, le, not_
from tilery.ir.expressions import Buffer, Const, Expr
from tilery.ir.names import Names
from tilery.ir.statements import Allocate, Bind, For, Function, If, LoopKind, Stmt
from tilery.ir.variables import drop_stale_variables, with_body
from tilery.ir.visit import Node, map_children
from tilery.options import Tuning
from tilery.passes.vector.expand_sums.chunks import chunking_test, sum_of_chunks
from tilery.passes.vector.expand_sums.leaves import AddTerm, Lanes, sum_of_leaf, sum_of_leaves
from tilery.passes.vector.expand_sums.terms import Terms
from tilery.passes.vector.expand_sums.tree import sum_of_tasks, sum_of_tree
from tilery.passes.vector.expand_sums.writer import SumWriter

_MAX_REPEATED_COST = 30  # The code of a costlier term stands only once, and fills a buffer.
_MAX_WINDOW = 81  # The rows of so few terms are too short for vectors.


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
                _Expander(code, found, declarations, tuning, in_lanes=in_lanes).write()
                test, tree = node.in_order_if, code.finish()
                expanded = If(test, block(expanded), tree, loc=node.loc) if test else tree
            return visit(expanded, in_lanes) if holds_pairwise(expanded) else expanded
        in_lanes |= isinstance(node, For) and node.kind is LoopKind.VECTOR
        return map_children(node, lambda child: visit(child, in_lanes))

    body = map_children(function.body, lambda child: visit(child, False))
    return drop_stale_variables(with_body(function, body))


class _Expander:
    """Writes one sum, in the form that suits its terms and its place."""

    def __init__(
        self,
        code: SumWriter,
        found: PairwiseSum,
        declarations: Declarations,
        tuning: Tuning,
        *,
        in_lanes: bool,
    ) -> None:
        self._code, self._sum, self._type = code, found, found.total.type
        self._terms, self._in_lanes = Terms(code, found, declarations), in_lanes
        term_cost, has_one_loop = cost(found.body), len(found.loops) == 1
        self._least_task = max(tuning.thread_threshold // (2 * max(term_cost, 1)), LEAF)
        self._is_chunked = None if in_lanes else chunking_test(found, declarations)
        is_cheap, is_marked = term_cost <= _MAX_REPEATED_COST, found.loops[0].lanes > 0
        if in_lanes:
            self._lanes = Lanes.UNROLLED if is_cheap and has_one_loop else Lanes.LOOP
        else:
            self._lanes = Lanes.VECTOR if is_marked else Lanes.LOOP
        # Where it can, a term goes straight into a running sum, and not through a buffer.
        self._is_direct = is_cheap if is_marked else has_one_loop
        self._has_shortcut = is_cheap and has_one_loop and self._lanes is not Lanes.LOOP
        self._may_be_window = is_cheap and not has_one_loop and self._lanes is Lanes.VECTOR

    def write(self) -> None:
        """Write the sum. In fast code, a short one goes past the tree."""
        code, count, total = self._code, self._terms.count, self._sum.total
        if self._may_be_window:
            is_window = and_(le(1, count), le(count, _MAX_WINDOW))
            result = code.choose(self._type, is_window, self._window, self._chunks)
        else:
            is_leaf = le(count, LEAF) if self._has_shortcut else None
            result = code.choose(self._type, is_leaf, self._leaf, self._chunks)
        code.set(total, add(total, result))

    def _leaf(self) -> Expr:
        return sum_of_leaf(self._code, self._type, self._terms.add, self._terms.count, self._lanes)

    def _window(self) -> Expr:
        """Return the sum in scalars, since a vector load would wait for the terms' stores."""
        add_term = self._terms.gathered(_MAX_WINDOW)
        return sum_of_leaf(self._code, self._type, add_term, self._terms.count, Lanes.UNROLLED)

    def _chunks(self) -> Expr:
        return sum_of_chunks(
            self._code, self._type, self._terms.count, self._is_chunked, self._tasks
        )

    def _tasks(self, first: Expr, count: Expr) -> Expr:
        if (threaded_if := self._sum.loops[0].threaded_if) is None:
            return self._tree(first, count)
        threaded_if = and_(threaded_if, not_(self._is_chunked or FALSE))
        return sum_of_tasks(
            self._code, self._type, first, count, self._least_task, threaded_if, self._tree
        )

    def _tree(self, first: Expr, count: Expr) -> Expr:
        return sum_of_tree(self._code, self._type, first, count, self._node)

    def _node(self, first: Expr, count: Expr) -> Expr:
        def leaves(add_term: AddTerm, first: Expr) -> Expr:
            return sum_of_leaves(self._code, self._type, add_term, first, count, self._lanes)

        if self._in_lanes:  # A buffer for each lane would be too large.
            return leaves(self._terms.add, first)

        def buffered() -> Expr:
            return leaves(self._terms.buffered(first, count), Const(0))

        if not self._is_direct:
            return buffered()
        test, place, add_term = self._terms.in_one_row(first, count)
        return self._code.choose(self._type, test, lambda: leaves(add_term, place), buffered)
