from dataclasses import replace

import pytest

from tests.passes.building import A, I, J, K, N, X, loop
from tilery.analysis.effects import effects
from tilery.ir.build import FALSE, add, block, lt
from tilery.ir.expressions import AddressOf, Buffer, Load, Math
from tilery.ir.statements import (
    Allocate,
    Check,
    Exit,
    HostCall,
    If,
    Label,
    Labelled,
    Let,
    Return,
    Store,
    While,
)
from tilery.ir.types import FLOAT64

OUT = Label("out")
LEAVE = block(Exit(OUT))


def test_a_summary_covers_all_that_is_inside():
    t = Buffer("t", FLOAT64, 1)
    copy = Store(t, (I,), Math("exp", (Load(A, (J,)),)))
    found = effects(block(Allocate(t, (N,)), loop(I, 0, N, Let(J, add(I, K)), copy)))
    assert (found.reads, found.writes) == ({A: [(J,)]}, {t: [(I,)]})
    assert found.outer(found.uses) == [A]
    assert found.names - found.binds == {"n", "k"}
    assert (found.allocates, found.has_loop, found.has_math) == (True, True, True)
    assert (found.checks, found.is_barrier, found.has_vectors) == (False, False, False)


def test_a_summary_is_kept_and_a_changed_copy_gets_its_own():
    store = Store(A, (I,), X)
    outer = loop(I, 0, N, store, store)
    assert effects(outer) is effects(outer)
    assert effects(store).writes == {A: [(I,)]}
    assert effects(outer).writes == {A: [(I,), (I,)]}
    assert effects(replace(outer, body=block())).writes == {}


def test_a_call_of_python_may_touch_whatever_has_escaped():
    found = effects(HostCall(print, (), (AddressOf(A),)))
    assert list(found.escapes) == [A]
    assert (found.opaque, found.needs_gil, found.is_barrier) == (True, True, True)


@pytest.mark.parametrize(
    ("stmt", "falls_through", "jumps"),
    [
        (If(lt(K, 0), LEAVE), True, True),
        (If(lt(K, 0), LEAVE, block(Return())), False, True),
        (loop(I, 0, N, Return()), True, True),
        (block(Check(FALSE, ValueError, ""), Let(J, K)), False, False),
        (While(block()), False, False),
        (Labelled(OUT, block(While(LEAVE))), True, False),
        (Labelled(Label("other"), block(While(LEAVE))), False, True),
    ],
)
def test_where_control_goes(stmt, falls_through, jumps):
    assert (effects(stmt).falls_through, effects(stmt).jumps) == (falls_through, jumps)
