"""Take threads and vector lanes from the loops of a debug build. They keep their order.

parallel i in range(n):     ->   for i in range(n):
    vector j in range(m):            for j in range(m):
"""

from __future__ import annotations

from dataclasses import replace

from tilery.ir.statements import For, Function, LoopKind, Stmt
from tilery.ir.variables import with_body
from tilery.ir.visit import rewrite_statements
from tilery.remarks import Remark, Topic


def run_serially(function: Function, remarks: list[Remark]) -> Function:
    def rule(stmt: Stmt) -> Stmt:
        if isinstance(stmt, For) and stmt.kind in (LoopKind.PARALLEL, LoopKind.VECTOR):
            return replace(stmt, kind=LoopKind.SERIAL, lanes=0, copies=1, threaded_if=None)
        return stmt

    remarks[:] = [x for x in remarks if x.topic not in (Topic.THREADING, Topic.VECTORISATION)]
    message = "a debug build runs on one thread, without vector lanes"
    remarks.append(Remark(Topic.THREADING, False, function.loc, message))
    return with_body(function, rewrite_statements(function.body, rule))
