"""The simplifier steps over the statements that a pass has left alone."""

import random
from dataclasses import replace

import pytest

from tests.passes.building import A, I, J, K, N, X, function_of, loop
from tests.passes.interpreter import outcome
from tests.passes.random_ir import Generator, random_inputs
from tilery.ir.build import add, mul
from tilery.ir.expressions import Const, Var
from tilery.ir.printer import show
from tilery.ir.statements import Block, For, Let, Store
from tilery.ir.verifier import verify
from tilery.ir.visit import rewrite_statements, statements
from tilery.passes.scalar.simplify import settled, simplify
from tilery.passes.scalar.uniquify_names import uniquify_names

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(autouse=True)
def everything_is_large(monkeypatch):
    monkeypatch.setattr(settled, "_MIN_FUNCTION_NODES", 0)
    monkeypatch.setattr(settled, "_MIN_STATEMENT_NODES", 0)


def loops_of(function):
    return [stmt for stmt in statements(function.body) if isinstance(stmt, For)]


def test_only_the_loop_whose_input_changed_is_simplified_again():
    place = Var("place")
    first, second = loop(I, 0, N, Store(A, (I,), X)), loop(J, 0, N, Store(A, (add(J, place),), X))
    before = simplify(function_of(Let(place, mul(K, K)), first, second))

    def rule(stmt):
        return replace(stmt, value=Const(0)) if isinstance(stmt, Let) else stmt

    after = simplify(replace(before, body=rewrite_statements(before.body, rule)), since=before)
    assert loops_of(after)[0] is loops_of(before)[0]
    assert "place" in show(before) and "place" not in show(after)


def check_seed(seed):
    """Imitate a pass that rebuilds some blocks, and repeats some stores and loops."""
    rng = random.Random(seed)
    before = simplify(uniquify_names(Generator(seed).function()))

    def rule(stmt):
        if rng.random() > 0.1:
            return stmt
        return Block((stmt, stmt)) if isinstance(stmt, For | Store) else replace(stmt)

    changed = replace(before, body=rewrite_statements(before.body, rule))
    verify(after := simplify(changed, since=before))
    for _ in range(4):
        inputs = random_inputs(rng)
        context = f"seed {seed}, {inputs}\n{show(changed)}\n{show(after)}"
        assert outcome(after, *inputs) == outcome(changed, *inputs), context
    old = {id(stmt) for stmt in statements(before.body) if stmt.substatements}
    return after is not changed and any(id(stmt) in old for stmt in statements(after.body))


def test_random_changes_keep_their_results_and_failures():
    assert sum(map(check_seed, range(60))) > 10
