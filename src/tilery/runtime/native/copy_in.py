"""Makes the shadows of a call's objects.

They are first read into rows of slots, in which a reference is a `Shadow`. So a type that the
kernel does not accept is found before anything has begun. Then the native objects are all made, and
only then filled, so that cycles need no recursion.
"""

from __future__ import annotations

from typing import Any

from tilery.abi.native.language import WORD, Words, c, machine
from tilery.abi.native.records import Converter, Holdings, Object
from tilery.runtime.native.containers import field_value
from tilery.runtime.native.memory import release
from tilery.runtime.native.records import Thread
from tilery.runtime.native.shadows import (
    FILL,
    FILLED,
    MAKE,
    MET,
    NATIVE,
    READ,
    Column,
    Graph,
    Node,
    Shadow,
    add_shadow,
    attach,
    bucket_of,
    detach_all,
    operate,
    take_words,
)


def match_reference(converter: Converter, value: Object, slots: Words, kept: Holdings) -> int:
    """Find or add an object's shadow. One object cannot belong to two nodes."""
    node = Node(converter.constant)
    graph = Graph(kept.graph)
    if value.ob_type != node.node_class:
        return False
    bucket = bucket_of(graph, value)
    if bucket and not bucket[0]:
        if node.has_names and not node.has_names(value, node.all_names):
            return False
        bucket[0] = add_shadow(graph, node, value)
        if bucket[0]:
            Shadow(bucket[0]).progress = MET
            graph.shadow_count += 1
    shadow = Shadow(bucket and bucket[0])
    if shadow and shadow.node != node:
        kept.is_surprised = True
        return False
    slots[converter.slot] = shadow
    return shadow


def read_objects(graph: Graph) -> int:
    """Read the objects that have been met, and all that they lead to. Return whether they match."""
    while graph.unvisited[0]:
        shadow = Shadow(graph.unvisited[0])
        graph.unvisited = Words(machine.address(shadow.next_shadow))
        if not read_contents(graph, shadow):
            return False
        shadow.progress = READ
    return True


def read_contents(graph: Graph, shadow: Shadow) -> int:
    if _read_fields(graph, shadow) and _read_items(graph, shadow):
        return True
    c.PyErr_Clear()
    graph.holdings.is_surprised = True
    return False


def _read_fields(graph: Graph, shadow: Shadow) -> int:
    node = shadow.node
    values = take_words(graph, node.column_count + node.field_words)
    shadow.old_values = values
    shadow.field_row = Words(values + node.column_count * WORD)
    for index in range(node.field_count if values else 0):
        column = Column(node.columns[index])
        if column.incoming:
            value = field_value(shadow, index)
            values[index] = value
            if not column.incoming.match(
                column.incoming, Object(value), shadow.field_row, graph.holdings
            ):
                return False
    return values


def _read_items(graph: Graph, shadow: Shadow) -> int:
    node = shadow.node
    if node.column_count == node.field_count:
        return True
    if not node.read_items(shadow):
        return False
    count = item_count(shadow)
    shadow.item_rows = take_words(graph, count * node.item_words)
    if not shadow.item_rows:
        return False
    for index in range(node.field_count, node.column_count):
        converter = Column(node.columns[index]).incoming
        items = shadow.old_values[index]
        if c.PyList_Size(items) != count:
            return False
        for position in range(count):
            row = Words(shadow.item_rows + position * node.item_words * WORD)
            item = c.PyList_GetItem(items, position)
            if not converter.match(converter, item, row, graph.holdings):
                return False
    return True


def item_count(shadow: Shadow) -> Any:
    node = shadow.node
    has_items = node.column_count > node.field_count
    return has_items and c.PyList_Size(shadow.old_values[node.field_count])


def build_twins(thread: Thread, graph: Graph, first: Shadow) -> int:
    """Make and fill the native objects from this one on. Return 0 if a Python error is set."""
    shadow = first
    while shadow:
        if not operate(thread, shadow, MAKE, item_count(shadow)):
            return False
        attach(shadow)
        shadow = shadow.next_shadow
    for rank in range(graph.plan.last_rank + 1):
        shadow = first
        while shadow:
            if shadow.node.rank == rank:
                if not operate(thread, shadow, FILL, item_count(shadow)):
                    return False
                shadow.progress = FILLED
            shadow = shadow.next_shadow
    return True


def release_twins(thread: Thread, graph: Graph) -> None:
    """Drop the shadows' references to their native objects."""
    detach_all(graph)
    shadow = graph.first_shadow
    while shadow:
        for index in range(shadow.node.native_words if shadow.progress else 0):
            if shadow.node.owner_mask >> index & 1:
                release(thread, Words(shadow + NATIVE)[index])
        shadow = shadow.next_shadow
