"""The search of a hash table for a key. `runtime/native/` says how each kind is laid out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tilery.errors import UnsupportedValueError
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import Leave, branch, exitable_block, repeat
from tilery.frontend.core.emitter import Unreachable
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.values import NONE, Scalar, Tuple, Value, alternatives
from tilery.frontend.objects.hashing import key_hash, same_key
from tilery.frontend.objects.structs import Struct
from tilery.frontend.objects.tables import TableStorage
from tilery.ir import build
from tilery.ir.expressions import Const, Expr
from tilery.ir.statements import Block, Store, While
from tilery.ir.types import INDEX, UINT64
from tilery.runtime.native.dict_tables import INDEX_WIDTH, ROW_BITS, ROW_MASK, TAG_BITS
from tilery.runtime.native.set_tables import DELETED, JUMP_MASK, JUMP_SHIFT, NEIGHBOURS

_GOLDEN_RATIO = 0x9E3779B97F4A7C15


def tag_of(key: Any) -> Any:
    """Return the mark that a key has in a dict."""


def mark_of(key: Any) -> Any:
    """Return the mark that a key has in a set."""


def find_entry(table: Any, key: Any, tag: Any) -> Any:
    """Return the row of a key in a dict's table, or -1."""


def find_key(table: Any, key: Any, mark: Any) -> Any:
    """Return the row of a key in a set's table, or -1."""


@implements(tag_of, unions=True)
def _tag_of(b: Builder, key: Value, /) -> Value:
    code = expr_builders.cast(convert.index(b, call(b, key_hash, key)), UINT64)
    high_bits = build.shr(build.mul(code, _GOLDEN_RATIO), 64 - TAG_BITS)
    return Scalar.numpy(expr_builders.cast(build.or_(high_bits, 1), INDEX))


@implements(mark_of, unions=True)
def _mark_of(b: Builder, key: Value, /) -> Value:
    code = convert.index(b, call(b, key_hash, key))
    return Scalar.numpy(expr_builders.max_(expr_builders.add(code, 1), DELETED + 1))


def _search(b: Builder, step: Callable[[Leave], None]) -> Value:
    """Repeat a step until it leaves, and return the row that it has stored by then."""

    def loop(done: Leave) -> None:
        with b.within(_search):
            repeat(b, While(Block(), id=b.loop_id("search")), lambda: step(done))
        raise Unreachable

    return exitable_block(b, "found", loop)


def _leave_if_free(b: Builder, word: Expr, done: Leave) -> None:
    branch(b, expr_builders.eq(word, 0), lambda: done(Scalar.numpy(Const(-1))))


def _leave_if_same(b: Builder, table: TableStorage, row: Expr, key: Value, done: Leave) -> Value:
    stored = table.load(b, "key", row)
    may_change = _has_objects(stored) or _has_objects(key)
    changes = table.read(b, "change_count") if may_change else None
    is_same = convert.truth(b, call(b, same_key, stored, key))
    if changes:
        is_intact = expr_builders.eq(table.read(b, "change_count"), changes)
        b.check(is_intact, UnsupportedValueError, "a key's __eq__ has changed its container")
    branch(b, is_same, lambda: done(Scalar.numpy(row)))
    return NONE


def _has_objects(key: Value) -> bool:
    parts = alternatives(key)
    items = (item for part in parts if isinstance(part, Tuple) for item in part.items)
    return any(isinstance(part, Struct) for part in parts) or any(map(_has_objects, items))


@implements(find_entry, unions=True)
def _find_entry(b: Builder, table: TableStorage, key: Value, tag: Scalar, /) -> Value:
    count = b.let(build.mul(table.read(b, "row_count"), INDEX_WIDTH))
    start = build.sub(table.read(b, "number_rows"), build.mul(count, INDEX.size))
    index = table.view(b, INDEX, start, count, 1)
    slot = b.cell("slot", build.shr(build.mul(tag.expr, count), TAG_BITS))

    def step(done: Leave) -> None:
        word = b.load(index, here := b.load(slot), Const(0))
        _leave_if_free(b, word, done)
        has_tag = build.eq(build.shr(word, ROW_BITS), tag.expr)
        branch(
            b,
            has_tag,
            lambda: _leave_if_same(b, table, b.let(build.and_(word, ROW_MASK)), key, done),
        )
        b.emit(Store(slot, (), build.and_(build.add(here, 1), build.sub(count, 1))))

    return _search(b, step)


@implements(find_key, unions=True)
def _find_key(b: Builder, table: TableStorage, key: Value, mark: Scalar, /) -> Value:
    mask, rows = b.let(build.sub(table.read(b, "row_count"), 1)), table.rows(b, INDEX)
    code = b.let(build.sub(mark.expr, 1))
    home = b.let(build.and_(code, mask))
    row, start, bits = b.cell("row", home), b.cell("start", home), b.cell("bits", code)

    def jump(origin: Expr) -> None:
        rest = b.let(build.and_(build.shr(b.load(bits), JUMP_SHIFT), JUMP_MASK))
        target = b.let(build.and_(build.add(build.add(build.mul(origin, 5), 1), rest), mask))
        for cell, value in ((bits, rest), (start, target), (row, target)):
            b.emit(Store(cell, (), value))

    def step(done: Leave) -> None:
        found = b.load(rows, here := b.load(row), Const(0))
        _leave_if_free(b, found, done)
        branch(b, build.eq(found, mark.expr), lambda: _leave_if_same(b, table, here, key, done))
        last = b.let(build.add(origin := b.load(start), NEIGHBOURS))
        has_neighbour = build.and_(build.lt(here, last), build.le(last, mask))
        branch(
            b,
            has_neighbour,
            lambda: b.emit(Store(row, (), build.add(here, 1))),
            lambda: jump(origin),
        )

    return _search(b, step)
