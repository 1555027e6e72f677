"""The passes and the loop optimiser's guards must agree on which buffers may overlap."""

from dataclasses import replace
from itertools import combinations

import pytest

from tilery.analysis.aliasing import Aliasing, Memory, alias_sets
from tilery.analysis.effects import effects
from tilery.ir.build import block
from tilery.ir.expressions import AddressOf, Buffer, Const, OwnerOf, Var
from tilery.ir.statements import Allocate, Bind, Function, HostCall, Return, Store
from tilery.ir.types import ADDRESS, INDEX, OWNER

NAMES = ["a", "b", "unknown", "fresh", "view", "other", "private"]
BUFFERS = {name: Buffer(name, INDEX, 1) for name in NAMES}
A, B, UNKNOWN, FRESH, VIEW, OTHER, PRIVATE = BUFFERS.values()
SHAPE = (Const(4),)
PARAMS = tuple(Var(f"{x}_{t}", type=t) for x in "ab" for t in (OWNER, ADDRESS))


def bind(buffer, owner, address):
    return Bind(buffer, owner, address, SHAPE, (Const(8),))


FUNCTION = Function(
    "f",
    PARAMS,
    (),
    block(
        bind(A, *PARAMS[:2]),
        bind(B, *PARAMS[2:]),
        bind(UNKNOWN, Const(0, type=OWNER), PARAMS[1]),
        Allocate(FRESH, SHAPE),
        Allocate(OTHER, SHAPE),
        bind(VIEW, OwnerOf(FRESH), AddressOf(FRESH)),
        Allocate(PRIVATE, SHAPE),
        HostCall(print, (), (AddressOf(OTHER),)),
        Return(),
    ),
)


def writing(*buffers):
    return effects(*(Store(buffer, (Const(0),), Const(1)) for buffer in buffers))


def test_only_these_pairs_may_overlap():
    memory = Memory(FUNCTION)
    pairs = {
        x.name + " " + y.name
        for x, y in combinations(BUFFERS.values(), 2)
        if memory.may_overlap(x, y)
    }
    assert pairs == {"a b", "a unknown", "b unknown", "unknown view", "fresh view"}


@pytest.mark.parametrize(
    ("pair", "overlaps"),
    [((A, B), True), ((FRESH, VIEW), True), ((OTHER, VIEW), False), ((UNKNOWN, FRESH), False)],
)
def test_a_guard_tests_only_what_may_overlap(pair, overlaps):
    assert bool(alias_sets(writing(*pair), effects(FUNCTION.body).declares)) == overlaps


def test_arguments_are_apart_on_a_condition_that_counts_once_it_is_accepted():
    aliasing = Aliasing(FUNCTION)
    assert aliasing.may_overlap(A, UNKNOWN)
    assert not aliasing.may_overlap(A, B)
    assert aliasing.conditions == []
    aliasing.accept()
    assert len(aliasing.conditions) == 1


def test_nothing_is_concluded_from_one_of_several_declarations():
    first, second = (
        block(bind(VIEW, *PARAMS[:2])),
        block(bind(VIEW, OwnerOf(FRESH), AddressOf(FRESH))),
    )
    body = block(bind(A, *PARAMS[:2]), first, Allocate(FRESH, SHAPE), second, Return())
    memory = Memory(replace(FUNCTION, body=body))
    assert memory.may_overlap(VIEW, FRESH)
    assert memory.may_overlap(VIEW, A)


def test_an_opaque_call_changes_all_but_private_buffers():
    memory, call = Memory(FUNCTION), effects(HostCall(print, (), ()))
    assert [x for x in (A, OTHER, PRIVATE) if memory.may_change(call, [x])] == [A, OTHER]
    assert memory.may_change(writing(VIEW), [FRESH])
    assert not memory.may_change(writing(VIEW), [A, OTHER, replace(PRIVATE)])
