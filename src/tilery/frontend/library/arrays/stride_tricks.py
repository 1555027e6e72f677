"""`as_strided`, whose view is checked to lie within the memory of the array that it is cut from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, permutations, starmap

from numpy.lib.stride_tricks import as_strided

from tilery.abi.models.arrays import MAX_EXTENT
from tilery.errors import UnsupportedValueError
from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch
from tilery.frontend.core.values import Scalar, Value
from tilery.frontend.library.arrays.attributes import reported_strides
from tilery.frontend.library.arrays.definitions import Sizes, native
from tilery.frontend.library.arrays.reshaping import is_contiguous
from tilery.frontend.library.arrays.shapes import integers, same, shape_of
from tilery.frontend.objects.array import Array, Order, Shape, bind, dense_strides, product
from tilery.frontend.objects.identity import NewView
from tilery.ir import build
from tilery.ir.expressions import AddressOf, Binary, Buffer, Const, Expr, Op
from tilery.ir.statements import Allocate, Store
from tilery.ir.types import FLOAT64, INDEX, OWNER

_MAX_PERMUTED = 3  # With so few axes, code can be made for every order.


@native(as_strided)
def _as_strided(
    b: Builder,
    x: Array,
    shape: Sizes | None = None,
    strides: Sizes | None = None,
    *,
    writeable: bool = True,
) -> Value:
    if any(isinstance(given, Scalar) for given in (shape, strides)):
        b.fail(TypeError, "'int' object is not iterable")
    extents = shape_of(b, shape) if shape else x.shape
    steps = _plain_strides(b, x, integers(b, strides)) if strides else _own_strides(b, x, extents)
    if len(steps) != len(extents):
        b.fail(ValueError, "mismatch in length of strides and shape")
    _require_within_base(b, x, extents, steps)
    writeable = writeable and x.writeable
    if writeable and not x.is_new:
        _require_no_gaps(b, x, extents, steps)
    owner = _hidden(b, x.owner) if writeable else x.owner

    moving = [i for i, step in enumerate(steps) if step != expr_builders.ZERO]
    still = [i for i in range(len(steps)) if i not in moving]

    def view_in(of_moving: Order) -> Array:
        rest = iter(of_moving)
        order = tuple(i if i in still else next(rest) for i in range(len(steps)))
        view = bind(b, x.buffer.name, x.dtype, owner, x.address, extents, steps, order, writeable)
        view = view.with_still_axes(still).with_open_strides()
        return replace(view, identity=NewView(), may_repeat=writeable)

    def in_first_of(orders: Sequence[Order]) -> Value:
        order, *rest = orders
        holds = _has_order(b, extents, steps, order)
        if rest:
            return branch(b, holds, partial(view_in, order), partial(in_first_of, rest))
        is_empty = expr_builders.eq(product(extents), 0)
        message = "as_strided() has a rare memory order; write its strides as multiples of `x`'s"
        b.check(expr_builders.or_(holds, is_empty), UnsupportedValueError, message)
        return view_in(order)

    likely = _likely_orders(b, x, [steps[i] for i in moving])
    return in_first_of([tuple(moving[k] for k in order) for order in likely])


def _plain_strides(b: Builder, x: Array, strides: Shape) -> Shape:
    """Replace items of `x.strides` by their values where `x` is not empty, which are simpler."""
    pairs = list(zip(reported_strides(b, x), x.strides, strict=True))

    def plain(stride: Expr) -> Expr:
        for reported, own in pairs:
            if same(b, stride, reported):
                return own
        match b.definition(stride):
            case Binary(Op.MUL, p, q):
                return expr_builders.mul(plain(p), plain(q))
        return stride

    return tuple(map(plain, strides))


def _own_strides(b: Builder, x: Array, shape: Shape) -> Shape:
    """Return the default strides. Those of an array in C order are worked out anew."""
    is_dense = is_contiguous(b, x, tuple(range(x.rank)))
    dense = dense_strides(b, Const(x.dtype.itemsize), shape, tuple(range(len(shape))))
    if len(shape) != x.rank:
        b.check(is_dense, ValueError, "mismatch in length of strides and shape")
        return tuple(dense)
    return tuple(
        expr_builders.select(is_dense, *pair) for pair in zip(dense, x.strides, strict=True)
    )


def _span(shape: Shape, strides: Shape, item_size: int) -> tuple[Expr, Expr]:
    """Return where the elements start and end, in floats, which do not overflow."""
    start: Expr = build.const(0, FLOAT64)
    stop: Expr = build.const(item_size, FLOAT64)
    for n, stride in zip(shape, strides, strict=True):
        reach = build.mul(build.cast(build.sub(n, 1), FLOAT64), build.cast(stride, FLOAT64))
        start, stop = (
            build.add(start, build.min_(reach, 0.0)),
            build.add(stop, build.max_(reach, 0.0)),
        )
    return start, stop


def _require_within_base(b: Builder, x: Array, shape: Shape, strides: Shape) -> None:
    size: Expr = build.const(1, FLOAT64)
    for n in shape:
        size = build.mul(size, build.cast(build.max_(n, 1), FLOAT64))
    message = f"an array holds at most {MAX_EXTENT} elements in compiled code"
    b.check(build.le(size, MAX_EXTENT), UnsupportedValueError, message)
    addresses = (build.cast(address, INDEX) for address in (x.address, AddressOf(x.buffer)))
    offset = build.cast(build.sub(*addresses), FLOAT64)
    start, stop = (build.add(offset, end) for end in _span(shape, strides, x.dtype.itemsize))
    low, high = _span(x.buffer_shape, x.buffer_strides, x.buffer.type.size)
    fits = [build.lt(0, product(x.buffer_shape)), build.le(low, start), build.le(stop, high)]
    b.check(
        build.or_(build.eq(product(shape), 0), build.all_of(fits)),
        UnsupportedValueError,
        "as_strided() reaches outside the array that it is given a view of",
    )


def _require_no_gaps(b: Builder, x: Array, shape: Shape, strides: Shape) -> None:
    """Check that the view misses any gaps in the caller's array, where no write can be undone."""
    item_size = x.buffer.type.size
    low, high = _span(x.buffer_shape, x.buffer_strides, item_size)
    size = build.cast(build.mul(product(x.buffer_shape), item_size), FLOAT64)
    is_dense = build.le(build.sub(high, low), size)
    # Otherwise each axis must run along one of the array's own: the outermost that it can.
    pending = [
        build.and_(build.lt(1, n), build.ne(s, 0)) for n, s in zip(shape, strides, strict=True)
    ]
    fits: list[Expr] = []
    for axis in x.order:
        own, reach = b.let(x.strides[axis]), expr_builders.ZERO
        for k, (n, stride) in enumerate(zip(shape, strides, strict=True)):
            steps = b.let(expr_builders.floordiv(stride, own))
            is_multiple = build.and_(build.lt(0, steps), build.eq(build.mul(steps, own), stride))
            runs = b.let(build.all_of([pending[k], is_multiple, build.lt(1, x.shape[axis])]))
            reach = build.add(reach, build.select(runs, build.mul(steps, build.sub(n, 1)), 0))
            pending[k] = b.let(build.and_(pending[k], build.not_(runs)))
        fits.append(build.lt(reach, x.shape[axis]))
    is_within = build.all_of([*fits, *map(build.not_, pending)])
    b.check(
        build.any_of([is_dense, is_within, build.eq(product(shape), 0)]),
        UnsupportedValueError,
        "as_strided() needs writeable=False to reach between the elements of an array",
    )


