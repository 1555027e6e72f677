"""Compiles without the loop optimiser, whose work would hide that of the passes before it."""

import pytest

from oracle import lowered
from tilery import pipeline
from tilery.ir.statements import Allocate, Block, If
from tilery.ir.visit import children


@pytest.fixture
def array_passes_only(monkeypatch):
    monkeypatch.setattr(pipeline, "optimise_loops", lambda function, **_: function)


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
