"""The memory of a hash table, which is the same for dicts and sets and for every type of key.

A row has a mark and some more numbers in one block, and its references in another. The mark of a
free row is 0. Routines that allocate return `NO_MEMORY` if they cannot, and have changed nothing.
"""

from __future__ import annotations

from tilery.abi.native.language import WORD, Record, Words, c
from tilery.abi.native.records import Owner
from tilery.runtime.native.memory import allocate, allocate_in_heap, release, retain
from tilery.runtime.native.records import Thread

NO_MEMORY = -1
FEWEST_ROWS = 8
MOST_ROWS = 1 << 31


class Table(Record):
    number_block: Owner  # A dict's index lies at its start.
    reference_block: Owner
    number_rows: Words
    reference_rows: Words
    number_width: int
    reference_width: int
    index_width: int  # The index has so many slots for each row.
    row_count: int  # It is a power of two.
    key_count: int
    change_count: int  # This grows whenever a key is added, removed or moved.
    first_entry: int  # A dict's entries start here.
    taken_rows: int  # A dict's entries end here. For a set, this counts keys and deleted rows.
    pop_row: int  # A set's `pop` searches from here.


def open_table(thread: Thread, table: Table, numbers: int, references: int, index: int) -> int:
    """Set up a zeroed table, whose rows have these widths."""
    table.number_width = numbers
    table.reference_width = references
    table.index_width = index
    return replace_rows(thread, table, FEWEST_ROWS)


def empty_table(thread: Thread, table: Table, count: int) -> int:
    """Drop all the keys, and take at least so many free rows."""
    numbers = table.number_block
    references = table.reference_block
    if replace_rows(thread, table, count):
        return NO_MEMORY
    release(thread, numbers)
    release(thread, references)
    return 0


def replace_rows(thread: Thread, table: Table, fewest: int) -> int:
    """Take at least so many free rows. The old blocks are then the caller's to release."""
    count = FEWEST_ROWS
    while count < fewest:
        count *= 2
    if count > MOST_ROWS:
        return NO_MEMORY
    numbers = allocate(thread, count * (table.index_width + table.number_width) * WORD, True)
    if not numbers:
        return NO_MEMORY
    references = Owner(0)
    if table.reference_width:
        references = allocate_in_heap(thread, count * table.reference_width * WORD, True)
        if not references:
            release(thread, numbers)
            return NO_MEMORY
        references.held_owners = count * table.reference_width
        table.reference_rows = Words(references.start)
    table.number_block = numbers
    table.reference_block = references
    table.number_rows = Words(numbers.start + count * table.index_width * WORD)
    table.row_count = count
    table.key_count = 0
    table.first_entry = 0
    table.taken_rows = 0
    table.change_count += 1
    return 0


def save_header(table: Table, saved: Words) -> Table:
    c.memcpy(saved, table, Table.WORDS * WORD)
    return Table(saved)


def release_moved(thread: Thread, old: Table) -> None:
    """Release blocks whose rows have moved, with their references, to others."""
    if old.reference_block:
        old.reference_block.held_owners = 0
        release(thread, old.reference_block)
    release(thread, old.number_block)


def retain_rows(thread: Thread, table: Table) -> None:
    """Count the references of rows that have been copied."""
    for word in range(table.row_count * table.reference_width):
        retain(thread, table.reference_rows[word])


def copy_row(table: Table, row: int, source: Table, source_row: int) -> None:
    width = table.number_width
    for word in range(width):
        table.number_rows[row * width + word] = source.number_rows[source_row * width + word]
    width = table.reference_width
    for word in range(width):
        table.reference_rows[row * width + word] = source.reference_rows[source_row * width + word]


def forget_row(table: Table, row: int) -> None:
    """Make a row free, whose references have moved."""
    for word in range(table.number_width):
        table.number_rows[row * table.number_width + word] = 0
    for word in range(table.reference_width):
        table.reference_rows[row * table.reference_width + word] = 0


def drop_row(thread: Thread, table: Table, row: int) -> None:
    for word in range(table.reference_width):
        release(thread, table.reference_rows[row * table.reference_width + word])
    forget_row(table, row)
    table.key_count -= 1
    table.change_count += 1


def mark_at(table: Table, row: int) -> int:
    mark: int = table.number_rows[row * table.number_width]
    return mark
