"""Results whose memory order depends on which of their operands' axes turn out to have length 1.

Such an axis has no say in NumPy. So `f + c[:n]` is in the order of `f` if `n` is 1, and otherwise
in C order. A kernel's first code assumes the usual order wherever its arguments can vouch for that.
Failing that, it gives up the call if a slice is broadcast among operands of one order. Elsewhere,
the result is computed in the usual order, and is copied in the rare case.

Nor has an axis a say whose stride, as given to `as_strided`, turns out to be 0.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, starmap

from tilery.errors import RareOrderError, UnsupportedValueError
from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch
from tilery.frontend.core.expr_builders import ONE, ZERO
from tilery.frontend.core.size_versions import assume, in_terms_of_arguments, is_known_at_entry
from tilery.frontend.core.values import Value
from tilery.frontend.library.arrays.nests import common_order, copy
from tilery.frontend.library.arrays.shapes import same
from tilery.frontend.objects.array import NEW_AXIS, Array, Axis, DType, Order, Shape, allocate
from tilery.frontend.objects.short_axes import is_short
from tilery.ir.build import FALSE
from tilery.ir.expressions import Binary, Const, Expr, Op, Select
from tilery.ir.types import INDEX

Operands = Sequence[Sequence[Axis]]  # Each operand's axes are the last of the result's.
_Stillness = tuple[int, int, Expr]  # It has an operand, an axis, and the test that its stride is 0.

_MAX_EXTENTS = 9  # Each extent that may be 1 doubles the cases.
_MAX_STILL = 3  # So does each stride that may be 0.
_MAX_ORDERS = 6  # Each is a type of its own. Three axes have no more.
_MESSAGE = (
    "the memory order of this result depends on an axis that turns out to have length 1; "
    "write that axis as `i : i + 1` or `None`, or give the arrays C order"
)


def allocate_result(
    b: Builder, dtype: DType, shape: Shape, operands: Iterable[Array], *, is_join: bool = False
) -> Array:
    """Return a fresh array in the order that its operands usually give it."""
    arrays = list(operands)
    axes = [operand.axes for operand in arrays]
    result = allocate(b, dtype, shape, common_order(len(shape), axes))
    if any(common_order(result.rank, [x]) != tuple(range(result.rank)) for x in axes):
        still = [
            (k, i, expr_builders.eq(x.strides[i], 0))
            for k, x in enumerate(arrays)
            for i, axis in enumerate(x.axes)
            if axis.may_be_still and axis.moves
        ]
        settle = partial(_in_numpys_order, b, result, axes, still, is_join)
        b.unsettled_orders[result.buffer] = settle
    return result


def _in_numpys_order(
    b: Builder,
    value: Array,
    operands: Operands,
    still: Sequence[_Stillness],
    is_join: bool,
    is_users: bool,
) -> Value:
    """Return the result, or in rare cases a copy.

    If a ufunc's operands have one order, only a slice that is broadcast changes the result's. The
    library's own steps need not allow for that.
    """
    agree = not is_join and _agree(value, operands)
    if agree and not (is_users or still):
        return value
    extents = _open_extents(b, operands)
    orders = [value.order]

    def number_of(operands: Operands, still: Sequence[_Stillness]) -> Expr:
        if not still:
            return _order_number(b, value, operands, extents[:_MAX_EXTENTS], orders)
        (k, i, is_still), *rest = still
        changed = [list(axes) for axes in operands]
        changed[k][i] = Axis(changed[k][i].extent)
        if_moving, if_still = number_of(operands, rest), number_of(changed, rest)
        return expr_builders.select(is_still, if_still, if_moving)

    moves = [expr_builders.not_(is_still) for *_, is_still in still]
    if assume(b, moves):
        still, moves = (), []
        if agree and not is_users:
            return value
    for test in moves[_MAX_STILL:]:
        b.check(test, UnsupportedValueError, "too many strides may be 0; write such a one as `0`")
    number = number_of(operands, still[:_MAX_STILL])
    long = (expr_builders.ne(extent, 1) for extent in extents[_MAX_EXTENTS:])
    is_usual = expr_builders.all_of([expr_builders.eq(number, 0), *long])
    if assume(b, [is_usual]):
        return value
    if agree and b.translation.may_give_up:  # A second order would keep the nests from fusing.
        b.check(is_usual, RareOrderError, "a slice that has length 1 changes a result's order")
        return value
    if not still and _assume_usual_order(b, value, operands):
        return value
    for extent in extents[_MAX_EXTENTS:]:
        b.check(expr_builders.ne(extent, 1), UnsupportedValueError, _MESSAGE)
    if number == ZERO or not b.translation.rare_types.admit_orders():
        b.check(expr_builders.eq(number, 0), UnsupportedValueError, _MESSAGE)
        return value

    def from_order(k: int) -> Value:
        if k == min(len(orders), _MAX_ORDERS):
            b.check(expr_builders.eq(number, 0), UnsupportedValueError, _MESSAGE)
            return value
        reordered = partial(copy, b, value, None, orders[k])
        return branch(b, expr_builders.eq(number, k), reordered, partial(from_order, k + 1))

    return b.share(from_order(1))


def _assume_usual_order(b: Builder, result: Array, operands: Operands) -> bool:
    """Assume enough of the arguments to rule out the other orders. Return whether that is possible.

    An extent that is known at entry is taken not to be 1. The others on each axis are taken to be
    equal where a test at entry shows it: those of `f[:, :k]` and `v[:k]` are if `v` fits a row.
    """
    tests: list[Expr] = []
    varying: list[Expr] = []
    for extent in _open_extents(b, operands):
        if is_known_at_entry(b, in_terms_of_arguments(b, extent)):
            tests.append(expr_builders.ne(extent, 1))
        else:
            varying.append(extent)
    leaders: dict[int, list[Expr]] = {}

    def tied(position: int, axis: Axis) -> Axis:
        for leader in leaders.setdefault(position, []):
            spelt = (in_terms_of_arguments(b, n) for n in (leader, axis.extent))
            if (found := _equal_if(b, *spelt)) is not None:
                tests.extend(found)
                return replace(axis, extent=leader)
        if any(same(b, axis.extent, n) for n in varying):
            leaders[position].append(axis.extent)
        return axis

    *others, own = ([*starmap(tied, enumerate(x, -len(x)))] for x in (*operands, result.axes))
    extents = [n for n in _open_extents(b, others) if any(same(b, n, m) for m in varying)]
    if len(extents) > _MAX_EXTENTS:
        return False
    number = _order_number(b, replace(result, axes=tuple(own)), others, extents, [result.order])
    return number == ZERO and assume(b, tests)


def _equal_if(b: Builder, x: Expr, y: Expr) -> list[Expr] | None:
    """Return tests at entry under which two expressions are equal, or None if none are found."""
    if x == y:
        return []
    if is_known_at_entry(b, x) and is_known_at_entry(b, y):
        test = expr_builders.eq(x, y) if x.type == y.type == INDEX else FALSE
        return None if test == FALSE else [test]
    match x, y:
        case (Select(Binary(Op.EQ, n, Const(1)), m, _) as choice, other) | (
            other,
            Select(Binary(Op.EQ, n, Const(1)), m, _) as choice,
        ) if choice.otherwise == n:  # This is the broadcast of two extents.
            pairs = [(n, other), (m, other)]
        case Binary(op, p, q), Binary(other_op, r, s) if op is other_op:
            pairs = [(p, r), (q, s)]
        case _:
            return None
    tests = []
    for pair in pairs:
        if (found := _equal_if(b, *pair)) is None:
            return None
        tests += found
    return tests


def _voting(axes: Sequence[Axis]) -> list[Axis]:
    long = [x for x in axes if x.moves and x.extent != ONE and not x.is_single]
    return long if len(long) > 1 else []


def _open_extents(b: Builder, operands: Operands) -> list[Expr]:
    """Return the distinct extents that have a say, and that may or may not be 1."""
    found: list[Expr] = []
    for axis in (axis for axes in operands for axis in _voting(axes)):
        is_open = not isinstance(is_short(b, axis.extent), Const)
        if is_open and not any(same(b, axis.extent, n) for n in found):
            found.append(axis.extent)
    return found


def _agree(result: Array, operands: Operands) -> bool:
    """Return whether every operand's axes are in the result's order."""
    for axes in operands:
        placed = dict(enumerate(axes, result.rank - len(axes)))
        depths = [x.depth for x in _voting([placed[i] for i in result.order if i in placed])]
        if depths != sorted(depths):
            return False
    return True


def _order_number(
    b: Builder, result: Array, operands: Operands, extents: Sequence[Expr], orders: list[Order]
) -> Expr:
    """Return the position of NumPy's order in the list, which is extended as needed."""
    if not extents:
        order, usual = common_order(result.rank, operands), orders[0]
        swapped = (p for p in combinations(order, 2) if usual.index(p[0]) > usual.index(p[1]))
        long = [expr_builders.lt(1, axis.extent) for axis in result.axes]
        moving = {i for i, x in enumerate(result.axes) if x.extent != ONE and not x.is_single}
        pairs = [expr_builders.and_(long[i], long[j]) for i, j in swapped if {i, j} <= moving]
        if pairs and order not in orders:
            orders.append(order)
        shows = expr_builders.any_of(pairs)
        return expr_builders.select(shows, Const(orders.index(order)), 0) if pairs else ZERO
    extent, *rest = extents

    def shortened(axes: Sequence[Axis]) -> tuple[Axis, ...]:
        return tuple(NEW_AXIS if same(b, axis.extent, extent) else axis for axis in axes)

    if_long = _order_number(b, result, operands, rest, orders)
    short = replace(result, axes=shortened(result.axes))
    if_short = _order_number(b, short, list(map(shortened, operands)), rest, orders)
    return expr_builders.select(expr_builders.eq(extent, 1), if_short, if_long)
