"""A dict's table. Its entries are rows in the order of insertion, and an index finds them.

An entry's mark is its key's tag. The index is probed linearly, from a slot that the tag's high bits
give. A slot has an entry's tag above its row, so most misses touch no entry. The first and the last
of the taken rows are never free.
"""

from __future__ import annotations

from tilery.abi.native.language import WORD, Words, c, machine
from tilery.runtime.native.records import Thread
from tilery.runtime.native.tables import (
    NO_MEMORY,
    Table,
    copy_row,
    drop_row,
    forget_row,
    mark_at,
    release_moved,
    replace_rows,
    retain_rows,
    save_header,
)

TAG_BITS = 31
ROW_BITS = 32
ROW_MASK = (1 << ROW_BITS) - 1
INDEX_WIDTH = 2


def add_entry(thread: Thread, table: Table, tag: int) -> int:
    """Return a new last row, for a key that is not in the table."""
    if table.taken_rows == table.row_count and _compact(thread, table, 0):
        return NO_MEMORY
    row = table.taken_rows
    table.number_rows[row * table.number_width] = tag
    _link(table, row)
    table.taken_rows = row + 1
    table.key_count += 1
    table.change_count += 1
    return row


def remove_entry(thread: Thread, table: Table, row: int) -> int:
    _unlink(table, row)
    drop_row(thread, table, row)
    _trim(table)
    return 0


def move_entry(thread: Thread, table: Table, row: int, is_last: int) -> int:
    """Move an entry behind the last, or else ahead of the first."""
    if table.taken_rows == table.row_count if is_last else table.first_entry == 0:
        rank = 0
        for earlier in range(table.first_entry, row):
            rank += mark_at(table, earlier) != 0
        if _compact(thread, table, 0 if is_last else table.key_count):
            return NO_MEMORY
        row = table.first_entry + rank
    if is_last:
        target = table.taken_rows
        table.taken_rows += 1
    else:
        table.first_entry -= 1
        target = table.first_entry
    slot = _slot_of(table, row)
    Words(table.number_block.start)[slot] += target - row
    copy_row(table, target, table, row)
    forget_row(table, row)
    table.change_count += 1
    _trim(table)
    return 0


def copy_entries(thread: Thread, table: Table, source: Table) -> int:
    """Fill an empty table from another, whose rows are alike."""
    old = save_header(table, machine.stack(Table.WORDS))
    if _refill(thread, table, source, 0, source.key_count):
        return NO_MEMORY
    retain_rows(thread, table)
    release_moved(thread, old)
    return 0


def _compact(thread: Thread, table: Table, first: int) -> int:
    old = save_header(table, machine.stack(Table.WORDS))
    if _refill(thread, table, old, first, first + 2 * old.key_count):
        return NO_MEMORY
    release_moved(thread, old)
    return 0


def _refill(thread: Thread, table: Table, source: Table, first: int, fewest: int) -> int:
    """Take at least so many new rows, with the source's entries from the first on."""
    if replace_rows(thread, table, fewest):
        return NO_MEMORY
    table.key_count = source.key_count
    if first == 0 and source.key_count == source.taken_rows:
        _copy_in_place(table, source)
        return 0
    end = first
    for row in range(source.first_entry, source.taken_rows):
        if mark_at(source, row):
            copy_row(table, end, source, row)
            _link(table, end)
            end += 1
    table.first_entry = first
    table.taken_rows = end
    return 0


def _copy_in_place(table: Table, source: Table) -> None:
    """Copy entries that keep their rows. The old index gives the slots nearly in their order."""
    size = source.taken_rows * WORD
    c.memcpy(table.number_rows, source.number_rows, size * table.number_width)
    if table.reference_width:
        c.memcpy(table.reference_rows, source.reference_rows, size * table.reference_width)
    table.taken_rows = source.taken_rows
    old = Words(source.number_block.start)
    index = Words(table.number_block.start)
    count = INDEX_WIDTH * table.row_count
    for old_slot in range(INDEX_WIDTH * source.row_count):
        word = old[old_slot]
        slot = (word >> ROW_BITS) * count >> TAG_BITS
        while word and index[slot]:
            slot = (slot + 1) & (count - 1)
        index[slot] |= word


def _home(table: Table, tag: int) -> int:
    return tag * table.row_count * INDEX_WIDTH >> TAG_BITS


def _link(table: Table, row: int) -> None:
    index = Words(table.number_block.start)
    mask = INDEX_WIDTH * table.row_count - 1
    tag = mark_at(table, row)
    slot = _home(table, tag)
    while index[slot]:
        slot = (slot + 1) & mask
    index[slot] = tag << ROW_BITS | row


def _slot_of(table: Table, row: int) -> int:
    slot = _home(table, mark_at(table, row))
    while Words(table.number_block.start)[slot] & ROW_MASK != row:
        slot = (slot + 1) & (INDEX_WIDTH * table.row_count - 1)
    return slot


def _unlink(table: Table, row: int) -> None:
    """Free an entry's slot. Those behind it close the gap, so the index keeps no trace of it."""
    index = Words(table.number_block.start)
    mask = INDEX_WIDTH * table.row_count - 1
    gap = _slot_of(table, row)
    slot = (gap + 1) & mask
    while index[slot]:
        if (slot - _home(table, index[slot] >> ROW_BITS)) & mask >= (slot - gap) & mask:
            index[gap] = index[slot]
            gap = slot
        slot = (slot + 1) & mask
    index[gap] = 0


def _trim(table: Table) -> None:
    while table.first_entry < table.taken_rows and not mark_at(table, table.taken_rows - 1):
        table.taken_rows -= 1
    while table.first_entry < table.taken_rows and not mark_at(table, table.first_entry):
        table.first_entry += 1
