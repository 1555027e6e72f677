import pytest

from tests.passes.building import A, I, J, K, N, X, assert_body, function_of, loop, subscript
from tilery.ir.build import add, block
from tilery.ir.expressions import AddressOf, Buffer, Const, Load, OwnerOf
from tilery.ir.statements import Allocate, Call, Free, Store
from tilery.ir.types import FLOAT64
from tilery.ir.verifier import verify
from tilery.passes.arrays.remove_dead_allocations import remove_dead_allocations
from tilery.remarks import Topic

T, U = Buffer("t", FLOAT64, 1), Buffer("u", FLOAT64, 1)
ZERO = (Const(0),)


def test_an_unused_allocation_goes_with_its_free():
    remarks = []
    assert_body(remove_dead_allocations(function_of(Allocate(T, (N,)), Free(T)), remarks), "return")
    assert [(remark.topic, remark.done) for remark in remarks] == [(Topic.DEAD_ALLOCATION, True)]


def test_stores_go_but_their_checks_stay():
    function = function_of(Allocate(T, (N,)), *subscript(J, K), Store(T, (J,), X))
    expected = "j = wrap(k, n)\ncheck in_range(j, n) else IndexError\nreturn"
    assert_body(remove_dead_allocations(function), expected)


def test_reads_that_only_feed_dead_buffers_do_not_count():
    stores = Store(T, (I,), add(Load(T, (I,)), X)), Store(U, (I,), Load(T, (I,)))
    function = function_of(Allocate(T, (N,)), Allocate(U, (N,)), loop(I, 0, N, *stores))
    assert_body(remove_dead_allocations(function), "for i in range(0, n):\n    pass\nreturn")


@pytest.mark.parametrize(
    "use",
    [Store(A, ZERO, Load(T, ZERO)), Call((), "g", (AddressOf(T),)), Call((), "g", (OwnerOf(T),))],
)
def test_a_buffer_that_is_read_or_passed_out_stays(use):
    function = function_of(Allocate(T, (N,)), Store(T, ZERO, X), use)
    assert remove_dead_allocations(function) is function


def test_each_declaration_of_a_buffer_is_judged_alone():
    used = block(Allocate(T, (N,)), Store(A, ZERO, Load(T, ZERO)))
    result = remove_dead_allocations(function_of(block(Allocate(T, (N,))), used))
    assert [len(stmt.body) for stmt in result.body.body[1:3]] == [0, 2]


def test_source_variables_keep_nothing_alive():
    store = Store(A, ZERO, X, variables=(("t", Load(T, ZERO)), ("x", X)))
    result = remove_dead_allocations(function_of(Allocate(T, (N,)), store))
    verify(result)
    assert result.body.body[1].variables == (("x", X),)
