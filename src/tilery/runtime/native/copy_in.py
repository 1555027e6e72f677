"""Makes the shadows of a call's objects.

They are first read into rows of slots, in which a reference is a `Shadow`. So a type that the
kernel does not accept is found before anything has begun. Then the native objects are all made, and
only then filled, so that cycles need no recursion.
"""

from __future__ import annotations

from typing import Any

from tilery.abi.models.objects import LARGE
from tilery.abi.native.language import WORD, Words, c, machine
from tilery.abi.native.records import Converter, Holdings, Object, Owner
from tilery.runtime.native.containers import CAPACITY, FIRST_COLUMN, LENGTH, field_value
from tilery.runtime.native.handover import HAS_GIL
from tilery.runtime.native.memory import allocate_alone, release, release_all
from tilery.runtime.native.records import Thread
from tilery.runtime.native.shadows import (
    FILL,
    FILLED,
    MAKE,
    MET,
    NATIVE,
    PAGE,
    PAGE_SHIFT,
    PARTIAL,
    READ,
    Column,
    Graph,
    LazyPart,
    Node,
    Shadow,
    add_shadow,
    attach,
    bucket_of,
    copy_counter,
    detach_all,
    operate,
    take_words,
    twin_of,
)

EARLY_STRUCTS = 4
FEW_KEYS = 32  # To copy a dict of so many costs no more than to load one or two on demand.
# Once so many items have been copied that could have been loaded on demand, compiling again pays.
MOST_NEEDLESS_ITEMS = 1 << 19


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
        if _is_deferred(graph, shadow):
            graph.incomplete += 1
        elif read_contents(graph, shadow):
            shadow.progress = READ
        else:
            return False
    return True


def claim_namespace(graph: Graph, instance: int, is_written: int) -> int:
    """Return whether an instance's `__dict__` is neither a shadow nor another instance's.

    A write through one name would not be seen through the other. Its bucket gets a record that has
    no node, and so the dict cannot become a shadow later either.
    """
    own = c.PyObject_GenericGetDict(instance, 0)
    is_private = HAS_GIL and own and machine.int32(Words(own)[0]) == 2
    bucket = Words(own and not is_private and bucket_of(graph, own))
    c.Py_DecRef(own)
    if not bucket:
        c.PyErr_Clear()
        return is_private
    claim = Shadow(bucket[0] or take_words(graph, Shadow.WORDS))
    if claim and not bucket[0]:
        bucket[0] = claim
        graph.shadow_count += 1
        claim.original = own
        claim.hidden = instance
    if not claim or claim.node:
        return False
    claim.progress |= is_written
    return claim.hidden == instance or not claim.progress


def _has_one_name(graph: Graph, shadow: Shadow) -> int:
    """Return whether no other object has the same contents, as a module has those of its dict."""
    node = shadow.node
    if node.node_class == c.PyDict_Type:
        return not c.PyDict_GetItem(shadow.original, graph.plan.module_key)
    return not node.has_own_dict or claim_namespace(graph, shadow.original, node.is_written)


def _is_deferred(graph: Graph, shadow: Shadow) -> int:
    """Return whether a struct is left without its fields. The first few show the types."""
    is_lazy = shadow.node.is_lazy and shadow.node.column_count == shadow.node.field_count
    is_lazy = is_lazy and not graph.replica
    graph.early_structs += is_lazy
    return is_lazy and graph.early_structs > EARLY_STRUCTS


def read_contents(graph: Graph, shadow: Shadow) -> int:
    copy_counter()[0] += 1
    is_apart = not graph.plan.has_writes or _has_one_name(graph, shadow)
    if is_apart and _read_fields(graph, shadow) and _read_items(graph, shadow):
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
    is_first = shadow.progress == MET and not graph.replica
    if node.is_lazy and is_first and not (shadow.paged_list or _defer(graph, shadow)):
        return False
    if node.expects_small and is_first and _is_outgrown(shadow):
        return False
    if not node.read_items(shadow):
        return False
    whole = shadow.paged_list
    if whole and shadow.first_item < whole.first_item and item_count(shadow) != shadow.paged_rows:
        return False  # Another thread has shortened the list.
    items = Words(shadow.old_values + node.field_count * WORD)
    return read_rows(graph, shadow, items[0], items[node.column_count - node.field_count - 1])


def _is_outgrown(shadow: Shadow) -> int:
    count = c.PyObject_Size(shadow.original)
    shadow.node.needless_items += count if count > LARGE else 0
    return count > LARGE and shadow.node.needless_items > MOST_NEEDLESS_ITEMS


def read_rows(graph: Graph, shadow: Shadow, keys: int, values: int) -> int:
    """Match the items, which are in one list or two, and leave their slots in `item_rows`."""
    node = shadow.node
    count = c.PyList_Size(keys)
    copy_counter()[0] += count
    shadow.item_rows = take_words(graph, count * node.item_words)
    if not shadow.item_rows or c.PyList_Size(values) != count:
        return False
    for index in range(node.field_count, node.column_count):
        converter = Column(node.columns[index]).incoming
        items = keys if index == node.field_count else values
        for position in range(count):
            row = Words(shadow.item_rows + position * node.item_words * WORD)
            item = c.PyList_GetItem(items, position)
            if not converter.match(converter, item, row, graph.holdings):
                return False
    return True


