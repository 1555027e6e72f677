"""Loads the parts of lazy shadows when compiled code asks for them.

A struct starts with no field. A long list starts with columns of full length, of which only the
last page is filled; each run of others gets a `Shadow` of its own. A large table starts empty.

Once an eighth of a container has been asked for, the rest is loaded too. Each routine returns
`FOLLOWED`, or `CANNOT_FOLLOW` for a type that the entry does not accept, or `FAILED`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tilery.abi.native.language import Words, c, machine
from tilery.abi.native.records import RUNNING, Converter, Owner, keep
from tilery.runtime.native.containers import value_in
from tilery.runtime.native.copy_in import (
    add_pages,
    build_twins,
    complete,
    list_owners,
    read_contents,
    read_objects,
    read_rows,
)
from tilery.runtime.native.handover import ensure_gil, stop
from tilery.runtime.native.records import RAISED, Thread
from tilery.runtime.native.shadows import (
    CANNOT_FOLLOW,
    FAILED,
    FILL,
    FILLED,
    FOLLOWED,
    MET,
    PAGE_SHIFT,
    PARTIAL,
    READ,
    Graph,
    Shadow,
    operate,
)

SOUGHT, ADDED, REMOVED = range(3)
WHOLE = -1  # This index stands for all of a list.
SHARE_SHIFT = 3


def load_part(thread: Thread, owner: Owner, index: int) -> int:
    """See to it that a struct has its fields, or that a list has this item."""
    shadow = Shadow(owner.returned_as)
    if not shadow or shadow.progress == FILLED:
        return FOLLOWED
    page = index >> PAGE_SHIFT
    if shadow.progress == PARTIAL and index != WHOLE and _has_page(shadow, page):
        return FOLLOWED
    return _under_gil(
        thread, shadow, _load_structs if shadow.progress == MET else _load_pages, page
    )


def load_key(thread: Thread, owner: Owner, probe: int, slots: Words, event: int) -> int:
    """See to it that a table has a key if its original does. Or log a change to that key."""
    shadow = Shadow(owner.returned_as)
    if not (shadow and shadow.lazy_part) or (event == SOUGHT and shadow.progress == FILLED):
        return FOLLOWED
    request = machine.stack(3)
    request[0] = shadow.node.plan.probes[probe]
    request[1] = slots
    request[2] = event
    return _under_gil(thread, shadow, _serve_key, request)


def count_unloaded(thread: Thread, owner: Owner) -> int:
    shadow = Shadow(owner.returned_as)
    return shadow and shadow.lazy_part and shadow.lazy_part.unloaded_parts


def _under_gil(
    thread: Thread, shadow: Shadow, load: Callable[[Thread, Shadow, Any], int], what: int
) -> int:
    gil = ensure_gil(thread.call)
    outcome = FOLLOWED
    if not load(thread, shadow, what):
        outcome = FAILED if c.PyErr_Occurred() else CANNOT_FOLLOW
    if outcome == FAILED:
        stop(thread.call, RAISED)
    c.PyGILState_Release(gil)
    return outcome


def _build_met(thread: Thread, graph: Graph, link: Words) -> int:
    """Give twins to the objects that have been met since the queue ended at this link."""
    return read_objects(graph) and build_twins(thread, graph, link[0])


def _load_structs(thread: Thread, shadow: Shadow, _: int) -> int:
    """Fill a struct. A program that has asked for many will ask for more, so fill others too."""
    graph = shadow.home
    succeeded = shadow.progress != MET or _load_struct(thread, shadow)
    graph.struct_loads += 1
    if graph.struct_loads > graph.next_burst:
        graph.next_burst = 2 * graph.struct_loads + graph.next_burst
        budget = graph.struct_loads << SHARE_SHIFT
        other = graph.burst_start or graph.first_shadow
        while succeeded and other and budget:
            if other.progress == MET:
                budget -= 1
                succeeded = _load_struct(thread, other)
            graph.burst_start = other
            other = other.next_shadow
    return succeeded


def _load_struct(thread: Thread, shadow: Shadow) -> int:
    graph = shadow.home
    link = graph.unvisited
    if not (read_contents(graph, shadow) and _build_met(thread, graph, link)):
        return False
    shadow.progress = READ
    if not operate(thread, shadow, FILL, 0):
        return False
    shadow.progress = FILLED
    graph.incomplete -= 1
    return True


def _has_page(shadow: Shadow, page: int) -> Any:
    return shadow.lazy_part.page_marks[page >> 6] >> (page & 63) & 1


def _load_pages(thread: Thread, shadow: Shadow, page: int) -> int:
    graph = shadow.home
    link = graph.unvisited
    part = shadow.lazy_part
    is_next = page > 0 and _has_page(shadow, page - 1)  # A walk gets ever longer runs.
    part.last_run = 2 * part.last_run if is_next and part.last_run else 1
    part.part_requests += part.last_run
    is_whole = page == WHOLE or part.part_requests << SHARE_SHIFT > part.unloaded_parts
    first = 0 if is_whole else page
    end = (
        part.page_count
        if is_whole or page + part.last_run > part.page_count
        else page + part.last_run
    )
    for one in range(first, end + 1):
        if one == end or _has_page(shadow, one):
            if one > first and not add_pages(graph, shadow, first, one - first):
                c.PyErr_NoMemory()
                return False
            first = one + 1
    if not _build_met(thread, graph, link):
        return False
    if is_whole and shadow.progress == PARTIAL:
        owners = list_owners(shadow)
        for column in range(shadow.node.list_columns):
            if shadow.node.counted_columns[column]:
                Owner(owners[column]).held_owners = part.page_count << PAGE_SHIFT
        complete(shadow)
    return True


def _serve_key(thread: Thread, shadow: Shadow, request: Words) -> int:
    converter = Converter(request[0])
    key = converter.box(converter, request[1], RUNNING)
    part = shadow.lazy_part
    if not key:
        return False
    if request[2] != SOUGHT:
        mark = c._Py_TrueStruct if request[2] == ADDED else c._Py_FalseStruct
        succeeded: int = not (
            machine.int32(c.PyList_Append(part.key_log, key))
            or machine.int32(c.PyList_Append(part.key_log, mark))
        )
    elif shadow.progress == FILLED or c.PyDict_GetItem(part.sought_keys, key):
        succeeded = True
    elif c.PyDict_Size(part.sought_keys) << SHARE_SHIFT > part.unloaded_parts:
        succeeded = _load_other_keys(thread, shadow)
    else:
        succeeded = _load_key(thread, shadow, key)
    c.Py_DecRef(key)
    return succeeded


def _load_key(thread: Thread, shadow: Shadow, key: int) -> int:
    """The key stands in for the original's equal one, unless it is of a type that is not kept."""
    graph = shadow.home
    value = value_in(shadow, key)
    if value != shadow.node.plan.missing:
        link = graph.unvisited
        keys = c.PyList_New(0)
        values = c.PyList_New(0)
        if not (keep(graph.holdings, keys) and keep(graph.holdings, values)):
            return False
        is_int = machine.int32(c.PyIndex_Check(key))
        plain = c.PyNumber_Long(key) if is_int else 0
        c.PyList_Append(keys, plain or key)
        c.PyList_Append(values, value)
        c.Py_DecRef(plain)
        if not read_rows(graph, shadow, keys, values):
            return _load_other_keys(thread, shadow)
        if not _add_rows(thread, shadow, link, 1):
            return False
    return not machine.int32(c.PyDict_SetItem(shadow.lazy_part.sought_keys, key, value))


def _load_other_keys(thread: Thread, shadow: Shadow) -> int:
    graph = shadow.home
    link = graph.unvisited
    sought = shadow.lazy_part.sought_keys
    every = c.PySequence_List(shadow.original)
    keys = c.PyList_New(0)
    values = c.PyList_New(0)
    kept = graph.holdings
    if not (keep(kept, every) and keep(kept, keys) and keep(kept, values)):
        return False
    for index in range(c.PyList_Size(every)):
        key = c.PyList_GetItem(every, index)
        if not c.PyDict_GetItem(sought, key):
            value = value_in(shadow, key)
            c.PyList_Append(keys, key)
            c.PyList_Append(values, value)
            if shadow.node.is_written or shadow.node.is_refilled:
                c.PyDict_SetItem(sought, key, value)
    if c.PyErr_Occurred() or not read_rows(graph, shadow, keys, values):
        graph.holdings.is_surprised = True
        return False
    complete(shadow)
    return _add_rows(thread, shadow, link, c.PyList_Size(keys))


def _add_rows(thread: Thread, shadow: Shadow, link: Words, count: int) -> int:
    shadow.lazy_part.unloaded_parts -= count
    return _build_met(thread, shadow.home, link) and operate(thread, shadow, FILL, count)
