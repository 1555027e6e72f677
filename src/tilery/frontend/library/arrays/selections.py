"""The elements that boolean masks and arrays of integers pick out."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.values import Scalar, Value
from tilery.frontend.library.arrays.assignment import (
    apart_from,
    assigned,
    elements_of,
    fill_where,
    in_step_with,
)
from tilery.frontend.library.arrays.nests import Indices, common_order, nest
from tilery.frontend.library.arrays.shapes import (
    broadcast_shape,
    equal,
    require_broadcast,
    stretched,
)
from tilery.frontend.library.arrays.views import part
from tilery.frontend.objects.array import NEW_AXIS, Array, Order, Shape, allocate, product
from tilery.ir import build
from tilery.ir.build import TRUE
from tilery.ir.expressions import Expr, Load
from tilery.ir.statements import Store
from tilery.ir.types import INDEX

# It takes indices in the selection, and in the view.
Visitor = Callable[[Indices, list[Expr]], None]


def checked_index(b: Builder, index: Value, extent: Expr, axis: int) -> Expr:
    given = convert.index(b, index, IndexError)
    wrapped = b.let(expr_builders.wrap(given, extent))
    message = f"index {{}} is out of bounds for axis {axis} with size {{}}"
    b.check(expr_builders.in_range(wrapped, extent), IndexError, message, given, extent)
    return wrapped


def count_true(b: Builder, mask: Array) -> Expr:
    count = b.cell("count", expr_builders.ZERO)
    with nest(b, mask.shape, mask.order) as at:
        term = expr_builders.cast(convert.truth(b, mask.load(b, at)), INDEX)
        b.emit(Store(count, (), build.add(Load(count), term)))
    return b.load(count)


@contextmanager
def each_true(b: Builder, mask: Array, count: Expr) -> Iterator[tuple[Expr, Indices]]:
    """Yield the number and the indices of each true element, in C order."""
    cell = b.cell("found", expr_builders.ZERO)
    has_any = b.when(build.lt(0, count))
    with has_any, nest(b, mask.shape) as at, b.when(convert.truth(b, mask.load(b, at))):
        number = b.load(cell)
        b.emit(Store(cell, (), build.add(number, 1)))
        with b.when(build.lt(number, count)):  # Another thread may have changed the mask.
            yield number, at


def true_indices(b: Builder, mask: Array) -> Array:
    """Return an array that has a row of indices for each element that is not zero."""
    count = count_true(b, mask)
    table = allocate(b, np.dtype(np.intp), (count, build.const(mask.rank)))
    with each_true(b, mask, count) as (number, at):
        for axis, index in enumerate(at):
            table.store(b, (number, build.const(axis)), Scalar.numpy(index))
    return table


def columns(table: Array, count: int) -> list[Array]:
    return [table.view(table.axes[:1], (expr_builders.ZERO, build.const(k))) for k in range(count)]


@dataclass(frozen=True)
class Pick:
    """An array within a subscript."""

    array: Array
    axis: int  # This is the first axis that it stands for in the view.
    written_axis: int  # This is the same axis, as the user counts.


@dataclass(frozen=True)
class Selection:
    view: Array  # This is what the rest of the subscript leaves.
    picks: tuple[Pick, ...]
    place: int  # This is the position of the picked axes among the selection's.

    @staticmethod
    def whole(view: Array) -> Selection:
        return Selection(view, (), 0)

    @property
    def kept(self) -> list[int]:
        picked = {pick.axis for pick in self.picks}
        return [axis for axis in range(self.view.rank) if axis not in picked]

    def _picked_shape(self, b: Builder) -> Shape:
        return broadcast_shape(b, (pick.array.shape for pick in self.picks), IndexError)

    def _check_indices(self, b: Builder, picked: Shape) -> None:
        with b.when(TRUE if len(self.picks) < 2 else expr_builders.lt(0, product(picked))):
            for pick in self.picks:
                with nest(b, pick.array.shape, pick.array.order) as at:
                    index = convert.cast(pick.array.load(b, at), np.dtype(np.intp))
                    checked_index(b, index, self.view.shape[pick.axis], pick.written_axis)

    def _visit(self, b: Builder, picked: Shape, visit: Visitor) -> None:
        within = [stretched(b, pick.array.shape, picked) for pick in self.picks]
        with nest(b, picked) as at:
            source: list[Expr] = [expr_builders.ZERO] * self.view.rank
            for pick, indices in zip(self.picks, within, strict=True):
                index = expr_builders.cast(pick.array.load(b, indices(at)).expr, INDEX)
                source[pick.axis] = b.let(expr_builders.wrap(index, self.view.shape[pick.axis]))
            visit(at, source)

    def _placed(self, picked: Sequence[Expr], kept: Sequence[Expr]) -> Shape:
        return (*kept[: self.place], *picked, *kept[self.place :])

    def _shape(self, picked: Shape) -> Shape:
        return self._placed(picked, [self.view.shape[axis] for axis in self.kept])

    def _order(self, count: int) -> Order:
        """Return the result's memory order. NumPy puts the picked axes outermost."""
        rest = self.view.transposed(self.kept).order
        arrays = [pick.array.axes for pick in self.picks if pick.array.dtype.kind != "b"]
        picked = range(count) if rest else common_order(count, arrays)
        return (*(self.place + i for i in picked), *(i + count * (i >= self.place) for i in rest))

    def _each(self, b: Builder, picked: Shape, visit: Visitor) -> None:
        rest = self.view.transposed(self.kept)

        def visit_rest(at: Indices, source: list[Expr]) -> None:
            with nest(b, rest.shape, rest.order) as inner:
                for axis, index in zip(self.kept, inner, strict=True):
                    source[axis] = index
                visit(self._placed(at, inner), source)

        self._visit(b, picked, visit_rest)

    def checked(self, b: Builder) -> tuple[Shape, Order, Callable[[Visitor], None]]:
        """Check the indices. Return the shape and the order, and what visits each element."""
        picked = self._picked_shape(b)
        self._check_indices(b, picked)
        return self._shape(picked), self._order(len(picked)), partial(self._each, b, picked)

    def read(self, b: Builder) -> Array:
        shape, order, visit_each = self.checked(b)
        result = allocate(b, self.view.dtype, shape, order)
        visit_each(lambda at, source: result.store(b, at, self.view.load(b, source)))
        return result

    def update(
        self, b: Builder, value: Value, change: Callable[..., None], *, assigns: bool = False
    ) -> None:
        """Call `change(indices in the view, element of the value)` for each element in turn."""
        view = self.view
        picks = (replace(pick, array=apart_from(b, pick.array, view)) for pick in self.picks)
        safe = replace(self, picks=tuple(picks))
        picked = safe._picked_shape(b)
        shape = self._shape(picked)
        dtype = value.dtype if isinstance(value, Array) else view.dtype
        if not assigns:  # An assignment drops spare axes, and looks at its indices last.
            safe._check_indices(b, picked)
            if isinstance(value, Array):
                with b.paraphrasing():
                    require_broadcast(b, value.shape, shape)
        source = assigned(b, value, dtype, shape, picks=True)
        if assigns:
            safe._check_indices(b, picked)
        source = apart_from(b, source, view) if isinstance(source, Array) else source
        element = elements_of(b, source, dtype, shape)
        safe._each(b, picked, lambda at, target: change(target, element(at)))

    def write(self, b: Builder, value: Value) -> None:
        view = self.view
        self.update(
            b, value, lambda at, new: view.store(b, at, convert.cast(new, view.dtype)), assigns=True
        )


