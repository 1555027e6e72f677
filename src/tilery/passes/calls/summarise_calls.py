"""Record on each call what its callee does, and drop the functions that are never called.

    def scale(row, by):                   def scale(row, by):
        for j in range(n):                    for j in range(n):
            row[j] = row[j] * by[j]   ->          row[j] = row[j] * by[j]

    call scale(a[i, :], w[:])             call scale(a[i, :], w[:])
        with any effect                       writes a[i, :], reads w[:]

A callee reaches its caller's memory only through its parameters, Python, or an external call.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from tilery.abi.delegation import Delegate
from tilery.analysis.aliasing import Memory
from tilery.analysis.effects import effects
from tilery.analysis.work import UNKNOWN_TRIPS, work
from tilery.ir.build import mul
from tilery.ir.expressions import Buffer, Expr, Var
from tilery.ir.statements import (
    NO_EFFECTS,
    Call,
    CallSummary,
    Function,
    HostCall,
    Program,
    Role,
    Section,
    Stmt,
)
from tilery.ir.types import OWNER
from tilery.ir.variables import with_body
from tilery.ir.visit import rewrite_statements, statements
from tilery.remarks import Remark, Topic

_MAX_WORK_NODES = 100  # A larger formula is replaced by a guess, or it could double at each level.


class _Behaviour(NamedTuple):
    summary: CallSummary = NO_EFFECTS
    touched: frozenset[int] = frozenset()  # These are the positions of owners among the parameters.
    written: frozenset[int] = frozenset()

    @property
    def without_work(self) -> _Behaviour:
        return self._replace(summary=self.summary._replace(work=NO_EFFECTS.work))


def summarise_calls(program: Program, remarks: list[Remark]) -> Program:
    """Return the program with its calls annotated. Its functions must be simplified."""
    remarks += _remarks_on_delegates(program)
    if len(program.functions) == 1:
        return program
    entry, *callees = _reachable(program)
    # Callees come before their callers, so only recursion needs more than one round.
    known = {function.name: _Behaviour() for function in callees}
    recurs = any(function.role is Role.RECURSIVE for function in callees)
    while True:
        before = [behaviour.without_work for behaviour in known.values()]
        for function in callees:
            known[function.name] = _behaviour(_annotated(function, known))
        if not recurs or before == [behaviour.without_work for behaviour in known.values()]:
            break
    functions = tuple(_annotated(function, known) for function in (entry, *callees))
    remarks += _remarks(functions)
    return replace(program, functions=functions)


def _calls(function: Function) -> list[Call]:
    return [x for x in statements(function.body) if isinstance(x, Call) and not x.foreign]


def _reachable(program: Program) -> list[Function]:
    """Return the entry and all that it may call, in the program's order."""
    by_name = {function.name: function for function in program.functions}
    pending = [program.functions[0].name]
    pending += (function.name for function in program.functions if function.role is Role.CROSSING)
    found = set(pending)
    while pending:
        new = {call.function for call in _calls(by_name[pending.pop()])} - found
        found |= new
        pending += new
    return [function for function in program.functions if function.name in found]


def _annotated(function: Function, known: Mapping[str, _Behaviour]) -> Function:
    def rule(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, Call) or stmt.foreign:
            return stmt
        summary, touched, written = known[stmt.function]
        sections = tuple(
            replace(section, written=section.argument in written)
            for section in stmt.sections
            if isinstance(section, Section) and section.argument in touched
        )
        opaque = summary.opaque or not touched <= {section.argument for section in sections}
        only_reads = not summary.opaque and written <= {section.argument for section in sections}
        callee = summary._replace(opaque=opaque, only_reads=only_reads)
        return replace(stmt, sections=sections, callee=callee)

    return with_body(function, rewrite_statements(function.body, rule))


def _behaviour(function: Function) -> _Behaviour:
    found, memory = effects(function.body), Memory(function)
    owners = {param: n for n, param in enumerate(function.params) if param.type == OWNER}

    def positions(buffers: Mapping[Buffer, object], *, has_others: bool) -> frozenset[int]:
        roots = {memory.root(buffer) for buffer in buffers}
        if has_others or None in roots:
            return frozenset(owners.values())
        return frozenset(owners[root] for root in roots if isinstance(root, Var))

    summary = CallSummary(
        may_fail=found.may_fail or function.role is Role.RECURSIVE,
        allocates=found.allocates,
        draws=found.draws,
        shares_generator=found.shares_generator,
        needs_gil=found.needs_gil,
        opaque=found.needs_gil or found.external,
        external=found.external,
        params=tuple(param.name for param in function.params),
        work=_work(function),
    )
    touched = positions(found.reads | found.writes, has_others=found.opaque)
    return _Behaviour(summary, touched, positions(found.writes, has_others=found.clobbers))


def _work(function: Function) -> Expr:
    estimate = work(function.body)
    if estimate.node_count > _MAX_WORK_NODES:
        estimate = work(function.body, unknown=[param.name for param in function.params])
    return mul(estimate, UNKNOWN_TRIPS) if function.role is Role.RECURSIVE else estimate


def _remarks_on_delegates(program: Program) -> list[Remark]:
    return [
        Remark(Topic.CALL, True, x.loc, f"NumPy computes {x.function.name}(), under the GIL")
        for function in program.functions
        if effects(function.body).needs_gil
        for x in statements(function.body)
        if isinstance(x, HostCall) and isinstance(x.function, Delegate)
    ]


def _remarks(functions: tuple[Function, ...]) -> list[Remark]:
    shared = {x.name: x for x in functions if x.role is Role.HELPER or x.role is Role.OPERATION}
    return [
        Remark(Topic.CALL, True, call.loc, f"'{callee.source_name}' is compiled once, and called")
        for function in functions
        for call in _calls(function)
        if (callee := shared.get(call.function)) and function.role is not Role.OPERATION
    ]
