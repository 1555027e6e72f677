"""Answers questions about the shape of a loop nest."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence

from tilery.analysis.contractions import contraction_sides
from tilery.analysis.definitions import Definitions
from tilery.analysis.effects import Subscripts, effects, reads_memory
from tilery.analysis.integers.linear import Linear
from tilery.ir.expressions import Binary, Buffer, Cast, Const, Expr, Load, Op, Var
from tilery.ir.statements import Allocate, For, Let, Stmt, Store
from tilery.ir.visit import free_vars


def perfect_loops(stmt: Stmt) -> list[For]:
    """Return the loop and those within it that are the whole of their parent's body."""
    loops = []
    while isinstance(stmt, For):
        loops.append(stmt)
        stmt = stmt.body.body[0] if len(stmt.body.body) == 1 else stmt.body
    return loops


def is_fixed(values: Sequence[Expr], varying: Container[object]) -> bool:
    """Return whether the values read no memory and none of the varying variables."""
    return not reads_memory(*values) and not any(name in varying for name in free_vars(*values))


def follows(index: Expr, counter: Var, varying: Container[object]) -> bool:
    """Return whether each value of the counter gives another index, whatever else varies."""
    terms = Linear.of(index).terms
    return counter in terms and is_fixed([term for term in terms if term != counter], varying)


def slicing_axis(
    accesses: Sequence[Subscripts], counter: Var, varying: Container[object]
) -> int | None:
    """Return an axis on which all the accesses agree, and by which iterations touch different
    slices.
    """
    for axis, index in enumerate(accesses[0]):
        if follows(index, counter, varying):
            linear = Linear.of(index)
            if all(other[axis] == index or Linear.of(other[axis]) == linear for other in accesses):
                return axis
    return None


def lies_outside(element: Subscripts, swept: Subscripts, loops: Sequence[For]) -> bool:
    """Return whether on some axis an element is fixed, and is short of all that the loops sweep.

    So it is with `a[i, k]` and `a[i, k + 1 + j]`.
    """
    varying = effects(loops[0]).binds
    for fixed, index in zip(element, swept, strict=True):
        gap = Linear.of(index) - Linear.of(fixed)
        counters = {loop.var for loop in loops if loop.start == Const(0)}
        grows = all(term in counters and factor > 0 for term, factor in gap.terms.items())
        if gap.constant > 0 and grows and is_fixed([fixed], varying):
            return True
    return False


def has_contraction(nest: Stmt, definitions: Definitions) -> bool:
    """Return whether it holds a contraction that sums products, and so must stay whole."""
    moves: dict[str | Buffer, set[str]] = {}  # These are the counters behind a name or a buffer.

    def counters_of(buffer: Buffer | None, *exprs: Expr) -> set[str]:
        sources: list[str | Buffer] = [*free_vars(*exprs), *([buffer] if buffer else [])]
        return {counter for source in sources for counter in moves.get(source, ())}

    def visit(stmt: Stmt, counters: tuple[str, ...]) -> bool:
        match stmt:
            case For(var):
                moves[var.name], counters = {var.name}, (*counters, var.name)
            case Let(var, value):
                moves[var.name] = counters_of(None, value)
            case Allocate(buffer):
                moves[buffer] = set(counters)
            case Store(buffer, indices, Binary(Op.ADD | Op.SUB, a, b)) if len(counters) >= 3:
                kept = counters_of(buffer, *indices)
                for factors in (list(_factors(term, definitions)) for term in (a, b)):
                    loads = [factor for factor in factors if isinstance(factor, Load)]
                    operands = [counters_of(load.buffer, *load.indices) for load in loads]
                    sides = contraction_sides(list(kept), set(counters) - kept, operands)
                    if len(loads) == len(factors) >= 2 and any(sides):
                        return True
        return any(visit(inner, counters) for inner in stmt.substatements)

    return visit(nest, ())


def _factors(term: Expr, definitions: Definitions, depth: int = 4) -> Iterator[Expr]:
    """Yield the factors that are not plain scalars."""
    match definitions.resolve(term):
        case Binary(Op.MUL | Op.ADD | Op.SUB as op, a, b) if depth and (
            op is Op.MUL or _are_products(definitions, a, b)
        ):
            yield from _factors(a, definitions, depth - 1)
            yield from _factors(b, definitions, depth - 1)
        case Cast(value) if depth:
            yield from _factors(value, definitions, depth - 1)
        case Var() | Const():
            pass
        case factor:
            yield factor


def _are_products(definitions: Definitions, *terms: Expr) -> bool:
    """Return whether all are products, as the parts of a complex product are."""
    return all(isinstance(x, Binary) and x.op is Op.MUL for x in map(definitions.resolve, terms))
