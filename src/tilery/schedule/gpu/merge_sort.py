"""A stable merge sort of rows, in grids.

One grid sorts tiles in shared memory, several short rows to a tile. Each further grid merges pairs
of runs. In it, a workgroup searches for the parts of two runs that make up one tile of the result.
Every merge is by rank: an item's place is its own, plus the count of the other run's before it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tilery.ir.build import (
    add,
    and_,
    ceildiv,
    const,
    eq,
    floordiv,
    le,
    lt,
    max_,
    min_,
    mul,
    ne,
    not_,
    or_,
    select,
    shl,
    shr,
    sub,
    xor,
)
from tilery.ir.expressions import Buffer, Const, Expr, Load
from tilery.ir.grids import GROUP, LOCAL, Barrier
from tilery.ir.types import INDEX, Type
from tilery.schedule.gpu.grid_mapping import bits_for, low_bits
from tilery.schedule.gpu.writer import Writer, at
from tilery.targets.gpu import GpuLimits, GpuPolicy


@dataclass(frozen=True)
class Rows:
    """What is sorted in place. An item has a value in each column, and the first are its keys."""

    count: Expr
    length: Expr
    types: Sequence[Type]
    keys: int
    item: Callable[[Expr, Expr], Sequence[Load]]  # It takes a row, and a place in that.


def precedes(a: Sequence[Expr], b: Sequence[Expr]) -> Expr:
    """Return whether the first keys come before the second. NaN comes last."""

    def is_less(x: Expr, y: Expr) -> Expr:
        return or_(lt(x, y), and_(ne(y, y), eq(x, x))) if x.type.is_float else lt(x, y)

    if not a[1:]:
        return is_less(a[0], b[0])
    return or_(is_less(a[0], b[0]), and_(not_(is_less(b[0], a[0])), precedes(a[1:], b[1:])))


def merge_sort(code: Writer, rows: Rows, limits: GpuLimits, policy: GpuPolicy) -> None:
    key_bytes = sum(map(limits.shared_size, rows.types[: rows.keys]))
    fit = (limits.shared_bytes - 2 * INDEX.size) // (limits.workgroup_size * key_bytes)
    items = min(1 << fit.bit_length() - 1, policy.sort_items)
    _Sorter(code, rows, limits.workgroup_size, items).run()


class _Sorter:
    def __init__(self, code: Writer, rows: Rows, size: int, items: int) -> None:
        self._code, self._rows, self._size, self._items = code, rows, size, items
        self._tile, self._tile_bits = size * items, (size * items).bit_length() - 1
        self._tiles = code.let("tiles", ceildiv(rows.length, self._tile))  # These are in one row.
        self._merges = code.let("merges", bits_for(self._tiles))
        # The runs go to and fro between two planes. The last merge writes the result instead.
        shape = min_(self._merges, 2), rows.count, rows.length
        self._planes = [code.array("runs", type_, *shape) for type_ in rows.types]

    def run(self) -> None:
        self._sort_tiles()
        with self._code.loop("merge", self._merges) as merge:
            self._merge(merge)

    def _sort_tiles(self) -> None:
        """Keep each item in one invocation's registers, and merge by changing its place."""
        code, rows, items = self._code, self._rows, self._items
        bits = code.let("bits", min_(bits_for(rows.length), self._tile_bits))
        pieces = code.let("pieces", mul(rows.count, self._tiles))  # Each has `2 ** bits` places.
        spare = sub(self._tile_bits, bits)
        with code.grid(ceildiv(pieces, shl(1, spare)), self._size):
            tile = self._shared_keys()
            own = [code.array("item", type_, items) for type_ in rows.types]
            places, counts = code.array("place", INDEX, items), code.array("count", INDEX, items)

            def piece_of(k: Expr) -> tuple[Expr, Expr, Expr]:
                """Return an item's row, its piece's start in that, and that piece's length."""
                piece = code.let("piece", add(shl(GROUP[0], spare), shr(self._slot(k), bits)))
                row = code.let("row", floordiv(piece, self._tiles))
                start = code.let("start", mul(sub(piece, mul(row, self._tiles)), self._tile))
                return row, start, select(lt(piece, pieces), sub(rows.length, start), 0)

            with code.loop("k", items) as k:
                row, start, count = piece_of(k)
                (place,), (length,) = at([places], k), at([counts], k)
                code.assign_all([place, length], [low_bits(self._slot(k), bits), count])
                code.assign_all(at(own, k), [const(0, type_) for type_ in rows.types])
                with code.when(lt(place, length)):
                    code.assign_all(at(own, k), rows.item(row, add(start, place)))
            with code.loop("level", bits) as level:
                with code.loop("k", items) as k:
                    base = shl(shr(self._slot(k), bits), bits)
                    code.assign_all(at(tile, add(base, Load(places, (k,)))), self._keys(own, k))
                code.emit(Barrier())
                with code.loop("k", items) as k:
                    (place,), (length,) = at([places], k), at([counts], k)
                    with code.when(lt(place, length)):
                        run = code.let("run", shr(place, level))
                        other = code.let("other", shl(xor(run, 1), level))
                        base = add(shl(shr(self._slot(k), bits), bits), other)
                        count = min_(sub(length, other), shl(1, level))
                        is_second = eq(and_(run, 1), 1)
                        rank = self._rank(tile, base, count, self._keys(own, k), is_second, level)
                        pair = shl(and_(run, -2), level)
                        code.assign(place, add(add(pair, low_bits(place, level)), rank))
                code.emit(Barrier())
            with code.loop("k", items) as k:
                row, start, _ = piece_of(k)
                (place,), (length,) = at([places], k), at([counts], k)
                with code.when(lt(place, length)):
                    self._put(Const(0), row, add(start, place), at(own, k))

    def _merge(self, merge: Expr) -> None:
        code, rows, tile_size = self._code, self._rows, self._tile
        width = code.let("width", shl(tile_size, merge))
        with code.grid(mul(rows.count, self._tiles), self._size):
            tile, splits = self._shared_keys(), code.shared("splits", INDEX, 2)
            row = code.let("row", floordiv(GROUP[0], self._tiles))
            start = code.let("start", mul(sub(GROUP[0], mul(row, self._tiles)), tile_size))
            count = code.let("count", min_(sub(rows.length, start), tile_size))
            first = code.let("first", and_(start, mul(width, -2)))
            second = code.let("second", min_(add(first, width), rows.length))
            end = code.let("end", min_(add(second, width), rows.length))

            def item(place: Expr) -> list[Load]:
                return at(self._planes, and_(merge, 1), row, place)

            with code.when(lt(LOCAL, 2)):
                # The two runs give so many items before this tile, or before the next.
                taken = code.let("taken", add(sub(start, first), mul(LOCAL, count)))
                low = code.cell("low", max_(sub(taken, sub(end, second)), 0))
                high = code.let("high", min_(taken, sub(second, first)))

                def is_taken(n: Expr) -> Expr:
                    a, b = item(add(first, sub(n, 1))), item(add(second, sub(taken, n)))
                    return not_(precedes(b[: rows.keys], a[: rows.keys]))

                climb(code, low, high, bits_for(add(sub(high, low), 1)), is_taken)
                code.assign(Load(splits, (LOCAL,)), low)
            code.emit(Barrier())
            skipped = code.let("skipped", Load(splits, (Const(0),)))
            lefts = code.let("lefts", sub(Load(splits, (Const(1),)), skipped))
            rights = code.let("rights", add(second, sub(sub(sub(start, first), skipped), lefts)))

            def source(slot: Expr) -> list[Load]:
                return item(add(select(lt(slot, lefts), add(first, skipped), rights), slot))

            with code.loop("k", self._items) as k, code.when(lt(slot := self._slot(k), count)):
                code.assign_all(at(tile, slot), source(slot)[: rows.keys])
            code.emit(Barrier())
            with code.loop("k", self._items) as k, code.when(lt(slot := self._slot(k), count)):
                keys = [code.let("key", x) for x in at(tile, slot)]
                is_second = code.let("is_second", le(lefts, slot))
                base, others = (
                    select(is_second, 0, lefts),
                    select(is_second, lefts, sub(count, lefts)),
                )
                rank = self._rank(tile, base, others, keys, is_second, Const(self._tile_bits))
                place = add(add(start, sub(slot, select(is_second, lefts, 0))), rank)
                self._put(add(merge, 1), row, place, [*keys, *source(slot)[rows.keys :]])

    def _rank(
        self,
        tile: Sequence[Buffer],
        base: Expr,
        count: Expr,
        keys: Sequence[Expr],
        is_second: Expr,
        bits: Expr,
    ) -> Expr:
        """Return how many items of a run, of up to `2 ** bits`, go before one of the other run."""
        code = self._code
        base, count, rank = (
            code.let("base", base),
            code.let("count", count),
            code.cell("rank", Const(0)),
        )

        def goes_before(n: Expr) -> Expr:
            other = [code.let("other", x) for x in at(tile, add(base, sub(n, 1)))]
            return select(is_second, not_(precedes(keys, other)), precedes(other, keys))

        climb(code, rank, count, add(bits, 1), goes_before)
        return rank

    def _put(self, merges: Expr, row: Expr, place: Expr, values: Sequence[Expr]) -> None:
        code = self._code
        place, values = code.let("place", place), [code.let("value", x) for x in values]
        with code.when(lt(merges, self._merges)):
            code.assign_all(at(self._planes, and_(merges, 1), row, place), values)
        with code.when(eq(merges, self._merges)):
            code.assign_all(self._rows.item(row, place), values)

    def _slot(self, k: Expr) -> Expr:
        return add(mul(k, self._size), LOCAL)

    def _keys(self, columns: Sequence[Buffer], k: Expr) -> list[Load]:
        return at(columns[: self._rows.keys], k)

    def _shared_keys(self) -> list[Buffer]:
        types = self._rows.types[: self._rows.keys]
        return [self._code.shared("keys", type_, self._tile) for type_ in types]


def climb(code: Writer, cell: Load, limit: Expr, bits: Expr, test: Callable[[Expr], Expr]) -> None:
    """Raise a cell, by less than `2 ** bits` and up to a limit, to the last value that passes."""
    bits = code.let("bits", bits)
    with code.loop("halving", bits) as halving:
        probe = code.let("probe", add(cell, shl(1, sub(sub(bits, 1), halving))))
        with code.when(le(probe, limit)):
            code.assign(cell, select(test(probe), probe, cell))