def _hidden(b: Builder, owner: Expr) -> Expr:
    """Return the owner by way of memory.

    Passes take the elements of a fresh array's writeable views to be distinct. They assume nothing
    of a view whose owner they cannot follow.
    """
    place = Buffer("base", OWNER, 1)
    b.emit(Allocate(place, (Const(1),)))
    b.emit(Store(place, (Const(0),), owner))
    return b.load(place, Const(0))


def _has_order(b: Builder, shape: Shape, strides: Shape, order: Order) -> Expr:
    """Return the test that the strides shrink in this order. Ties keep C's."""
    sizes = [b.let(expr_builders.max_(s, expr_builders.sub(0, s))) for s in strides]

    def precedes(i: int, j: int) -> Expr:
        holds = (expr_builders.le if i < j else expr_builders.lt)(sizes[j], sizes[i])
        return expr_builders.any_of([holds, *(expr_builders.le(shape[k], 1) for k in (i, j))])

    return b.let(expr_builders.all_of(starmap(precedes, combinations(order, 2))))


def _likely_orders(b: Builder, x: Array, strides: Sequence[Expr]) -> list[Order]:
    """Return the orders that code is made for, by how the strides were written."""
    axes = tuple(range(len(strides)))

    def depth(stride: Expr, lead: float, as_multiple: bool = True) -> float | None:
        """Return its place among the strides of `x`. A variable factor moves it out by `lead`."""
        for axis, own in zip(x.axes, x.strides, strict=True):
            if same(b, stride, own):
                return axis.depth
        match b.definition(stride):
            case Binary(Op.MUL, p, q):
                for factor, other in (p, q), (q, p):
                    if (found := depth(other, lead, as_multiple=False)) is not None:
                        return found - (0.5 if isinstance(factor, Const) else lead)
            case Const() if as_multiple and x.rank:  # A product with the item size has been folded.
                return x.axes[x.order[-1]].depth - 0.5
        return None

    def by_keys(keys: Sequence[float | None]) -> Order | None:
        return None if None in keys else tuple(sorted(axes, key=lambda i: keys[i] or 0))

    known = [-abs(s.value) if isinstance(s, Const) and s.value else None for s in strides]
    if order := by_keys(known):
        return [order]
    order = by_keys([depth(s, 0.5) for s in strides])
    # Two axes keep both of their orders, unless the strides are just those of a C array.
    is_plain = order == axes and all(any(same(b, s, own) for own in x.strides) for s in strides)
    if len(axes) <= _MAX_PERMUTED and (not order or (len(axes) == 2 and not is_plain)):
        return list(permutations(axes))
    with_factors_of_one = by_keys([depth(s, 0) for s in strides])
    return list(dict.fromkeys((order or axes, with_factors_of_one or axes)))
