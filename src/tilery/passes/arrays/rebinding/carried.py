"""Recognises the arrays that a loop hands from one iteration to the next."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tilery.analysis.aliasing import Aliasing
from tilery.analysis.effects import effects
from tilery.ir.copying import Copier
from tilery.ir.expressions import AddressOf, Buffer, Expr, Load, OwnerOf
from tilery.ir.names import Names
from tilery.ir.statements import Allocate, Bind, For, Free, Let, Stmt, Store, While
from tilery.ir.visit import free_vars, rewrite, statements


class Unsuitable(Exception):
    """Its text completes "the arrays are bound anew in each iteration, because"."""


def descriptor(view: Bind) -> tuple[Expr, ...]:
    return view.owner, view.address, *view.shape, *view.strides


@dataclass(frozen=True)
class Carried:
    view: Bind
    # There is one for each item of the descriptor, or None if the item never varies.
    cells: tuple[Buffer | None, ...]
    stores: tuple[Store, ...]  # These set the cells.
    successor: Allocate | Bind  # This is what the next iteration sees.

    @property
    def next_descriptor(self) -> tuple[Expr, ...]:
        values = {store.buffer: store.value for store in self.stores}
        pairs = zip(self.cells, descriptor(self.view), strict=True)
        return tuple(values[cell] if cell else item for cell, item in pairs)


@dataclass(frozen=True)
class CarryingLoop:
    loop: For | While
    arrays: tuple[Carried, ...]
    aliasing: Aliasing
    names: Names
    entry_owners: Mapping[Buffer, OwnerOf]

    @staticmethod
    def of(
        loop: For | While, owners: Mapping[Buffer, OwnerOf], aliasing: Aliasing, names: Names
    ) -> CarryingLoop:
        body, resolve = loop.body.body, aliasing.definitions.resolve
        stores: dict[Buffer, list[Store]] = {}
        for stmt in statements(loop.body):
            if isinstance(stmt, Store) and not stmt.indices:
                stores.setdefault(stmt.buffer, []).append(stmt)
        declared = {x.buffer: x for x in body if isinstance(x, Allocate | Bind)}

        def cell_of(item: Expr) -> Buffer | None:
            load = resolve(item)
            if isinstance(load, Load) and load.buffer in stores and load.buffer not in declared:
                return load.buffer
            return None

        arrays = []
        for view in (x for x in body if isinstance(x, Bind) and cell_of(x.owner)):
            cells = tuple(map(cell_of, descriptor(view)))
            own = tuple(store for cell in cells if cell for store in stores[cell])
            if len(own) > len(set(cells) - {None}) or not set(map(id, own)) <= set(map(id, body)):
                raise Unsuitable("one is rebound conditionally, or more than once")
            match [resolve(store.value) for store in own[:2]]:
                case [OwnerOf(buffer), AddressOf(same)] if buffer is same and buffer in declared:
                    arrays.append(Carried(view, cells, own, declared[buffer]))
                case _:
                    raise Unsuitable("one is rebound to a view, or to an array from outside")
        carrying = CarryingLoop(loop, tuple(arrays), aliasing, names, owners)
        if arrays:
            carrying._require_plain_handover()
        return carrying

    def _require_plain_handover(self) -> None:
        resolve, cells = self.aliasing.definitions.resolve, self.cells
        views = {array.view.buffer for array in self.arrays}
        is_plain = len(cells) == sum(len(array.stores) for array in self.arrays)
        stored: set[Buffer] = set()
        for stmt in self.loop.body.body:
            is_plain &= stored.isdisjoint(effects(stmt).reads)
            if isinstance(stmt, Store) and stmt.buffer in cells:
                stored.add(stmt.buffer)
        for array in self.arrays:
            fixed = zip(array.cells, descriptor(array.view), strict=True)
            is_plain &= all(cell or self.before_loop(item, {}) for cell, item in fixed)
            if isinstance(source := array.successor, Bind):
                pairs = zip(array.next_descriptor[2:], descriptor(source)[2:], strict=False)
                is_plain &= source.buffer in views and source.buffer.rank == array.view.buffer.rank
                is_plain &= all(resolve(a) == resolve(b) for a, b in pairs)
            is_plain &= source.buffer.type == array.view.buffer.type
        if not is_plain:
            raise Unsuitable("one is rebound to a view, or to an array from outside")

    @cached_property
    def cells(self) -> set[Buffer]:
        return {cell for array in self.arrays for cell in array.cells if cell}

    def source_of(self, array: Carried) -> Carried | None:
        """Return the carried array that takes this one's place in the next iteration."""
        return next((other for other in self.arrays if other.view is array.successor), None)

    def before_loop(self, value: Expr, contents: Mapping[Buffer, Expr]) -> Expr | None:
        """Return a value of the body, computed ahead of the loop from the cells' given contents."""
        return self.aliasing.definitions.in_terms_of(value, self._outer_names, contents)

    @cached_property
    def _outer_names(self) -> set[str]:
        return set(free_vars(self.loop))

    def entry(self, array: Carried) -> tuple[list[Stmt], Bind]:
        """Lets, and with them a view of the array that enters the loop."""
        lets: list[Stmt] = []
        items: list[Expr] = []
        for cell, item in zip(array.cells, descriptor(array.view), strict=True):
            if cell is None:
                items.append(self.before_loop(item, {}) or item)
            else:
                items.append(var := self.names.fresh(cell.name, cell.type))
                lets.append(Let(var, self.entry_owners.get(cell) or Load(cell)))
        owner, address, *axes = items
        rank = array.view.buffer.rank
        buffer, shape, strides = replace(array.view.buffer), tuple(axes[:rank]), tuple(axes[rank:])
        return lets, Bind(buffer, owner, address, shape, strides, loc=array.view.loc)

    def is_handover(self, stmt: Stmt) -> bool:
        return isinstance(stmt, Store) and stmt.buffer in self.cells

    def iteration(
        self,
        body: Iterable[Stmt],
        buffers: Sequence[Buffer],
        contents: Mapping[Buffer, Expr],
        counter: Expr | None = None,
    ) -> list[Stmt]:
        """Return a copy of the body, with the given carried arrays and contents of cells."""
        views = {x.view.buffer: buffer for x, buffer in zip(self.arrays, buffers, strict=True)}
        values = {self.loop.var.name: counter} if counter and isinstance(self.loop, For) else {}
        copier = Copier(self.names, values, views)

        def forwarded(node: Any) -> Any:
            return contents.get(node.buffer, node) if isinstance(node, Load) else node

        kept = (x for x in body if not (isinstance(x, Bind | Free) and x.buffer in views))
        return [rewrite(copier.copy(stmt), forwarded) for stmt in kept]


def contents_of(arrays: Iterable[Carried], views: Iterable[Bind]) -> dict[Buffer, Expr]:
    """Return what the descriptor cells hold when the arrays are these views."""
    return {
        cell: item
        for array, view in zip(arrays, views, strict=True)
        for cell, item in zip(array.cells, descriptor(view), strict=True)
        if cell
    }
