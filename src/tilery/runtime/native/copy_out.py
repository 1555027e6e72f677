"""Makes Python objects of native ones, and writes the changes of shadows back to their originals.

A native object first gets an empty Python object, and joins a queue, so that cycles need no
recursion. Nothing that Python can see changes until all the new values have been made.
"""

from __future__ import annotations

from typing import Any

from tilery.abi.native.language import WORD, Words, c, machine
from tilery.abi.native.records import BASES_ONLY, FINAL, RUNNING, Converter, Owner
from tilery.runtime.native.containers import has_other_field, is_same, raise_conflict
from tilery.runtime.native.handover import stop
from tilery.runtime.native.records import RAISED, Thread
from tilery.runtime.native.shadows import (
    DUMP,
    FIRST_ARENA_WORDS,
    NATIVE,
    PARTIAL,
    Column,
    Graph,
    Node,
    Shadow,
    add_shadow,
    attach,
    close_graph,
    copy_counter,
    detach_all,
    drop_values,
    open_graph,
    operate,
    take_words,
)

# A dump is given one of these, or else the number of items in a page.
ALL_ITEMS, IS_NEW = 1 << 60, 1 << 61


def box_reference(converter: Converter, slots: Words, stage: int) -> Any:
    thread = Thread(slots[converter.slot])
    node = Node(converter.constant)
    native = Words(machine.address(slots[converter.slot + 1]))
    outer = Graph(thread.exports)
    if outer and outer.stage == stage:
        return _export(thread, outer, node, native)
    graph = Graph(machine.stack(Graph.WORDS))
    open_graph(graph, node.plan, machine.stack(FIRST_ARENA_WORDS))
    graph.stage = stage
    thread.exports = graph
    result = _export(thread, graph, node, native)
    thread.exports = outer
    detach_all(graph)
    close_graph(graph)
    return result


def _export(thread: Thread, graph: Graph, node: Node, native: Words) -> Any:
    """Return a new reference to a native object's Python object, or 0.

    It is complete, unless it is a part of another that is being dumped.
    """
    if not native[0]:  # Ctrl-C has left an item unset.
        c.Py_IncRef(c._Py_NoneStruct)
        return c._Py_NoneStruct
    shadow = Shadow(Owner(native[0]).returned_as)
    given = Graph(thread.call.shadows)
    is_outdated = graph.stage == RUNNING and node.is_copied and not (given and given.stage == FINAL)
    if not shadow or (is_outdated and shadow.home != graph):
        made = c.PyObject_CallOneArg(node.new_object, node.node_class)
        shadow = Shadow(made and add_shadow(graph, node, made))
        c.Py_DecRef(made)
        if not shadow:
            return made and c.PyErr_NoMemory()
        c.memcpy(shadow + NATIVE, native, node.native_words * WORD)
        attach(shadow)
        first = graph.unvisited[0]
        if not graph.dumping and not (_dump_queue(thread, graph) and _commit(graph, first)):
            return 0
    c.Py_IncRef(shadow.original)
    return shadow.original


def write_changes(thread: Thread, graph: Graph) -> int:
    """Bring the originals up to date. Return 0 if a Python error is set.

    The graph keeps the objects that are made from now on, so that a native one gets only one.
    """
    if graph.stage == FINAL:  # A `raise` has done it.
        return True
    graph.stage = FINAL
    graph.unvisited = graph.last_link
    thread.exports = graph
    if not graph.plan.has_writes:
        return True
    if graph.plan.has_views and not _dump_bases(thread, graph):
        return False
    return (
        _dump_shadows(thread, graph, graph)
        and _dump_queue(thread, graph)
        and _commit(graph, graph.first_shadow)
    )


