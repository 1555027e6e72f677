"""What the simplifier does and leaves. That it changes no result is for the random tests."""

from itertools import pairwise

import pytest

from tests.passes.building import A, I, J, K, N, X, assert_body, function_of, loop, subscript
from tilery.analysis.reductions import as_reduction
from tilery.ir import build as b
from tilery.ir.build import FALSE, TRUE, add, block, const, lt, mul, sub
from tilery.ir.expressions import Binary, Broadcast, Buffer, Const, Load, Math, Op, Ramp, Var
from tilery.ir.statements import Allocate, Check, Exit, For, If, Label, Labelled, Let, Store
from tilery.ir.types import BOOL, FLOAT64, INDEX
from tilery.ir.verifier import verify
from tilery.ir.visit import statements
from tilery.location import Location
from tilery.passes.scalar.simplify import simplify

P, Y = Var("p"), Var("y", type=FLOAT64)
CELL, COUNT, FLAG = Buffer("s", FLOAT64), Buffer("count", INDEX), Buffer("flag", BOOL)


def simplified(*body, results=()):
    function = simplify(function_of(*body, results=results))
    verify(function)
    assert simplify(function) is function
    return function


def fits(op, x, y):
    return Check(Binary(op, x, y), OverflowError, "")


def test_loop_ranges_prove_subscripts():
    neighbour = fits(Op.ADD_FITS, I, Const(1)), *subscript(P, add(I, 1))
    body = *neighbour, *subscript(J, sub(I, 1)), Store(A, (J,), Load(A, (P,)))
    expected = "for i in range(1, n - 1):\n    a[i - 1] = a[i + 1]\nreturn"
    assert_body(simplified(loop(I, 1, sub(N, 1), *body)), expected)


def test_a_subscript_that_may_be_out_of_range_keeps_one_check():
    body = *subscript(P, add(I, 1)), *subscript(J, add(1, I)), Store(A, (J,), X)
    assert_body(
        simplified(loop(I, 0, N, *body)),
        """
        for i in range(0, n):
            check in_range(i + 1, n) else IndexError
            a[i + 1] = x
        return
        """,
    )


def test_a_subscript_that_may_be_negative_still_wraps():
    function = simplified(loop(I, 0, N, *subscript(P, sub(I, 1)), Store(A, (P,), X)))
    assert_body(function, "for i in range(0, n):\n    a[wrap(i - 1, n)] = x\nreturn")


def test_a_remainder_within_one_period_is_affine():
    store = Store(A, (b.mod(add(sub(I, 1), N), N),), Load(A, (b.mod(I, N),)))
    expected = "for i in range(1, n):\n    a[i - 1] = a[i]\nreturn"
    assert_body(simplified(loop(I, 1, N, store)), expected)


@pytest.mark.parametrize("value", [add(X, 0.0), mul(X, 0.0), sub(X, X), sub(add(X, 1.0), 1.0)])
def test_float_algebra_that_changes_bits_is_not_done(value):
    assert simplified(results=(value,)).body.body[-1].values == (value,)


def test_library_functions_are_shared_but_not_folded():
    one = Math("exp", (const(1, FLOAT64),))
    assert_body(simplified(results=(mul(one, one),)), "t = exp(1.0)\nreturn t * t")


def test_a_load_is_neither_shared_nor_moved_across_a_store():
    first = (Const(0),)
    body = Let(Y, Load(A, first)), Store(A, (K,), X)
    function = simplified(*body, results=(add(Y, Load(A, first)),))
    assert_body(function, "y = a[0]\na[k] = x\nreturn y + a[0]")


def test_a_flag_that_stays_constant_folds_away():
    bound = Store(FLAG, (), TRUE)
    body = Check(Load(FLAG), UnboundLocalError, ""), Store(A, (I,), X), bound
    function = simplified(Allocate(FLAG), bound, loop(I, 0, N, *body))
    assert_body(function, "for i in range(0, n):\n    a[i] = x\nreturn")


def test_a_branch_that_only_chooses_becomes_a_select():
    choice = If(lt(X, 0.0), block(Store(CELL, (), mul(X, 2.0))))
    function = simplified(Allocate(CELL), Store(CELL, (), X), choice, results=(Load(CELL),))
    assert_body(function, "return select(x < 0.0, x * 2.0, x)")


