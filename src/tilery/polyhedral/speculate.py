"""Replace a small branch on data by a select.

    if x[i] > 0:
        total += x[i]        ->     total += x[i] if x[i] > 0 else -0.0

This is done only where all that the branch reads is known to exist.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilery.analysis.cost import cost
from tilery.analysis.effects import effects
from tilery.analysis.reductions import identity
from tilery.ir.build import le, lt
from tilery.ir.expressions import Binary, Buffer, Expr, Load, Op, Select, Var
from tilery.ir.statements import Allocate, If, Let, Stmt, Store
from tilery.ir.visit import Node, rewrite, walk

_MAX_COST = 24
_MAX_NODES = 120

_Element = tuple[Buffer, tuple[Expr, ...]]


def as_select(
    branch: If, exists: Callable[[Load], bool], may_rewrite: Callable[[Store], bool]
) -> Store | None:
    """Return one store that does what the branch does, or None.

    It is to a cell or to an element that both sides set, unless it is one that `may_rewrite`.
    """
    if cost(branch.then, branch.otherwise) > _MAX_COST:
        return None
    then, otherwise = _outcome(branch.then.body), _outcome(branch.otherwise.body)
    if then is None or otherwise is None or len(then | otherwise) != 1:
        return None
    (element,) = then | otherwise
    old = Load(*element)
    values = then.get(element, old), otherwise.get(element, old)
    is_new_write = bool(old.indices) and not (then and otherwise)
    value = _select(branch.condition, *values, old)
    store = Store(*element, value, rewrites=is_new_write, loc=branch.loc)
    if is_new_write and not may_rewrite(store):
        return None
    loads = [node for node in walk(*values, old) if isinstance(node, Load) and node.indices]
    return store if all(map(exists, loads)) else None


def _outcome(body: Sequence[Stmt]) -> dict[_Element, Expr] | None:
    """Return what straight-line code leaves in the buffers outside it, from what they held."""
    known: dict[Node, Expr] = {}
    stored: dict[_Element, Expr] = {}
    own = effects(*body).declares

    def value_of(expr: Expr) -> Expr:
        return rewrite(
            expr, lambda node: known.get(node, node) if isinstance(node, Var | Load) else node
        )

    for stmt in body:
        match stmt:
            case Allocate(_, (), zeroed=False):
                continue
            case Let(var, value) if not stored:
                known[var] = value_of(value)
            case Store(buffer, (), value) if buffer in own and not stored:
                known[Load(buffer)] = value_of(value)
            case Store(buffer, indices, value) if buffer not in own and not stored:
                stored[buffer, tuple(map(value_of, indices))] = value_of(value)
            case _:
                return None
        if sum(x.node_count for x in (*known.values(), *stored.values())) > _MAX_NODES:
            return None
    return None if own.keys() & effects(*stored.values()).reads else stored


def _select(condition: Expr, then: Expr, otherwise: Expr, old: Load) -> Expr:
    """Return the select. An update that is skipped adds nothing, and so stays a reduction."""
    match then:
        case Binary(Op.ADD, total, term) if total == old == otherwise:
            nothing = identity(Op.ADD, term.type)
            return Binary(Op.ADD, old, Select(condition, term, nothing), then.relaxed)
        case Binary(Op.MIN | Op.MAX as op, best, term) if (
            best == old == otherwise and old.type.is_integer
        ):
            return Binary(op, old, Select(condition, term, identity(op, term.type)))
        case _ if otherwise == old and old.type.is_integer and condition in _extrema(old, then):
            return Binary(_extrema(old, then)[condition], old, then)
    return Select(condition, then, otherwise)


def _extrema(old: Expr, new: Expr) -> dict[Expr, Op]:
    return {lt(old, new): Op.MAX, le(old, new): Op.MAX, lt(new, old): Op.MIN, le(new, old): Op.MIN}
