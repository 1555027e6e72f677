"""Give back its branch to a search for the position of a minimum or a maximum.

    best = select(a[j] < a[best], j, best)   ->   if a[j] < a[best]:
                                                      best = j

As a select, each comparison would wait for a load that waits for the comparison before. A new
minimum is rare, so the processor does better to predict. The same goes for a minimum that must
stay in memory, since the loop reads its array elsewhere:

    best[t] = min(best[t], best[t - v] + 1)   ->   if best[t - v] + 1 < best[t]:
                                                       best[t] = best[t - v] + 1

And for a float that is replaced if it is beaten or else is the first, which is no `max`:

    new = best < x or first                 if best < x or first:
    best = select(new, x, best)       ->        best, first = x, False
    first = first and not new
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import takewhile

from tilery.analysis.effects import effects
from tilery.analysis.integers.affine import conjuncts
from tilery.ir.build import FALSE, TRUE, block, lt
from tilery.ir.expressions import Binary, Buffer, Expr, Load, Op, Select, Var
from tilery.ir.statements import Block, For, Function, If, Let, Stmt, Store
from tilery.ir.variables import with_body
from tilery.ir.visit import rewrite_statements, substitute, walk
from tilery.passes.versions import with_statements

_MAX_TESTS = 4  # Each test takes a copy of the stores.


def branch_on_argmin(function: Function) -> Function:
    def rule(loop: Stmt) -> Stmt:
        if not isinstance(loop, For):
            return loop
        sources = _Sources()
        body = with_statements(loop.body, [sources.branched(stmt) for stmt in loop.body.body])
        if not effects(body).has_loop:
            body = _branched_on_first(body)
            body = rewrite_statements(body, partial(_branched_in_memory, loop))
        return loop if body is loop.body else replace(loop, body=body)

    return with_body(function, rewrite_statements(function.body, rule))


def _branched_on_first(body: Block) -> Block:
    """Put the last stores of a loop's body under a branch, if they keep a first or best float."""
    stores = list(takewhile(lambda x: isinstance(x, Store), reversed(body.body)))[::-1]
    before = body.body[: len(body.body) - len(stores)]
    lets: dict[Expr, Expr] = {x.var: x.value for x in before if isinstance(x, Let)}
    for stmt in stores:
        match stmt:
            case Store(cell, (), Select(Var() as is_new, new, old)) if (
                cell.type.is_float and cell.type.lanes == 1 and lets.get(old) == Load(cell)
            ):
                if tests := _either(lets.get(is_new), {lt(old, new), lt(new, old)}):
                    taken, code = (
                        substitute(block(*stores), {is_new.name: x}) for x in (TRUE, FALSE)
                    )
                    for test in reversed(tests):
                        code = _in_turn(test, taken, code)
                    return with_statements(body, [*before, *code.body])
    return body


def _either(condition: Expr | None, wanted: set[Expr]) -> tuple[Expr, ...]:
    """Return the two sides of a short `or` that reads no memory, if one of them is wanted."""
    match condition:
        case Binary(Op.OR, a, b) if wanted & {a, b} and not effects(condition).reads:
            return (a, b) if len(conjuncts(a) + conjuncts(b)) <= _MAX_TESTS else ()
    return ()


def _in_turn(condition: Expr, taken: Block, passed: Block) -> Block:
    """Return a rare branch that tests each conjunct only if those before it hold."""
    for test in reversed(conjuncts(condition)):
        taken = block(If(test, taken, passed, rare=True, loc=taken.body[0].loc))
    return taken


def _branched_in_memory(loop: For, stmt: Stmt) -> Stmt:
    match stmt:
        case Store(buffer, indices, Binary(Op.MIN | Op.MAX as op, old, new), None) if indices:
            if old.type.is_integer and new == Load(buffer, indices):
                old, new = new, old
            if old != Load(buffer, indices) or old.type.lanes > 1:
                return stmt
            inside, subscripts = effects(loop), effects(*indices)
            is_fixed = not subscripts.reads and subscripts.names.isdisjoint(inside.binds)
            if is_fixed and any(other != indices for other in inside.reads[buffer]):
                is_better = lt(new, old) if op is Op.MIN else lt(old, new)
                return If(is_better, block(replace(stmt, value=new)), rare=True, loc=stmt.loc)
    return stmt


class _Sources:
    """Records for each let the cells that it depends on, and those that its subscripts do."""

    def __init__(self) -> None:
        self._of_lets: dict[Expr, tuple[set[Buffer], set[Buffer]]] = {}

    def _of(self, *values: Expr) -> tuple[set[Buffer], set[Buffer]]:
        cells: set[Buffer] = set()
        in_subscripts: set[Buffer] = set()
        for node in walk(*values):
            if isinstance(node, Var) and node in self._of_lets:
                cells |= self._of_lets[node][0]
                in_subscripts |= self._of_lets[node][1]
            elif isinstance(node, Load) and node.indices:
                in_subscripts |= self._of(*node.indices)[0]
            elif isinstance(node, Load):
                cells.add(node.buffer)
        return cells, in_subscripts

    def branched(self, stmt: Stmt) -> Stmt:
        match stmt:
            case Let(var, value):
                self._of_lets[var] = self._of(value)
            case Store(cell, (), Select(condition, new, old)) if condition.type.lanes == 1:
                if cell in self._of(condition)[1] and cell not in self._of(new)[0]:
                    then, otherwise = (block(replace(stmt, value=value)) for value in (new, old))
                    return If(condition, then, otherwise, rare=True, loc=stmt.loc)
        return stmt