def _dump_bases(thread: Thread, graph: Graph) -> int:
    """Dump everything but the views, and drop it. See `BASES_ONLY`."""
    trial = Graph(machine.stack(Graph.WORDS))
    open_graph(trial, graph.plan, machine.stack(FIRST_ARENA_WORDS))
    trial.stage = BASES_ONLY
    thread.exports = trial
    succeeded = _dump_shadows(thread, trial, graph) and _dump_queue(thread, trial)
    thread.exports = graph
    detach_all(trial)
    close_graph(trial)
    return succeeded


def _dump_shadows(thread: Thread, graph: Graph, given: Graph) -> int:
    shadow = given.first_shadow
    while shadow:
        is_due = shadow.progress >= PARTIAL and shadow.node.is_written
        if is_due and not _dump(thread, graph, shadow):
            return False
        shadow = shadow.next_shadow
    return True


def _dump_queue(thread: Thread, graph: Graph) -> int:
    while graph.unvisited[0]:
        shadow = Shadow(graph.unvisited[0])
        graph.unvisited = Words(machine.address(shadow.next_shadow))
        if not _dump(thread, graph, shadow):
            return False
    return True


def _dump(thread: Thread, graph: Graph, shadow: Shadow) -> int:
    node = shadow.node
    drop_values(shadow, shadow.new_values)
    words = node.column_count + node.field_count
    shadow.new_values = shadow.new_values or take_words(shadow.home, words)
    shadow.emitted_fields = 0
    if not shadow.new_values:
        c.PyErr_NoMemory()
        return False
    for index in range(node.field_count, node.column_count):
        shadow.new_values[index] = c.PyList_New(0)
        if not shadow.new_values[index]:
            return False
    graph.dumping = shadow
    is_logged = shadow.lazy_part and node.node_class == c.PySet_Type
    count = c.PyList_Size(shadow.old_values[0]) if shadow.paged_list else ALL_ITEMS
    succeeded = is_logged or operate(thread, shadow, DUMP, count if shadow.old_values else IS_NEW)
    graph.dumping = Shadow(0)
    return succeeded


def emit_value(thread: Thread, index: int, slots: Words) -> int:
    """Take a field or an item of the object that is being dumped. Return whether to go on."""
    graph = Graph(thread.exports)
    shadow = graph.dumping
    converter = Column(shadow.node.columns[index]).outgoing
    value = converter.box(converter, slots, graph.stage)
    succeeded = value
    copy_counter()[0] += 1
    if index < shadow.node.field_count:
        shadow.new_values[index] = value
        shadow.new_values[shadow.node.column_count + shadow.emitted_fields] = index
        shadow.emitted_fields += 1
    elif value:
        succeeded = not machine.int32(c.PyList_Append(shadow.new_values[index], value))
        c.Py_DecRef(value)
    if not succeeded:
        stop(thread.call, RAISED)
    return succeeded


def _commit(graph: Graph, first: Shadow) -> int:
    """Give their new values to the objects from this one on."""
    for rank in range(0 if graph.stage == BASES_ONLY else graph.plan.last_rank + 1):
        shadow = first
        while shadow:
            node = shadow.node
            if shadow.new_values and node.rank == rank:
                if not _write_fields(shadow):
                    return False
                if node.column_count > node.field_count and not node.write_items(shadow):
                    return False
                drop_values(shadow, shadow.new_values)
            shadow = shadow.next_shadow
    return True


def _write_fields(shadow: Shadow) -> int:
    plan = shadow.node.plan
    for turn in range(shadow.emitted_fields):
        index = shadow.new_values[shadow.node.column_count + turn]
        column = Column(shadow.node.columns[index])
        new = shadow.new_values[index]
        old = shadow.old_values[index] if shadow.old_values else plan.missing
        if new and column.write_field and not (old and is_same(plan, old, new)):
            if shadow.old_values and old and has_other_field(shadow, index):
                return raise_conflict(shadow)
            value = 0 if new == plan.missing else new
            if machine.int32(column.write_field(shadow.original, column.column_key, value)):
                return False
    return True
