"""Lets other threads run while a loop waits for them, and brings the shadows up to date.

A call that may write shadows keeps the GIL otherwise, since its changes are written back only when
it ends. Where Python code has run all the same, `conflicts` sees to it that none is lost.
"""

from __future__ import annotations

from tilery.abi.native.language import WORD, Words, c, machine
from tilery.abi.native.records import keep
from tilery.runtime.native.containers import has_changed
from tilery.runtime.native.copy_in import build_twins, item_count, read_contents, read_objects
from tilery.runtime.native.handover import ALONE, count_company, release_gil, stop, take_gil
from tilery.runtime.native.records import RAISED, Thread
from tilery.runtime.native.shadows import (
    CANNOT_FOLLOW,
    EMPTY,
    FAILED,
    FILL,
    FILLED,
    FOLLOWED,
    PARTIAL,
    Graph,
    Shadow,
    drop_values,
    operate,
)


def refresh_shadows(thread: Thread, has_flag: int) -> int:
    """Return whether all is well, or else `FAILED` once the call has been stopped.

    A thread that is to set a flag may itself be waiting to see a change. So Python takes over.
    """
    call = thread.call
    graph = Graph(call.shadows)
    call.is_refresh_due = False
    if thread.in_task:
        return FOLLOWED
    if call.writes_objects:
        take_gil(thread)
        count_company(thread)
        if call.company != ALONE and has_flag and call.can_undo:
            return CANNOT_FOLLOW
        release_gil(thread)
        c.usleep(1)  # Otherwise it would take the GIL again before a waiting thread has woken.
    take_gil(thread)
    shadow = graph.first_shadow
    while shadow:
        is_stale = shadow.progress >= PARTIAL and has_changed(shadow, False)
        if is_stale and (has_changed(shadow, True) or not _read_again(thread, graph, shadow)):
            if not c.PyErr_Occurred():
                return CANNOT_FOLLOW
            stop(call, RAISED)
            return FAILED
        shadow = shadow.next_shadow
    return FOLLOWED


def _read_again(thread: Thread, graph: Graph, shadow: Shadow) -> int:
    """Fill a shadow again, unless it is a list of another length. Return whether that was done."""
    node = shadow.node
    if node.is_refilled and shadow.lazy_part:
        return _forget_keys(thread, graph, shadow)
    size = (Shadow.WORDS + node.native_words) * WORD
    fresh = Shadow(machine.stack(Shadow.WORDS + node.native_words))
    c.memcpy(fresh, shadow, size)
    first = graph.unvisited
    has_items = node.column_count > node.field_count
    if has_items and node.node_class != c.PyList_Type and not node.is_refilled:
        return False
    fits = read_contents(graph, fresh)
    fits = fits and (node.is_refilled or item_count(fresh) == item_count(shadow))
    if not (fits and read_objects(graph)):
        drop_values(fresh, fresh.old_values)
        return False
    for index in range(node.column_count):  # Compiled code may still use what they hold.
        keep(graph.holdings, shadow.old_values[index])
    shadow.old_values = fresh.old_values
    shadow.field_row = fresh.field_row
    shadow.item_rows = fresh.item_rows
    count = item_count(shadow) if has_items else True
    if node.is_refilled and not operate(thread, shadow, EMPTY, 0):
        return False
    return build_twins(thread, graph, Words(first)[0]) and operate(thread, shadow, FILL, count)


def _forget_keys(thread: Thread, graph: Graph, shadow: Shadow) -> int:
    """Leave a lazy table with none of its keys loaded."""
    part = shadow.lazy_part
    sought = c.PyDict_New()
    if not sought:
        return False
    keep(graph.holdings, part.sought_keys)  # Compiled code may still use what it holds.
    part.sought_keys = sought
    part.first_size = c.PyObject_Size(shadow.original)
    part.unloaded_parts = part.first_size
    graph.incomplete += shadow.progress == FILLED
    shadow.progress = PARTIAL
    return operate(thread, shadow, EMPTY, 0)
