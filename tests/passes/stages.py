"""Compiles without the loop optimiser, whose work would hide that of the passes before it."""

from dataclasses import replace

import pytest

from tests.support.oracle import copy_arguments, lowered, run_ir
from tilery import pipeline
from tilery.ir.build import FALSE, block
from tilery.ir.statements import Allocate, Block, Check, If
from tilery.ir.visit import children, rewrite_statements


@pytest.fixture
def array_passes_only(monkeypatch):
    monkeypatch.setattr(pipeline, "schedule_passes", lambda options, remarks: ())


def _fast(block):
    for stmt in block.body:
        if isinstance(stmt, If) and stmt.guard:
            yield from _fast(stmt.then)
        else:
            yield stmt


def fast_statements(function, *args):
    """The outermost statements that run when every guard holds."""
    return list(_fast(lowered(function, *args)[0].functions[0].body))


def arrays_in(stmts):
    """The rank of each array that they allocate when every guard holds."""
    ranks = []
    for stmt in stmts:
        if isinstance(stmt, Allocate) and stmt.shape:
            ranks.append(stmt.buffer.rank)
        for child in children(stmt):
            ranks += arrays_in(_fast(child)) if isinstance(child, Block) else []
    return ranks


def arrays_built(function, *args):
    return arrays_in(fast_statements(function, *args))


def passes_its_guard(function, *args):
    """Runs it with every general version replaced by a failure."""

    def rule(stmt):
        is_guard = isinstance(stmt, If) and stmt.guard
        return replace(stmt, otherwise=block(Check(FALSE, LookupError, ""))) if is_guard else stmt

    program = lowered(function, *args)[0]
    functions = tuple(replace(f, body=rewrite_statements(f.body, rule)) for f in program.functions)
    try:
        run_ir(replace(program, functions=functions), *copy_arguments(args))
    except LookupError:
        return False
    return True
