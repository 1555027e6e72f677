"""Lists identities that hold for every value, bit for bit. A constant operand stands right."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from tilery.analysis.integers.bounds import is_bounded
from tilery.ir.build import ne
from tilery.ir.expressions import Binary, Bitcast, Cast, Const, Expr, Op, Select, Wide
from tilery.ir.types import Type
from tilery.passes.scalar.simplify.rules import Head, Rule, head_of

_INTEGER = ("int", "uint")
_BITS = (*_INTEGER, "bool")
_NUMBER = (*_BITS, "float")

# The key gives the kinds of the last operand.
RULES: dict[tuple[str, ...], tuple[str, ...]] = {
    (*_NUMBER, "address", "owner"): (
        "select(1, x, y) -> x",
        "select(0, x, y) -> y",
        "select(c, x, x) -> x",
        "select(~c, x, y) -> select(c, y, x)",
        "select(c, select(c, x, y), z) -> select(c, x, z)",
        "select(c, x, select(c, y, z)) -> select(c, x, z)",
    ),
    _NUMBER: (
        "min(x, x) -> x",
        "max(x, x) -> x",
        "x < x -> 0",
        "select(y < x, y, x) -> min(x, y)",
        "select(x < y, y, x) -> max(x, y)",
    ),
    (*_INTEGER, "float"): (
        "x - 0 -> x",
        "x * 1 -> x",
        "--x -> x",
        "abs(abs(x)) -> abs(x)",
    ),
    ("float",): (
        "x + -0.0 -> x",
        "x / 1 -> x",
        "abs(-x) -> abs(x)",
    ),
    _BITS: (
        "x & 0 -> 0",
        "x | 0 -> x",
        "x ^ 0 -> x",
        "x & x -> x",
        "x | x -> x",
        "x ^ x -> 0",
        "x & ~x -> 0",
        "~~x -> x",
        "select(x == y, x, y) -> y",
        "select(x == y, y, x) -> x",
    ),
    _INTEGER: (
        "x + 0 -> x",
        "x - x -> 0",
        "x + y - y -> x",
        "x + y - x -> y",
        "x - y + y -> x",
        "x * 0 -> 0",
        "x // 1 -> x",
        "x % 1 -> 0",
        "x << 0 -> x",
        "x >> 0 -> x",
    ),
    ("bool",): (
        "x & 1 -> x",
        "x | 1 -> 1",
        "x ^ 1 -> ~x",
        "x | ~x -> 1",
        "x == 1 -> x",
        "x == 0 -> ~x",
        "x != 0 -> x",
        "x != 1 -> ~x",
        "~(x == y) -> x != y",
        "~(x != y) -> x == y",
        "select(c, x, 0) -> c & x",
        "select(c, x, c) -> c & x",
        "select(c, 1, x) -> c | x",
        "select(c, c, x) -> c | x",
        "select(c, 0, x) -> ~c & x",
        "select(c, x, 1) -> ~c | x",
    ),
}

_COMMUTATIVE = frozenset({Op.ADD, Op.MUL, Op.AND, Op.OR, Op.XOR, Op.EQ, Op.NE})
_BY_HEAD: defaultdict[tuple[Head | None, str], list[Rule]] = defaultdict(list)
for _kinds, _texts in RULES.items():
    for _rule in map(Rule.parse, _texts):
        for _kind in _kinds:
            _BY_HEAD[_rule.before.head, _kind].append(_rule)


def by_algebra(node: Expr, definition: Callable[[Expr], Expr]) -> Expr | None:
    """Return a simpler node, or None. `definition` gives the operation that a variable names."""
    match node:
        case Binary(op, Const() as a, b) if op in _COMMUTATIVE and not isinstance(b, Const):
            return replace(node, a=b, b=a)
        case Binary(Op.NE, a, Const(0)) if flag := _widened_bool(definition(a)):
            return flag
        case Wide(fits=Const(1), narrow=narrow):
            return narrow
        case Cast(value) | Bitcast(value) if value.type == node.type:
            return value
        case Cast(value) if node.type.kind == "bool" and value.type.is_integer:
            return ne(value, 0)
        case Cast(value):
            return _without_inner_cast(definition(value), node.type)
        case Select(condition, then, otherwise) if condition.type.lanes != node.type.lanes:
            return (
                (then if condition.value else otherwise) if isinstance(condition, Const) else None
            )
    head = head_of(node)
    for rule in _BY_HEAD.get((head, node.children[-1].type.kind), ()) if head else ():
        if result := rule.apply(node, definition):
            return result
    return None


def _widened_bool(node: Expr) -> Expr | None:
    return node.value if isinstance(node, Cast) and node.value.type.kind == "bool" else None


def _without_inner_cast(inner: Expr, target: Type) -> Expr | None:
    """Return one cast for two, if the inner one keeps every bit that matters."""
    if not isinstance(inner, Cast):
        return None
    source, middle = inner.value.type, inner.type
    if is_bounded(source) and is_bounded(middle) and target.kind in _NUMBER:
        is_exact = middle.limits[0] <= source.limits[0] and source.limits[1] <= middle.limits[1]
        is_exact |= middle.is_integer and target.is_integer and target.bits <= middle.bits
    elif is_bounded(source) and middle.is_float:
        is_exact = target.kind == "bool"  # No integer rounds to zero.
    else:
        is_exact = source.is_float and middle.is_float and source.bits < middle.bits
        is_exact &= not target.is_integer  # Out of range, the two might give different values.
    is_round_trip = source == target and {source.kind, middle.kind} == {"address", "int"}
    return Cast(inner.value, type=target) if is_exact or is_round_trip else None
