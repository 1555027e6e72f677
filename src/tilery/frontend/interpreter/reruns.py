"""Keeps a variable of an inner loop from being carried around the outer ones.

After `for k in range(n): ...`, Python's `k` is left over from an earlier run if `n` is 0, and that
would chain the outer iterations together. But if `n` never changes there was no earlier run.
"""

from __future__ import annotations

import ast

from tilery.frontend.core.bindings import Merged, Variable
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.values import Range, Scalar, Value
from tilery.frontend.core.variables import assigned
from tilery.frontend.interpreter.frame import Frame
from tilery.ir.expressions import Expr, Var
from tilery.ir.visit import walk
from tilery.syntax.liveness import assigned_by_each_iteration
from tilery.syntax.names import bound_names


def forget_earlier_runs(frame: Frame, loop: ast.For, iterable: Value) -> set[Variable]:
    """Give such variables the values that they had before the outer loop, and return them."""
    b, liveness = frame.b, frame.liveness
    names = assigned_by_each_iteration(loop) & liveness.at_head[loop] & frame.symbols.locals
    names -= liveness.on_exception[loop]  # A handler may come before the assignment.
    forgotten: set[Variable] = set()
    if not isinstance(iterable, Range) or b.translation.debug:
        return forgotten
    bounds = [part for item in iterable.items if isinstance(item, Scalar) for part in item.parts]
    for outer in reversed(frame.loops) if names else ():
        if not all(_is_fixed_since(b, outer.entry.mark, bound) for bound in bounds):
            break
        elsewhere = bound_names(outer.entry.stmt, but={loop.target, *loop.body})
        for name in sorted(names - elsewhere - frame.symbols.captured):
            variable = Variable(frame.namespace.id, name)
            before = outer.entry.bindings.get(variable)
            if not isinstance(before, Merged):
                b.bindings.pop(variable, None)
                b.bindings |= {variable: assigned(b, before.value)} if before else {}
                forgotten.add(variable)
    return forgotten


def _is_fixed_since(b: Builder, mark: int, value: Expr) -> bool:
    """Return whether the value depends only on what was known before a mark."""
    pending, seen = [value], set()
    while pending:
        for node in walk(pending.pop()):
            if isinstance(node, Var) and node not in seen and not b.predates(node, mark):
                if (definition := b.definition(node)) is node:
                    return False
                seen.add(node)
                pending.append(definition)
    return True
