"""Find the arrays that a call writes and never reads. An undo may leave them as they are.

    old = a[0]
    a[0] = 1            ->      `out` is an output, if it does not overlap `a`
    out[0] = 2

This must see the frontend's code. A later pass may drop a read that is dead unless a limit is
passed, and Python will make that read.
"""

from __future__ import annotations

from collections.abc import Iterable

from tilery.analysis.aliasing import Aliasing
from tilery.ir.build import all_of
from tilery.ir.expressions import AliasSet, Buffer, Expr, Var
from tilery.ir.statements import Call, HostCall, Program, Stmt
from tilery.ir.types import OWNER
from tilery.ir.visit import statements

# For the owner of an array, this has a test of the parameters under which it is never read.
Outputs = dict[Var, Expr]


def find_outputs(program: Program, outputs: Outputs) -> Program:
    """Add the entry's outputs to `outputs`, and return the program as it is."""
    entry = program.functions[0]
    aliasing = Aliasing(entry)
    written = visible(aliasing, aliasing.effects.writes)
    if not written or any(map(_hides_arrays, statements(entry.body))):
        return program
    read = visible(aliasing, aliasing.effects.reads)
    tests: dict[object, list[Expr]] = {}
    inputs = set()
    for buffer in written:
        if aliasing.overlap([buffer], read):
            inputs.add(aliasing.root(buffer))
        tests.setdefault(aliasing.root(buffer), []).extend(aliasing.take_tentative())
    for root, apart in tests.items():
        if isinstance(root, Var) and inputs.isdisjoint({root, None}):
            outputs[root] = all_of(dict.fromkeys(apart))
    return program


def visible(aliasing: Aliasing, buffers: Iterable[Buffer]) -> list[Buffer]:
    """Return those of the buffers that may lie in the caller's arrays."""
    return [x for x in buffers if x.alias_set is AliasSet.ARRAYS and not aliasing.is_fresh(x)]


def _hides_arrays(stmt: Stmt) -> bool:
    """Return whether it is a call that may reach arrays which no section lists."""
    if not isinstance(stmt, Call | HostCall):
        return False
    listed = len(stmt.sections) if isinstance(stmt, Call) else 0
    return sum(arg.type == OWNER for arg in stmt.args) > listed
