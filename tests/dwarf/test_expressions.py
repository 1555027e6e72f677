"""Parsing, printing, evaluating and simplifying single expressions."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilery import dwarf
from tilery.dwarf import Match, Operator, Rewriter
from tilery.dwarf.operators import BINARY, UNARY, WORD, op

# What clang 19 emitted for optimised loops.
CLANG = Path(__file__).with_name("clang_expressions.txt").read_text().splitlines()


def read(text):
    """An expression in shorthand: "constu 3, mul"."""
    items = (item.split() for item in text.split(",") if item)
    full = {"arg": "LLVM_arg", "convert": "LLVM_convert"}
    return tuple(op(full.get(name, name), *map(int, operands)) for name, *operands in items)


def words(expression):
    return sum(1 + len(item.operands) for item in expression)


def test_both_syntaxes_round_trip():
    for line in CLANG:
        expression = dwarf.parse(line)
        assert dwarf.to_llvm(expression) == line
        assert dwarf.parse(dwarf.to_mlir(expression)) == expression


@pytest.mark.parametrize(
    ("llvm", "mlir"),
    [
        ("()", "<>"),
        ("(DW_OP_LLVM_arg, 0, DW_OP_stack_value)", "<[DW_OP_LLVM_arg(0), DW_OP_stack_value]>"),
        ("(DW_OP_LLVM_convert, 8, DW_ATE_signed)", "<[DW_OP_LLVM_convert(8, DW_ATE_signed)]>"),
        ("(DW_OP_novel, 1, 2, DW_OP_deref)", "<[DW_OP_novel(1, 2), DW_OP_deref]>"),
    ],
)
def test_one_syntax_converts_to_the_other(llvm, mlir):
    llvm, mlir = f"!DIExpression{llvm}", f"#llvm.di_expression{mlir}"
    assert dwarf.to_mlir(dwarf.parse(llvm)) == mlir
    assert dwarf.to_llvm(dwarf.parse(mlir)) == llvm


def test_negative_and_hexadecimal_numbers():
    expression = dwarf.parse("#llvm.di_expression<[DW_OP_consts(-3), DW_OP_constu(0x10)]>")
    assert dwarf.to_llvm(expression) == f"!DIExpression(DW_OP_consts, {WORD - 3}, DW_OP_constu, 16)"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1:1: expected '!DIExpression' or"),
        ("!DIExpression(DW_OP_constu)", "1:15: DW_OP_constu takes 1 operand, not 0"),
        ("!DIExpression(DW_OP_plus, 1)", "1:15: DW_OP_plus takes 0 operands, not 1"),
        ("!DIExpression(DW_OP_plus, plus)", "1:27: expected an operator"),
        ("!DIExpression(DW_OP_plus,)", "1:26: expected an operator"),
        ("!DIExpression(\r\n DW_OP_plus DW_OP_mul)", "2:13: expected ',' or '\\)'"),
        ("!DIExpression(DW_OP_plus\n", "1:25: .* the text ends"),
        ("!DIExpression(DW_OP_consts, -1)", "1:29: expected an unsigned number"),
        ("!DIExpression(DW_OP_constu, DW_ATE_signed)", "1:29: expected a number"),
        (f"!DIExpression(DW_OP_constu, {WORD})", "1:29: this number does not fit"),
        (f"!DIExpression(DW_OP_constu, {'9' * 5000})", "1:29: this number does not fit"),
        ("!DIExpression() x", "1:17: expected the end"),
        ("#llvm.di_expression<[DW_OP_LLVM_fragment(1)]>", "1:22: .* takes 2 operands, not 1"),
        ("#llvm.di_expression<[DW_OP_deref>", "1:33: expected ',' or '\\]'"),
    ],
    ids=lambda text: text[:40],
)
def test_malformed_expression_gets_its_place(text, message):
    with pytest.raises(dwarf.ParseError, match=f"^{message}"):
        dwarf.parse(text)


@pytest.mark.parametrize(
    ("text", "arguments", "value"),
    [
        ("", [7], 7),
        ("plus_uconst 2, stack_value", [-1], 1),
        ("LLVM_arg 1, LLVM_arg 0, minus", [3, 10], 7),
        ("consts 2, div", [-7], -3),
        ("consts -1, div", [1 << 63], 1 << 63),
        ("constu 10, mod", [-1], 5),
        ("constu 1, shra", [-4], -2),
        ("constu 63, shr", [-4], 1),
        ("consts -1, shl", [1], 0),
        ("lit0, lt", [-1], 1),
        ("LLVM_convert 8 5, LLVM_convert 32 7", [0x180], 0xFFFFFF80),
        ("lit2, lit3, rot, minus, minus", [10], -5),
        ("lit2, over, pick 1, swap, minus, dup, mul, abs, neg", [10], -64),
        ("drop, push_object_address, deref_size 2, deref", [0], 1010),
    ],
)
def test_evaluation(text, arguments, value):
    found = dwarf.evaluate(read(text), arguments, read=int.__add__, object_address=1000)
    assert found == value % WORD


@pytest.mark.parametrize("text", ["plus", "lit0, div", "deref", "LLVM_arg 4", "novel", "drop"])
def test_an_expression_without_a_value_says_so(text):
    with pytest.raises(dwarf.EvaluationError):
        dwarf.evaluate(read(text), [1])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("LLVM_fragment 1 8, LLVM_fragment 2 16, LLVM_fragment 4 32", "LLVM_fragment 7 8"),
        ("constu 2, constu 3, lit4, mul, plus, stack_value", "constu 14, stack_value"),
        ("constu 2, constu 3, minus", "consts -1"),
        ("plus_uconst 0, constu 1, mul, consts -1, and, neg, neg, lit0, shr, deref", "deref"),
        ("consts 3, LLVM_arg 1, plus", "LLVM_arg 1, plus_uconst 3"),
        ("convert 32 7, convert 16 7, convert 16 5", "convert 16 5"),
        ("convert 8 5, convert 32 5, convert 32 5, convert 64 5", "convert 8 5, convert 64 5"),
        ("eq, convert 1 7, convert 64 7, stack_value", "eq, convert 64 7, stack_value"),
        ("consts 0, gt, convert 1 7, convert 32 7, stack_value", "lit0, gt, stack_value"),
        ("constu 60, and, convert 4 7, convert 8 7, stack_value", "constu 12, and, stack_value"),
        ("constu 1, or, constu 4, or", "constu 5, or"),
        ("constu 3, or, constu 6, xor, constu 15, and", "constu 12, and, constu 5, xor"),
        ("constu -1, xor", "not"),
        ("constu 12, shr, constu 9, shr", "constu 21, shr"),
        ("consts 4, div, constu 3, div", "constu 12, div"),
        ("consts 4, div, consts -1, mul", "consts -4, div"),
        ("arg 0, plus_uconst 8, arg 1, lit3, plus, minus", "arg 0, arg 1, minus, plus_uconst 5"),
        ("arg 0, consts -5, arg 1, plus, minus", "arg 0, arg 1, minus, plus_uconst 5"),
        ("arg 0, arg 1, minus, constu 2, minus", "arg 0, arg 1, plus_uconst 2, minus"),
        ("arg 0, lit2, shl, lit4, arg 1, mul, plus", "arg 0, arg 1, plus, constu 4, mul"),
        ("arg 0, consts -1, mul, arg 1, plus", "arg 1, arg 0, minus"),
        ("plus_uconst 8, constu 8, minus", "plus_uconst 0"),
        ("deref, lit1, mul, constu 0, or", "deref, plus_uconst 0"),
        ("consts 3, plus", "plus_uconst 3"),
        ("plus_uconst 1, constu 2, minus", "constu 1, minus"),
        ("plus_uconst 2, constu 2, minus, stack_value", "stack_value"),
        ("constu 3, mul, constu 2, shl, consts -1, mul", "consts -12, mul"),
        ("plus_uconst 9, constu 4, mul, plus_uconst 3", "constu 4, mul, plus_uconst 39"),
        ("novel 0, consts 1, plus, novel 1 2", "novel 0, plus_uconst 1, novel 1 2"),
    ],
)
def test_patterns(before, after):
    assert dwarf.simplify(read(before)) == read(after)


@pytest.mark.parametrize(
    "text",
    [
        "consts 4, div, consts 4, mul",
        "constu 1, constu 0, div",
        "consts -7, constu 2, mod",
        "plus_uconst 1, deref, plus_uconst 1",
        "bra 4, constu 0, plus",
        "constu 3, shl",
        "LLVM_convert 8 5, LLVM_convert 32 5, LLVM_convert 32 7",
        "convert 32 7, convert 64 7, stack_value",  # A 32-bit target needs the type.
        "convert 8 7, plus_uconst 1, convert 64 7, convert 8 7",  # DWARF 4 extends from 8 bits.
        "convert 64 4, convert 64 7, convert 32 7",
        "arg 0, convert 8 7, plus_uconst -1, plus_uconst -1",  # A pushed constant has no type.
        "arg 0, arg 1, plus, arg 1, minus",
        "constu 40, shr, constu 40, shr",
        "constu 3, shl, constu 8, div",
        "plus_uconst 0",
        "nop",
        "regx 3, piece 4, constu 0, plus, piece 4",
        "LLVM_entry_value 3, constu 0, plus, stack_value",
    ],
)
def test_what_must_stay(text):
    assert dwarf.simplify(read(text)) == read(text)


def replacing(old, new):
    old = read(old)
    return lambda queue: Match(len(old), read(new)) if tuple(queue)[: len(old)] == old else None


def test_rewriter_tries_patterns_in_order_and_examines_replacements():
    rewriter = Rewriter([lambda _: Match(0, read("never")), replacing("a", "b, c")])
    rewriter.add_pattern(replacing("a", "never"))
    rewriter.add_pattern(replacing("c, d", "e"))
    assert rewriter.simplify(read("a, d")) == read("b, e")


def test_rewriter_never_returns_to_the_finished_prefix():
    rewriter = Rewriter([replacing("a, c", "never"), replacing("b", "c")])
    assert rewriter.simplify(read("a, b")) == read("a, c")


@pytest.mark.parametrize("limit", range(4))
def test_rewriter_appends_the_rest_when_its_rewrites_are_spent(limit):
    endless = Rewriter([replacing("a", "b, a")])
    assert endless.simplify(read("a, a"), max_rewrites=limit) == read("b," * limit + "a, a")


def test_clangs_expressions_get_shorter():
    pairs = [(old, dwarf.simplify(old)) for old in map(dwarf.parse, CLANG)]
    assert sum(len(new) < len(old) for old, new in pairs) >= 0.55 * len(pairs)
    for old, new in pairs:
        assert len(new) <= len(old) and words(new) <= words(old)
        for arguments in [(5, 7, 11, 13), (-1, 1 << 63, -(1 << 31), 3)]:
            assert dwarf.evaluate(new, arguments) == dwarf.evaluate(old, arguments)


numbers = st.sampled_from([0, 1, 2, 63, 64, -1, 1 << 63, (1 << 63) - 1]) | st.integers(0, WORD - 1)
constants = st.builds(op, st.sampled_from(["constu", "consts"]), numbers)
affine = st.sampled_from(read("plus, minus, mul, shl"))
binary = affine | st.sampled_from([Operator(name) for name in BINARY])
unary = st.sampled_from([*map(Operator, UNARY), *read("deref, LLVM_convert 16 5, nop")])
widths = st.sampled_from([1, 8, 32, 64])
convert = st.builds(op, st.just("LLVM_convert"), widths, st.sampled_from([5, 7]))
steps = (
    st.tuples(constants, binary)
    | st.builds(lambda a, b, combine: (a, combine, b, combine), constants, constants, binary)
    | st.lists(convert, min_size=1, max_size=4).map(tuple)
    | st.tuples(unary | st.builds(op, st.just("plus_uconst"), numbers))
)
trees = st.recursive(
    st.tuples(constants | st.sampled_from(read("LLVM_arg 0, LLVM_arg 1"))),
    lambda tree: (
        st.builds(lambda a, more: sum(more, a), tree, st.lists(steps, min_size=1, max_size=6))
        | st.builds(lambda a, b, combine: (*a, *b, combine), tree, tree, binary)
    ),
    max_leaves=5,
)


@settings(max_examples=400)
@given(trees, st.tuples(numbers, numbers), st.none() | st.integers(0, 3))
def test_simplifying_keeps_the_value(expression, arguments, limit):
    def value(expression):
        try:
            return dwarf.evaluate(expression, arguments, read=lambda at, _: at * 31 ^ 5)
        except dwarf.EvaluationError as error:
            return str(error)

    simplified = dwarf.simplify(expression, limit)
    assert value(simplified) == value(expression)
    assert len(simplified) <= len(expression) and words(simplified) <= words(expression)
