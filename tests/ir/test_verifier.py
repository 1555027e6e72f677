from dataclasses import replace

import pytest

from tests.passes.building import A, I, J, K, N, X, function_of, loop
from tilery.abi.models.constants import ConstantSig
from tilery.errors import InternalError
from tilery.ir.build import block, lt
from tilery.ir.expressions import Binary, Buffer, Const, Load, Op
from tilery.ir.statements import (
    Allocate,
    Call,
    Exit,
    Free,
    Function,
    If,
    Label,
    Let,
    LoopKind,
    Program,
    Return,
    Store,
)
from tilery.ir.types import FLOAT64
from tilery.ir.verifier import verify

CELL = Buffer("s", FLOAT64)

FAULTS = {
    "'i' is not in scope": [loop(I, 0, N), Let(J, I)],
    "source variable 'i'": [Let(J, K, variables=(("i", I),))],
    "operands of int64 and float64": [Let(J, Binary(Op.ADD, K, X))],
    "'/' of int64": [Let(J, Binary(Op.DIV, K, K))],
    "does not hold": [Let(J, Const(1 << 63))],
    "0 indices into a buffer of rank 1": [Store(A, (), X)],
    "where .bool. belongs": [If(K, block())],
    "'s' is not in scope": [block(Allocate(CELL)), Store(CELL, (), X)],
    "used after it is freed": [Allocate(CELL), Free(CELL), Store(A, (K,), Load(CELL))],
    "freed outside": [Allocate(CELL), block(Free(CELL))],
    "already in scope": [Allocate(CELL), Allocate(CELL)],
    "label 'out' is not in scope": [Exit(Label("out"))],
    "a jump out of a parallel loop": [loop(I, 0, N, Return(), kind=LoopKind.PARALLEL)],
}


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_is_named(fault):
    with pytest.raises(InternalError, match=fault):
        verify(function_of(*FAULTS[fault]))


def test_every_path_must_return():
    one_sided = If(lt(K, 0), block(Return()))
    with pytest.raises(InternalError, match="does not return"):
        verify(replace(function_of(), body=block(one_sided)))
    verify(replace(function_of(), body=block(replace(one_sided, otherwise=block(Return())))))


def test_a_caller_is_checked_again_when_only_its_callee_changes():
    callee = Function("callee", (), (), block(Return()))
    caller = Function("caller", (), (), block(Call((), "callee", ()), Return()))
    sound = Program((caller, callee), (), (), ConstantSig(None))
    verify(sound)
    verify(sound, sound)
    with pytest.raises(InternalError, match="invalid IR in caller"):
        verify(replace(sound, functions=(caller, replace(callee, params=(K,)))), sound)
    with pytest.raises(InternalError, match="through callee does not return"):
        verify(replace(sound, functions=(caller, replace(callee, body=block()))), sound)