@dataclass(frozen=True)
class _Masked(Selection):
    """A selection by one mask, which is walked as it is."""

    @property
    def _span(self) -> slice:
        (pick,) = self.picks
        return slice(pick.axis, pick.axis + pick.array.rank)

    @property
    def kept(self) -> list[int]:
        return [*range(self._span.start), *range(self._span.stop, self.view.rank)]

    def _picked_shape(self, b: Builder) -> Shape:
        return (count_true(b, self.picks[0].array),)

    def _check_indices(self, b: Builder, picked: Shape) -> None:
        """Check nothing, since the mask has the shape of its axes."""

    def _visit(self, b: Builder, picked: Shape, visit: Visitor) -> None:
        with each_true(b, self.picks[0].array, picked[0]) as (number, at):
            source: list[Expr] = [expr_builders.ZERO] * self.view.rank
            source[self._span] = at
            visit([number], source)

    def write(self, b: Builder, value: Value) -> None:
        view, mask = self.view, self.picks[0].array
        if isinstance(value, Array) or value.cls in (tuple, list, range):
            if isinstance(value, Array) and value.rank > 1 and not self.kept:
                b.fail(TypeError, "assignment through a mask takes at most one dimension")
            return super().write(b, value)
        new = convert.scalar(assigned(b, value, view.dtype, ()))
        safe = in_step_with(b, mask, view)
        assert isinstance(safe, Array)
        fill_where(b, view, lambda at: safe.load(b, at[self._span]).expr, lambda at: new)
        return None


def selection(b: Builder, view: Array, picks: Sequence[Pick], place: int) -> Selection:
    found: list[Pick] = []
    for pick in picks:
        if pick.array.dtype.kind != "b":
            found.append(pick)
            continue
        mask = pick.array if pick.array.rank else pick.array.view([NEW_AXIS])
        for k, (own, n) in enumerate(zip(mask.shape, view.shape[pick.axis :], strict=False)):
            message = f"a boolean index of size {{}} does not match axis {pick.written_axis + k}"
            fits = expr_builders.or_(
                equal(b, own, n), expr_builders.eq(own, 0)
            )  # NumPy lets the latter pass.
            b.check(fits, IndexError, f"{message}, of size {{}}", own, n)
            view = part(view, pick.axis + k, expr_builders.ZERO, own)
        if len(picks) == 1:
            return _Masked(view, (replace(pick, array=mask),), place)
        indices = columns(true_indices(b, mask), mask.rank)
        found += (Pick(x, pick.axis + k, pick.written_axis + k) for k, x in enumerate(indices))
    return Selection(view, tuple(found), place)
