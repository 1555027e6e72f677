"""Recognises the loops and statements of a nest that only accumulate."""

from __future__ import annotations

from tilery.analysis.reductions import Reduction, as_reduction
from tilery.analysis.strides import mentions
from tilery.ir.expressions import Binary, Load, Op
from tilery.ir.statements import Let, Store
from tilery.ir.visit import statements
from tilery.polyhedral.scop import Loop, Statement
from tilery.schedule.nest import Nest


def associative_update(stmt: Statement) -> Reduction | None:
    """Return the reduction that the innermost loop does by an associative operator, if any."""
    *lets, store = stmt.body
    if not isinstance(store, Store) or not all(isinstance(let, Let) for let in lets):
        return None
    if mentions(stmt.counters[-1], *store.indices) or stmt.controls[-1] is not stmt.loops[-1]:
        return None
    match store.value:
        case Binary(Op.MIN | Op.MAX as op, own, term) if own == Load(store.buffer, store.indices):
            return Reduction(store, op, term)
    return None if store.value.type.is_float else as_reduction(store)


def reduces_only(nest: Nest, loop: Loop) -> bool:
    """Return whether the loop carries nothing but reductions that may be taken in any order."""
    for found in nest.dependences.carried_by(loop):
        for stmt in (found.source, found.target):
            stores = [
                s
                for s in statements(*stmt.body)
                if isinstance(s, Store) and s.buffer is found.buffer
            ]
            if not stores or any(
                not as_reduction(s) or mentions(loop.var, *s.indices) for s in stores
            ):
                return False
            if not all(all(access.affine) for access in stmt.accesses if access.write):
                return False
    return True
