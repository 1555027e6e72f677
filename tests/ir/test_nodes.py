"""Nodes compare by structure, know their children, and survive copying."""

import copy
import pickle
from dataclasses import replace

from tilery.ir import build
from tilery.ir.expressions import Buffer, Cast, Const, Load, Var
from tilery.ir.statements import Block, For, Store
from tilery.ir.types import FLOAT32, FLOAT64, Type
from tilery.ir.visit import map_children, substitute, walk
from tilery.location import Location

i, n = Var("i"), Var("n")
A = Buffer("a", FLOAT64, 1)


def test_equality_is_structural_and_ignores_locations():
    placed = replace(build.add(i, 1), loc=Location("f.py", 3))
    assert len({placed, build.add(Var("i"), 1)}) == 1
    assert placed != build.add(i, 2)
    assert Cast(i, type=FLOAT32) != Cast(i, type=FLOAT64)


def test_float_constants_are_equal_when_their_bits_are():
    zeros = {Const(x, type=FLOAT64) for x in (0.0, -0.0, 0)}
    nans = {Const(float("nan"), type=FLOAT64) for _ in range(2)}
    assert (len(zeros), len(nans)) == (2, 1)


def test_children_leave_out_declarations_and_absent_fields():
    body = Block((Store(A, (i,), Load(A, (n,))),))
    loop = For(i, Const(0), n, body)
    assert (loop.children, loop.substatements) == ((Const(0), n, body), (body,))
    assert loop.node_count == len(list(walk(loop))) == 8
    assert map_children(loop, lambda child: child) is loop


def test_a_rebuilt_node_keeps_its_other_fields():
    loop = For(i, Const(0), n, Block(), step=2, id="L1", loc=Location("f.py", 3))
    changed = substitute(loop, {"n": Const(9)})
    assert (changed.stop, changed.step, changed.id, changed.loc) == (Const(9), 2, "L1", loop.loc)


def test_copies_are_hashed_anew():
    for copied in (copy.deepcopy(Load(A, (i,))), pickle.loads(pickle.dumps(Load(A, (i,))))):
        assert copied in {Load(copied.buffer, (i,))}
        assert copied.type is Type("float", 64)
