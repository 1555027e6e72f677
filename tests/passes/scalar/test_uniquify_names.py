from tests.passes.building import I, J, K, N, assert_body, function_of, loop
from tilery.ir.build import add, block
from tilery.ir.expressions import Const, Var
from tilery.ir.statements import Call, Let
from tilery.ir.verifier import verify
from tilery.passes.scalar.uniquify_names import uniquify_names


def test_a_shadowing_let_or_counter_takes_the_next_name():
    function = function_of(Let(K, add(K, 1)), loop(K, 0, K, Let(K, add(K, 2))), results=(K,))
    assert_body(
        uniquify_names(function),
        """
        k_1 = k + 1
        for k_2 in range(0, k_1):
            k_3 = k_2 + 2
        return k_1
        """,
    )


def test_a_name_that_is_in_scope_or_declared_later_is_skipped():
    body = Let(Var("k_1"), N), Let(K, N), Let(Var("k_2"), N)
    renamed = uniquify_names(function_of(*body, results=(K,)))
    assert_body(renamed, "k_1 = n\nk_3 = n\nk_2 = n\nreturn k_3")


def test_free_variables_are_neither_renamed_nor_captured():
    free = Var("k_1")
    function = function_of(Let(K, N), Let(J, J), results=(add(K, free), J))
    assert_body(uniquify_names(function), "k_2 = n\nj_1 = j\nreturn k_2 + k_1, j_1")


def test_scopes_that_do_not_overlap_keep_their_names_and_the_very_node():
    function = function_of(loop(I, 0, N, Let(J, I)), loop(I, 0, N), block(Let(J, N)), Let(J, K))
    assert uniquify_names(function) is function


def test_call_results_and_source_variables_follow():
    use = Let(J, K, variables=(("k", K),))
    call, use = uniquify_names(function_of(Call((K,), "g", (K,)), use)).body.body[1:3]
    assert (call.results, call.args) == ((Var("k_1"),), (K,))
    assert use.variables == (("k", Var("k_1")),)


def test_a_long_chain_needs_no_deep_recursion():
    chain = [Let(K, add(K, Const(1))) for _ in range(10_000)]
    renamed = uniquify_names(function_of(*chain, results=(K,)))
    verify(renamed)
    assert renamed.body.body[-1].values == (Var("k_10000"),)
