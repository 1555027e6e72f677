"""The simplifier against an interpreter: whole functions, each rule, and each folded operation."""

import itertools
import random
import re

import numpy as np
import pytest

from tests.passes.interpreter import OPERATIONS, evaluate, outcome
from tests.passes.random_ir import BINARY, TYPES, UNARY, Generator, edge_values, random_inputs
from tilery.analysis.integers.constants import fold
from tilery.ir.build import const
from tilery.ir.expressions import PREDICATES, Binary, Cast, Op, Unary, Var
from tilery.ir.printer import show
from tilery.ir.types import BOOL, FLOAT32, INT8, UINT8
from tilery.ir.verifier import verify
from tilery.passes.arrays.remove_dead_allocations import remove_dead_allocations
from tilery.passes.scalar.simplify import simplify
from tilery.passes.scalar.simplify.algebra import RULES
from tilery.passes.scalar.simplify.rules import Rule, instantiate
from tilery.passes.scalar.uniquify_names import uniquify_names

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def check_seed(seed):
    function = Generator(seed).function()
    verify(function)
    simple = remove_dead_allocations(simplify(uniquify_names(function)))
    verify(simple)
    rng = random.Random(seed)
    for _ in range(8):
        inputs = random_inputs(rng)
        context = f"seed {seed}, {inputs}\n{show(function)}\n{show(simple)}"
        assert outcome(simple, *inputs) == outcome(function, *inputs), context


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_random_functions_keep_their_results_and_failures(first):
    for seed in range(first, first + 50):
        check_seed(seed)


_SAMPLES = {"int": INT8, "uint": UINT8, "bool": BOOL, "float": FLOAT32}


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (text, kind)
        for kinds in RULES
        for text in RULES[kinds]
        for kind in kinds
        if kind in _SAMPLES
    ],
)
def test_rule_holds_on_edge_values(text, kind):
    type_, rule = _SAMPLES[kind], Rule.parse(text)
    names = sorted(set(re.findall(r"\b[cxyz]\b", text)))
    variables = {name: Var(name, type=BOOL if name == "c" else type_) for name in names}
    before = instantiate(rule.before, variables, type_)
    after = rule.apply(before, lambda node: node)
    for values in itertools.product(*(edge_values(var.type) for var in variables.values())):
        bound = dict(zip(names, values, strict=True))
        assert repr(evaluate(after, bound)) == repr(evaluate(before, bound)), bound


@pytest.mark.parametrize("type_", dict.fromkeys(TYPES), ids=str)
def test_folding_gives_numpys_bits(type_):
    values = [const(value, type_) for value in edge_values(type_) + [0.1] * type_.is_float]
    predicates = PREDICATES if type_.is_integer else (Op.LT, Op.LE, Op.EQ, Op.NE)
    operators = [op for op in OPERATIONS if op in (*BINARY[type_.kind], *predicates)]
    nodes = [Binary(op, a, b) for op in operators for a in values for b in values]
    nodes += [Unary(op, value) for op in UNARY[type_.kind] for value in values]
    nodes += [Cast(value, type=target) for target in set(TYPES) for value in values]
    for node in nodes:
        folded, expected = fold(node), evaluate(node, {})
        if folded is None:
            assert np.isnan(expected) or (isinstance(node, Cast) and type_.is_float), show(node)
        else:
            assert repr(evaluate(folded, {})) == repr(expected), show(node)
