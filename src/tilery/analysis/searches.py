"""Recognises the loops that keep the best of their terms, and perhaps record where it was.

    for i in range(n):
        if a[i] > best:
            best, place = a[i], i

`argmax` and `argmin` are such searches. So are `any` and `all`, whose terms are bools.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tilery.analysis.effects import effects
from tilery.analysis.reductions import as_reduction
from tilery.ir.build import FALSE, and_, const, eq, lt, ne, not_, or_
from tilery.ir.expressions import Binary, Buffer, Expr, Load, Op, Select, Var
from tilery.ir.statements import Block, For, If, Let, Stmt, Store
from tilery.ir.types import BOOL, OWNER
from tilery.ir.visit import statements, substitute

_MAX_NODES = 200  # An update that is longer, once its lets are written out, is no search.


@dataclass(frozen=True)
class Search:
    """The first of equal terms wins. Under `MINIMUM` and `MAXIMUM`, so does the first NaN."""

    loop: For
    prefix: tuple[Stmt, ...]  # These compute the term and the records, and touch none of the cells.
    op: Op
    update: Store  # This sets the cell that holds the best term.
    term: Expr
    records: tuple[Store, ...] = ()  # These set other cells whenever a term wins.

    @property
    def best(self) -> Buffer:
        return self.update.buffer

    @property
    def cells(self) -> list[Buffer]:
        return [self.best, *(store.buffer for store in self.records)]

    @property
    def needs_order(self) -> bool:
        """Whether it shows which of equal terms wins, so that it is no plain reduction."""
        return bool(self.records) or not as_reduction(self.update)

    def wins(self, new: Expr, old: Expr) -> Expr:
        beats = lt(old, new) if self.op in (Op.MAX, Op.MAXIMUM) else lt(new, old)
        if self.op in (Op.MIN, Op.MAX):
            return beats
        return or_(beats, and_(ne(new, new), eq(old, old)))

    def is_final(self, best: Expr) -> Expr:
        """Return the test that no term can win any more."""
        if best.type.is_float:
            return FALSE if self.op in (Op.MIN, Op.MAX) else ne(best, best)
        return eq(best, const(best.type.limits[self.op is Op.MAX], best.type))


def search_within(nest: For) -> Search | None:
    """Return the search of this loop or of one inside it, if the nest has no other effect."""
    found = effects(nest)
    cells = found.outer(found.writes)
    if found.may_fail or found.calls or found.jumps or found.draws:
        return None
    if not cells or any(cell.rank or cell.type == OWNER for cell in cells):
        return None
    total = [len(found.accesses(cell)) for cell in cells]
    loops = (x for x in statements(nest) if isinstance(x, For))
    holders = [x for x in loops if [len(effects(x.body).accesses(c)) for c in cells] == total]
    return _as_search(holders[-1], cells) if holders else None


def _as_search(loop: For, cells: list[Buffer]) -> Search | None:
    found = effects(loop.body)
    if loop.step != 1 or found.jumps or set(found.outer(found.writes)) != set(cells):
        return None
    prefix: list[Stmt] = []
    lets: dict[str, Expr] = {}  # These depend on the cells.
    updates: dict[Buffer, Store] = {}
    for stmt in _without_branches(loop.body, cells):
        touched = effects(stmt)
        if touched.uses.keys().isdisjoint(cells) and touched.names.isdisjoint(lets):
            if touched.outer(touched.writes) and (lets or updates):
                return None  # The updates would see another value, if they came after it.
            prefix.append(stmt)
            continue
        if not isinstance(stmt, Let | Store) or not touched.reads.keys().isdisjoint(updates):
            return None
        value = substitute(stmt.value, lets)
        if value.node_count > _MAX_NODES:
            return None
        if isinstance(stmt, Let):
            lets[stmt.var.name] = value
        elif stmt.buffer in cells and stmt.buffer not in updates:
            updates[stmt.buffer] = replace(stmt, value=value, variables=())
        else:
            return None
    searches = (_for_best(loop, tuple(prefix), cell, updates) for cell in updates)
    return next(filter(None, searches), None)


def _without_branches(body: Block, cells: list[Buffer]) -> Iterator[Stmt]:
    """Yield the statements, with selects for a last `if` that only sets the cells."""
    match body.body:
        case [*before, If(condition, Block(then), Block(()))] if all(
            isinstance(x, Store) and x.buffer in cells for x in then
        ):
            holds = Var("", type=BOOL)  # A search's condition reads a cell, so this is written out.
            yield from before
            yield Let(holds, condition)
            for store in then:
                assert isinstance(store, Store)
                yield replace(store, value=Select(holds, store.value, Load(store.buffer)))
        case other:
            yield from other


def _reads(value: Expr, cells: list[Buffer]) -> bool:
    return not effects(value).reads.keys().isdisjoint(cells)


def _for_best(
    loop: For, prefix: tuple[Stmt, ...], best: Buffer, updates: dict[Buffer, Store]
) -> Search | None:
    """Return the search, if this cell holds the best term and the others are its records."""
    old, cells, own = Load(best), list(updates), updates[best]
    reduction = as_reduction(own)
    match own.value:
        case Select(_, term, kept) if kept == old:
            ops = [Op.MIN, Op.MAX, *[Op.MINIMUM, Op.MAXIMUM] * best.type.is_float]
        case Binary(Op.AND | Op.OR as op) if reduction and best.type == BOOL:
            term, ops = reduction.term, [Op.MAX if op is Op.OR else Op.MIN]
        case Binary(Op.MIN | Op.MAX as op, kept, term) if kept == old:
            ops = [op]
        case Binary(Op.MIN | Op.MAX as op) if reduction:
            term, ops = reduction.term, [op]
        case _:
            return None
    records = []
    conditions = [own.value.condition] if isinstance(own.value, Select) else []
    for store in updates.values():
        match store.value:
            case _ if store is own:
                pass
            case Select(condition, new, kept) if kept == Load(store.buffer):
                records.append(replace(store, value=new))
                conditions.append(condition)
            case _:
                return None
    if any(_reads(value, cells) for value in (term, *(store.value for store in records))):
        return None
    searches = (Search(loop, prefix, op, own, term, tuple(records)) for op in ops)
    return next((x for x in searches if all(_decides(x, test) for test in conditions)), None)


def _decides(search: Search, condition: Expr) -> bool:
    """Return whether the condition says that the term wins."""
    term, old = search.term, Load(search.best)
    if term.type == BOOL:
        winner, loser = (term, old) if search.op is Op.MAX else (old, term)
        if condition in (and_(not_(loser), winner), and_(winner, not_(loser))):
            return True
    return condition == search.wins(term, old)