def test_a_load_is_not_taken_out_of_its_branch():
    choice = If(b.in_range(K, N), block(Store(CELL, (), Load(A, (K,)))))
    function = simplified(Allocate(CELL, zeroed=True), choice, results=(Load(CELL),))
    assert any(isinstance(stmt, If) for stmt in function.body.body)


def test_continue_becomes_a_branch():
    label = Label("next")
    body = Labelled(label, block(If(lt(I, K), block(Exit(label))), Store(A, (I,), X)))
    assert_body(
        simplified(loop(I, 0, N, body)),
        """
        for i in range(0, n):
            if k <= i:
                a[i] = x
        return
        """,
    )


def test_a_branch_that_raises_becomes_a_check():
    function = simplified(If(lt(K, 0), block(Check(FALSE, ValueError, ""))), results=(b.abs_(K),))
    assert_body(function, "check 0 <= k else ValueError\nreturn k")


def test_counting_cannot_overflow_and_stays_a_reduction():
    step = fits(Op.ADD_FITS, Load(COUNT), Const(1)), Store(COUNT, (), add(Load(COUNT), 1))
    body = loop(I, 0, N, *step, If(lt(Load(A, (I,)), X), block(*step)))
    function = simplified(Allocate(COUNT, zeroed=True), body, results=(Load(COUNT),))
    assert not any(isinstance(stmt, Check) for stmt in statements(function.body))
    stores = [stmt for stmt in statements(function.body) if isinstance(stmt, Store)]
    assert len(stores) == 2 and all(map(as_reduction, stores))


def test_a_sum_of_larger_steps_keeps_its_check():
    step = fits(Op.ADD_FITS, Load(COUNT), K), Store(COUNT, (), add(Load(COUNT), K))
    function = simplified(Allocate(COUNT, zeroed=True), loop(I, 0, N, *step))
    assert any(isinstance(stmt, Check) for stmt in statements(function.body))


def test_empty_and_single_loops_go():
    store = Store(A, (I,), X)
    function = simplified(loop(I, 0, N), loop(I, N, N, store), loop(I, N, add(N, 1), store))
    assert_body(function, "a[n] = x\nreturn")


def test_vector_subscripts_stay_visible_and_full_masks_go():
    ramp = Ramp(I, Const(1), 4)
    mask = lt(ramp, Broadcast(N, 4))
    store = Store(A, (ramp,), mul(Load(A, (ramp,), mask), Broadcast(X, 4)), mask)
    assert_body(
        simplified(loop(I, 0, sub(N, 3), store, step=4)),
        """
        for i in range(0, n - 3, 4):
            a[ramp(i, 1, 4)] = a[ramp(i, 1, 4)] * broadcast(x, 4)
        return
        """,
    )


def test_locations_loop_ids_and_source_variables_survive():
    where = Location("f.py", 7)
    store = Store(A, (I,), X, loc=where, variables=(("p", P), ("y", Y)))
    body = Let(P, add(I, 1)), Let(Y, mul(X, X)), store
    _, nest, _ = simplified(loop(I, 0, N, *body, id="f:i")).body.body
    assert isinstance(nest, For) and nest.id == "f:i"
    (kept,) = nest.body.body
    assert (kept.loc, kept.variables) == (where, (("p", add(I, 1)), ("y", mul(X, X))))


def test_a_long_chain_needs_no_deep_recursion():
    names = [X, *(Var(f"x_{number}", type=FLOAT64) for number in range(10_000))]
    chain = [Let(new, mul(old, 1.5)) for old, new in pairwise(names)]
    function = simplify(function_of(*chain, results=(names[-1],)))
    verify(function)
    assert len(function.body.body) < 1000


def test_shifts_and_masks_of_an_index_take_their_affine_spellings():
    indices = b.shl(I, 1), b.shr(I, 1), b.and_(I, 3), b.shr(K, 1)
    assert_body(
        simplified(loop(I, 0, N, *(Store(A, (index,), X) for index in indices))),
        """
        for i in range(0, n):
            a[i * 2] = x
            a[i // 2] = x
            a[i % 4] = x
            a[k >> 1] = x
        return
        """,
    )
