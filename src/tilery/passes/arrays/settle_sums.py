"""Take the pairwise order from the sums that do not need it, so that they are plain code.

    for j in range(m):                           if m != 1:
        pairwise for i in range(n)                   for j in range(m):
                in order if m != 1:       ->             for i in range(n): s += a[i, j]
            s += a[i, j]                         else:
                                                     (as it was)

A sum of under eight terms is in order too. One over a small window of constant size is written
out, as `unroll_short_loops` would do for any other.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from tilery.analysis.effects import effects
from tilery.analysis.integers.boxes import constant_trips
from tilery.analysis.pairwise import (
    LANES,
    PairwiseSum,
    as_pairwise_sum,
    holds_pairwise,
    in_order,
    is_pairwise,
)
from tilery.ir.build import FALSE, TRUE, add, all_of, block
from tilery.ir.expressions import Const, Expr
from tilery.ir.names import Names
from tilery.ir.statements import Block, For, Function, If, Stmt
from tilery.ir.variables import drop_stale_variables, with_body
from tilery.ir.visit import rewrite_statements, statements
from tilery.passes.scalar.unroll_short_loops import MAX_ITERATIONS, MAX_NODES
from tilery.passes.vector.expand_sums.leaves import balanced_sum
from tilery.passes.vector.expand_sums.writer import SumWriter
from tilery.passes.versions import map_fast_blocks, with_statements

_MAX_WRITTEN_OUT = 27  # This is less than a leaf.


def settle_sums(function: Function) -> Function:
    """Rewrite simplified code. The result needs simplifying."""
    if not holds_pairwise(function.body):
        return function
    names = Names(function)

    def visit(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Block):
            return visit_block(stmt)
        if not effects(stmt).has_loop:
            return stmt
        if isinstance(stmt, For) and is_pairwise(stmt):
            settled = _settled(stmt, names)
            return stmt if settled is stmt else visit(settled)
        if isinstance(stmt, For) and (tests := _invariant_tests(stmt)):
            fast = block(visit(_assuming(stmt, tests)))
            return If(all_of(tests), fast, block(stmt), guard=True, loc=stmt.loc)
        changed: Stmt = map_fast_blocks(stmt, visit_block)
        return changed

    def visit_block(body: Block) -> Block:
        return with_statements(body, [visit(stmt) for stmt in body.body])

    result = with_body(function, visit_block(function.body))
    return function if result is function else drop_stale_variables(result)


def _settled(loop: For, names: Names) -> Stmt:
    found = as_pairwise_sum(loop)
    count = found.constant_count if found else None
    if not found or loop.in_order_if == TRUE or (count is not None and count < LANES):
        return in_order(loop)
    if loop.in_order_if == FALSE:
        return replace(loop, in_order_if=None)
    is_window = all((constant_trips(x) or 0) <= MAX_ITERATIONS for x in found.loops)
    is_small = count and count <= _MAX_WRITTEN_OUT and count * found.body.node_count <= MAX_NODES
    is_fixed = all(isinstance(end, Const) for x in found.loops for end in (x.start, x.stop))
    return _written_out(found, names) if is_window and is_small and is_fixed else loop


def _written_out(found: PairwiseSum, names: Names) -> Block:
    code, terms = SumWriter(names, found.loops[0].loc), list[Expr]()
    for offsets in product(*(range(constant_trips(loop) or 0) for loop in found.loops)):
        counters = [add(loop.start, n) for loop, n in zip(found.loops, offsets, strict=True)]
        term = code.cell("term", Const(0.0, type=found.total.type))
        code.emit(found.store_term(names, counters, term))
        terms.append(term)
    whole, sums = len(terms) - len(terms) % LANES, terms[:LANES]
    for number in range(LANES, whole):
        sums[number % LANES] = add(sums[number % LANES], terms[number])
    result = balanced_sum(sums)
    for rest in terms[whole:]:
        result = add(result, rest)
    code.set(found.total, add(found.total, result))
    return code.finish()


def _invariant_tests(loop: For) -> list[Expr]:
    """Return the run-time tests of order that can stand ahead of the loop.

    A loop whose counter a sum does not use, such as a time loop, is not worth two versions.
    """
    inside, tests = effects(loop), []
    for stmt in statements(loop):
        if isinstance(stmt, For) and (test := stmt.in_order_if) and not isinstance(test, Const):
            is_invariant = inside.binds.isdisjoint(effects(test).names) and not effects(test).reads
            if is_invariant and loop.var.name in effects(stmt).names:
                tests.append(test)
    return list(dict.fromkeys(tests))


def _assuming(loop: For, tests: Sequence[Expr]) -> For:
    def rule(stmt: Stmt) -> Stmt:
        return in_order(stmt) if isinstance(stmt, For) and stmt.in_order_if in tests else stmt

    return rewrite_statements(loop, rule)
