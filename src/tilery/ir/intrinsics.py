"""The calls by which compiled code meets other threads, or works on a list or a string.

Each is a foreign `Call`, which passes neither move out of a loop nor merge with another.
"""

from __future__ import annotations

from enum import StrEnum

from tilery.ir.expressions import Expr, Var
from tilery.ir.names import Names
from tilery.ir.statements import NO_EFFECTS, Call, CallSummary, Stmt
from tilery.ir.types import BOOL


class Intrinsic(StrEnum):
    LOAD_VOLATILE = "load_volatile"  # It reads what another thread may write, at an address.
    LOAD_INPUT = "load_input"  # It reads the latest value of the entry's parameter of this number.
    FREE_THREADS = "free_threads"  # It gives how many threads would share a parallel loop here.
    # It takes a `SortFunction`, the character code of a dtype, and then that function's arguments.
    SORT = "sort"
    # It sorts the lanes of its sections' buffers alike, for a GPU. It takes how many of those hold
    # keys, the axis, and the shape. Any other buffer rises along the axis.
    SORT_ALONG = "sort_along"
    NEXT_COMPARISON = "next_comparison"  # It calls `timsort.next_comparison`.
    THIS_THREAD = "this_thread"  # It gives the address of the `Thread`.
    THREAD_NUMBER = "thread_number"  # It gives 0 on the calling thread, and more on a worker.
    EMIT_VALUE = "emit_value"  # It calls `copy_out.emit_value`.
    # These give whether the shadows can stand for their originals. See `native.refreshing`.
    NOTE_LOOKUP = (
        "note_lookup"  # It marks an exit's test of a table, and never leaves the frontend.
    )
    REFRESH_SHADOWS = "refresh_shadows"
    # These call `native.on_demand`. The first two do nothing once all has been loaded.
    LOAD_PART = "load_part"
    LOAD_KEY = "load_key"
    LOG_KEY = "log_key"
    COUNT_UNLOADED = "count_unloaded"
    HOLD_RANDOM = "hold_random"  # It takes the GIL, and mirrors the state of Python's `random`.
    ATTACH_LINKS = "attach_links"  # It takes the address and the number of a journal's links.
    HOLD_LINK = "hold_link"  # It takes the GIL, and brings the link at an address up to date.
    # It gives whether no other thread or process can be writing the caller's arrays.
    IS_ALONE = "is_alone"
    # It takes the arguments of `memory.copy_column`, and gives the copy's owner and address.
    COPY_COLUMN = "copy_column"
    # It takes a column's address, the size of a row, and two rows. The first moves to the second,
    # and those between them close the gap.
    MOVE_ROW = "move_row"
    # It takes whether Ctrl-C is to wait for `TAKE_INTERRUPT`, which gives whether it has come.
    WATCH_INTERRUPTS = "watch_interrupts"
    TAKE_INTERRUPT = "take_interrupt"
    CALLS_LEFT = "calls_left"  # It gives how much deeper calls may nest.
    HAS_MEMORY = "has_memory"  # It gives whether so many bytes can be allocated.
    # These two take the arguments of C's `memcpy` and `memchr`.
    COPY_BYTES = "copy_bytes"
    FIND_BYTE = "find_byte"
    # Each of these is the routine of its name in `runtime/native/texts.py`.
    APPEND_TEXT = "append_text"  # It gives the result's owner and address.
    COMPARE_TEXTS = "compare_texts"
    COPY_TEXT = "copy_text"
    FIND_TEXT = "find_text"
    HASH_TEXT = "hash_text"


ON_TEXTS = frozenset(x for x in Intrinsic if x.endswith(("_byte", "_bytes", "_text", "_texts")))


def intrinsic(
    which: Intrinsic, *args: Expr, result: Var | None = None, effects: CallSummary = NO_EFFECTS
) -> Call:
    return Call((result,) if result else (), which, args, callee=effects, foreign=True)


def ask_if_alone(names: Names) -> tuple[Call, Var]:
    """Return a call of `IS_ALONE`, and its result."""
    result = names.fresh("is_alone", BOOL)
    return intrinsic(Intrinsic.IS_ALONE, result=result), result


def is_intrinsic(stmt: Stmt, which: Intrinsic) -> bool:
    return isinstance(stmt, Call) and stmt.function is which
