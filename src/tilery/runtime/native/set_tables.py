"""A set's table. It is probed and resized in CPython's steps, so that the keys lie in its order.

A key's mark is one more than its hash.
"""

from __future__ import annotations

from tilery.abi.native.language import Words, machine
from tilery.runtime.native.records import Thread
from tilery.runtime.native.tables import (
    FEWEST_ROWS,
    NO_MEMORY,
    Table,
    copy_row,
    drop_row,
    mark_at,
    release_moved,
    replace_rows,
    retain_rows,
    save_header,
)

DELETED = -(1 << 63)
NEIGHBOURS = 9  # So many rows behind a taken one are tried before a jump.
JUMP_SHIFT = 5  # Each jump uses so many more of the hash's bits.
JUMP_MASK = (1 << 64 - JUMP_SHIFT) - 1
LARGE_SET = 50_000  # From so many keys on, a table grows more slowly.


def add_key(thread: Thread, table: Table, mark: int) -> int:
    """Return the row for a key that is not in the table."""
    row = _vacancy(table, mark)
    is_fresh = not mark_at(table, row)
    place_key(thread, table, row, mark)
    if not is_fresh:
        table.taken_rows -= 1
    elif _is_too_full(table, 0):
        moved = _resize(thread, table, _grown(table), row)
        if moved == NO_MEMORY:
            drop_row(thread, table, row)
            table.taken_rows -= 1
        return moved
    return row


def place_key(thread: Thread, table: Table, row: int, mark: int) -> int:
    """Take a free row for a key, or for one that has been deleted."""
    table.number_rows[row * table.number_width] = mark
    table.key_count += mark != DELETED
    table.taken_rows += 1
    table.change_count += 1
    return row


def remove_key(thread: Thread, table: Table, row: int) -> int:
    drop_row(thread, table, row)
    table.number_rows[row * table.number_width] = DELETED
    return 0


def next_key(thread: Thread, table: Table) -> int:
    """Return the row whose key is the next to be popped. There must be one."""
    row = table.pop_row & (table.row_count - 1)
    while not _has_key(table, row):
        row = (row + 1) & (table.row_count - 1)
    table.pop_row = row + 1
    return row


def pop_from(thread: Thread, table: Table, row: int) -> int:
    table.pop_row = row
    return 0


def take_keys(thread: Thread, table: Table, source: Table) -> int:
    """Exchange the rows with those of another table, which is about to be dropped."""
    old = save_header(table, machine.stack(Table.WORDS))
    save_header(source, Words(table))
    save_header(old, Words(source))
    table.pop_row = old.pop_row
    table.change_count = old.change_count + 1
    return 0


def expect_keys(thread: Thread, table: Table, more: int) -> int:
    """Grow as CPython does before it adds so many keys at once."""
    return _is_too_full(table, more) and _resize(thread, table, 2 * (table.key_count + more), -1)


def shed_deleted(thread: Thread, table: Table) -> int:
    """Resize as CPython does after it has removed many keys at once."""
    is_worn = table.taken_rows - table.key_count > (table.row_count - 1) >> 2
    return is_worn and _resize(thread, table, _grown(table), -1)


def copy_keys(thread: Thread, table: Table, source: Table) -> int:
    """Fill a table that has no taken row, and room enough, from another whose rows are alike."""
    stays = table.row_count == source.row_count and source.taken_rows == source.key_count
    _fill(table, source, stays, -1)
    retain_rows(thread, table)
    return 0


def _has_key(table: Table, row: int) -> int:
    return mark_at(table, row) != 0 and mark_at(table, row) != DELETED


def _is_too_full(table: Table, more: int) -> int:
    return 5 * (table.taken_rows + more) >= 3 * (table.row_count - 1)


def _grown(table: Table) -> int:
    return table.key_count * (2 if table.key_count > LARGE_SET else 4)


def _vacancy(table: Table, mark: int) -> int:
    """Return the last deleted row that a search passes, or else the free one at which it ends."""
    bits = mark - 1
    start = bits & (table.row_count - 1)
    row = start
    deleted = -1
    while mark_at(table, row):
        if mark_at(table, row) == DELETED:
            deleted = row
        if row < start + NEIGHBOURS and start + NEIGHBOURS < table.row_count:
            row += 1
        else:
            bits = bits >> JUMP_SHIFT & JUMP_MASK
            start = (5 * start + 1 + bits) & (table.row_count - 1)
            row = start
    return row if deleted < 0 else deleted


def _resize(thread: Thread, table: Table, fewest: int, followed: int) -> int:
    """Move the keys to more rows than the fewest. Return where a followed one has gone, or 0."""
    stays_small = fewest < FEWEST_ROWS and table.row_count == FEWEST_ROWS
    if stays_small and table.taken_rows == table.key_count:
        return 0 if followed < 0 else followed
    old = save_header(table, machine.stack(Table.WORDS))
    if replace_rows(thread, table, fewest + 1):
        return NO_MEMORY
    moved = _fill(table, old, False, followed)
    release_moved(thread, old)
    return moved


def _fill(table: Table, source: Table, stays: int, followed: int) -> int:
    moved = 0
    for row in range(source.row_count):
        if _has_key(source, row):
            target = row if stays else _vacancy(table, mark_at(source, row))
            copy_row(table, target, source, row)
            moved = target if row == followed else moved
    table.key_count = source.key_count
    table.taken_rows = source.key_count
    table.change_count += 1
    return moved