def _defer(graph: Graph, shadow: Shadow) -> Any:
    """Leave most of a large container for later. A set's changes must always be logged."""
    count = c.PyObject_Size(shadow.original)
    is_list = shadow.node.node_class == c.PyList_Type
    most = FEW_KEYS if shadow.node.node_class == c.PyDict_Type else LARGE
    if count <= most and not (shadow.node.node_class == c.PySet_Type and shadow.node.is_written):
        return True
    part = LazyPart(take_words(graph, LazyPart.WORDS))
    if not part:
        return False
    shadow.lazy_part = part
    graph.incomplete += 1
    if not is_list:
        graph.logging += 1
        part.unloaded_parts = count
        part.first_size = count
        part.sought_keys = c.PyDict_New()
        part.key_log = c.PyList_New(0)
        return part.sought_keys and part.key_log
    last = (count - 1) >> PAGE_SHIFT
    shadow.first_item = last << PAGE_SHIFT
    shadow.paged_rows = PAGE
    part.unloaded_parts = last
    part.page_count = last + (last >> 3) + 2
    part.page_marks = take_words(graph, (part.page_count >> 6) + 1)
    return part.page_marks


def add_pages(graph: Graph, whole: Shadow, first: int, count: int) -> Shadow:
    """Queue a run of a lazy list's pages to be read. Return 0 if memory has run out."""
    page = add_shadow(graph, whole.node, whole.original)
    if page:
        c.memcpy(page + NATIVE, whole + NATIVE, whole.node.native_words * WORD)
        page.progress = MET
        page.paged_list = whole
        page.first_item = first << PAGE_SHIFT
        page.paged_rows = count << PAGE_SHIFT
        _clear_pages(whole, first, count)
    return page


def list_owners(shadow: Shadow) -> Words:
    return Words(Owner(Words(shadow + NATIVE)[2]).start)


def _clear_pages(shadow: Shadow, first: int, count: int) -> None:
    for number in range(first, first + count):
        shadow.lazy_part.page_marks[number >> 6] |= 1 << (number & 63)
    for column in range(shadow.node.list_columns):
        size = shadow.node.column_sizes[column] * PAGE
        c.memset(Owner(list_owners(shadow)[column]).start + first * size, 0, count * size)


def _open_pages(thread: Thread, shadow: Shadow) -> int:
    """Give an empty list columns that count no references, since most of their rows are unset."""
    header = Words(twin_of(shadow).start)
    capacity = shadow.lazy_part.page_count << PAGE_SHIFT
    for column in range(shadow.node.list_columns):
        owner = allocate_alone(thread, capacity * shadow.node.column_sizes[column], False)
        if not owner:
            c.PyErr_NoMemory()
            return False
        release(thread, list_owners(shadow)[column])
        list_owners(shadow)[column] = owner
        header[FIRST_COLUMN + column] = owner.start
    header[LENGTH] = shadow.first_item + item_count(shadow)
    header[CAPACITY] = capacity
    _clear_pages(shadow, shadow.first_item >> PAGE_SHIFT, 1)
    return True


def complete(shadow: Shadow) -> None:
    shadow.progress = FILLED
    shadow.home.incomplete -= 1


def item_count(shadow: Shadow) -> Any:
    node = shadow.node
    has_items = node.column_count > node.field_count
    return has_items and c.PyList_Size(shadow.old_values[node.field_count])


def build_twins(thread: Thread, graph: Graph, first: Shadow) -> int:
    """Make and fill the native objects from this one on. Return 0 if a Python error is set."""
    shadow = first
    while shadow:
        if not shadow.paged_list and not _make(thread, shadow):
            return False
        shadow = shadow.next_shadow
    for rank in range(graph.plan.last_rank + 1):
        shadow = first
        while shadow:
            if shadow.node.rank == rank and shadow.progress == READ:
                if not operate(thread, shadow, FILL, item_count(shadow)):
                    return False
                shadow.progress = PARTIAL if shadow.lazy_part else FILLED
            shadow = shadow.next_shadow
    return True


def _make(thread: Thread, shadow: Shadow) -> int:
    if not operate(thread, shadow, MAKE, not shadow.lazy_part and item_count(shadow)):
        return False
    attach(shadow)
    return not shadow.first_item or _open_pages(thread, shadow)


def release_twins(thread: Thread, graph: Graph) -> None:
    """Drop the shadows' references to their native objects."""
    detach_all(graph)
    shadow = graph.first_shadow if graph.incomplete else Shadow(0)
    while shadow:
        whole = shadow.paged_list or shadow
        for column in range(shadow.node.list_columns if whole.progress == PARTIAL else 0):
            if shadow.node.counted_columns[column]:
                rows = Owner(list_owners(whole)[column]).start + shadow.first_item * WORD
                release_all(thread, Words(rows), shadow.paged_rows)
        shadow = shadow.next_shadow
    shadow = graph.first_shadow
    while shadow:
        for index in range(shadow.node.native_words if shadow.progress else 0):
            if shadow.node.owner_mask >> index & 1 and not shadow.paged_list:
                release(thread, Words(shadow + NATIVE)[index])
        shadow = shadow.next_shadow
