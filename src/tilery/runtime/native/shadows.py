"""The records by which mutable objects cross the boundary. `abi/crossing.py` has the plan."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tilery.abi.native.language import WORD, Record, Words, c, machine
from tilery.abi.native.records import Converter, Holdings, Owner
from tilery.runtime.native.records import Invocation, Thread

MAKE, FILL, DUMP, EMPTY = range(4)  # These are the values of `crossing.Operation`.
# A shadow goes through these steps. An object that compiled code has made stays at the first.
EXPORTED, MET, READ, PARTIAL, FILLED = range(5)
# These are the outcomes of loading more, or of loading again.
CANNOT_FOLLOW, FOLLOWED, FAILED = range(3)
PAGE_SHIFT = 4
PAGE = 1 << PAGE_SHIFT  # A lazy list is loaded by so many items.
FIRST_ARENA_WORDS = 256  # So much of a call's arena is on the stack.
LEAST_CHUNK, LARGEST_CHUNK = 4 << 10, 1 << 20
FIRST_BUCKETS = 16
GOLDEN = -0x61C8864680B583EB


class Plan(Record):
    """What the nodes of one entry have in common."""

    serve: Callable[[Thread, Words, int], int]  # This is the program's crossing function.
    missing: int  # This is the class `Missing`.
    number_class: int  # This is `np.number`.
    deleted_key: int  # A set has this object in the slots of its deleted keys.
    conflict: int  # This is the message of the error for an update that would be lost.
    module_key: int  # Only a module's dict has this key.
    make_undone: int  # It gives a `CallUndone`, or is 0 if a conflict cannot undo the call.
    find_onlooker: int  # This is the function in `runtime.onlookers`.
    handler_inspection: int  # This is a `signal_handlers.Inspection`.
    last_rank: int
    has_writes: int
    has_views: int  # Some column may emit a view.
    probes: Words  # These are the converters of the keys that the program looks for.
    plan_key: int  # An object has its ticket for this plan under this key. See `replicas`.
    plan_owner: int  # This object keeps the records alive.
    # The core of the library calls these routines, which are loaded after it.
    open_graph: Callable[..., int]
    read_objects: Callable[..., int]
    claim_namespace: Callable[..., int]
    build_twins: Callable[..., int]
    write_changes: Callable[..., int]
    give_way: Callable[..., int]
    check_onlookers: Callable[..., int]
    meets_handler: Callable[..., int]
    release_twins: Callable[..., int]
    close_graph: Callable[..., int]


class Column(Record):
    column_key: int  # This is a field's name.
    incoming: Converter  # It is 0 if the column is not copied in.
    outgoing: Converter
    read_field: Callable[[int, int], int]  # It returns a new reference, or 0.
    is_assigned: int
    write_field: Any  # It takes the object, the key and the value, which is 0 to delete.


class Node(Record):
    plan: Plan
    node_class: int
    first_operation: int
    # Objects of a lower rank are filled first, since the keys of a table must be complete.
    rank: int
    native_words: int
    owner_mask: int  # It has a bit for each word of a reference that is counted.
    field_count: int
    column_count: int  # The columns of items follow the fields.
    columns: Words
    field_words: int  # These are the sizes of the rows, with their scratch space.
    item_words: int
    is_written: int
    is_copied: int
    has_names: Any  # If it is not 0, it tests an object's names against `all_names`.
    all_names: int
    read_items: Callable[[Shadow], int]
    write_items: Callable[[Shadow], int]
    new_object: int  # This is the class's `__new__`.
    helper: int  # This is a method that `write_items` calls.
    has_own_dict: int
    is_lazy: int
    is_refilled: int
    expects_small: int
    needless_items: int  # So many items of large containers have been copied all the same.
    list_columns: int
    column_sizes: Words
    counted_columns: Words
    # These concern the nodes of `Replicated` objects.
    may_be_replicated: int
    outdates_replicas: int  # The program may change the items.
    leads_to_lazy: int
    is_root: int


class LazyPart(Record):
    """What a large container needs while it is loaded on demand. See `on_demand`."""

    unloaded_parts: int  # These are pages or keys.
    part_requests: int
    first_size: int  # A table's original had so many keys.
    page_count: int  # It includes spare pages, to which the list may grow.
    last_run: int  # So many pages were loaded for the latest request.
    page_marks: Words  # There is a bit for each page that is loaded.
    sought_keys: int  # This dict gives what the original had for each key.
    key_log: int  # This list has keys, each followed by whether it was added or removed.


class Shadow(Record):
    """A Python object and its native twin, whose slots follow this record.

    While the record lasts, `returned_as` of the twin's first owner points to it.
    """

    references: int  # It is negative, so that the record can stand for an `Owner`.
    original: int
    node: Node
    next_shadow: Shadow
    progress: int
    # These have a reference for each column: a field's value, or a list of the items. An object
    # that compiled code has made has no old values.
    old_values: Words
    new_values: Words
    emitted_fields: int  # So many positions follow the new values: the order of their emission.
    field_row: Words
    item_rows: int
    home: Graph
    hidden: int  # This was the owner's `returned_as`.
    lazy_part: LazyPart
    first_item: int  # A lazy list has only its last items, from this one on.
    paged_list: Shadow  # If it is not 0, this is a run of that list's pages.
    paged_rows: int  # The list's own shadow has one page.


NATIVE = Shadow.WORDS * WORD


class Graph(Record):
    """The shadows of one call, or the objects that one `HostCall` is given."""

    plan: Plan
    first_shadow: Shadow
    last_link: Words
    unvisited: Words  # This is the link to the first shadow that is still to be read or dumped.
    buckets: Words  # They find a shadow by its original.
    bucket_mask: int
    shadow_count: int
    arena: int
    arena_end: int
    arena_chunk: Words  # Its first word links it to the one before.
    arena_bytes: int
    stage: int
    dumping: Shadow  # Compiled code is emitting this one's contents.
    holdings: Holdings
    incomplete: int  # So many shadows have parts that are not loaded.
    logging: int  # So many have a log of keys.
    early_structs: int  # So many lazy structs have been loaded ahead of any request.
    struct_loads: int
    next_burst: int  # After so many loads, more are made at once, from this shadow on.
    burst_start: Shadow
    served_entry: int
    replica: int  # If it is not 0, the graph is this `Replica`'s, and loads nothing on demand.
    held_replicas: Shadow


def open_graph(graph: Graph, plan: Plan, arena: Words) -> None:
    c.memset(graph, 0, Graph.WORDS * WORD)
    graph.plan = plan
    graph.last_link = Words(machine.address(graph.first_shadow))
    graph.unvisited = graph.last_link
    graph.arena = arena
    graph.arena_end = arena + FIRST_ARENA_WORDS * WORD


def copy_counter() -> Words:
    return machine.static(1)


def take_words(graph: Graph, count: int) -> Words:
    """Return zeroed memory that lasts as long as the graph, or 0."""
    size = count * WORD
    if graph.arena + size > graph.arena_end:
        total = graph.arena_bytes if graph.arena_bytes < LARGEST_CHUNK else LARGEST_CHUNK
        total += LEAST_CHUNK + size
        chunk = Words(c.malloc(total))
        if not chunk:
            return chunk
        chunk[0] = graph.arena_chunk
        graph.arena_chunk = chunk
        graph.arena = chunk + WORD
        graph.arena_end = chunk + total
        graph.arena_bytes += total
    words = Words(graph.arena)
    graph.arena += size
    c.memset(words, 0, size)
    return words


def add_shadow(graph: Graph, node: Node, original: int) -> Shadow:
    """Return a record for an object, which holds a reference to it. Or return 0."""
    shadow = Shadow(take_words(graph, Shadow.WORDS + node.native_words))
    if shadow:
        c.Py_IncRef(original)
        shadow.references = -1
        shadow.original = original
        shadow.node = node
        shadow.home = graph
        graph.last_link[0] = shadow
        graph.last_link = Words(machine.address(shadow.next_shadow))
    return shadow


def bucket_of(graph: Graph, original: int) -> Words:
    """Return the bucket that has an object's shadow, or where that belongs. Or return 0."""
    if 2 * graph.shadow_count >= graph.bucket_mask and not _grow_buckets(graph):
        return Words(0)
    index = (original * GOLDEN) >> 32
    while True:
        bucket = Words(graph.buckets + (index & graph.bucket_mask) * WORD)
        if not bucket[0] or Shadow(bucket[0]).original == original:
            return bucket
        index += 1


def _grow_buckets(graph: Graph) -> int:
    old = graph.buckets
    old_count = old and graph.bucket_mask + 1
    count = 4 * old_count or FIRST_BUCKETS
    buckets = take_words(graph, count)
    if buckets:
        graph.buckets = buckets
        graph.bucket_mask = count - 1
        for index in range(old_count):
            if old[index]:
                bucket_of(graph, Shadow(old[index]).original)[0] = old[index]
    return buckets


def twin_of(shadow: Shadow) -> Owner:
    return Owner(Words(shadow + NATIVE)[0])


def attach(shadow: Shadow) -> None:
    """Make a record the one that its twin leads to."""
    shadow.hidden = twin_of(shadow).returned_as
    twin_of(shadow).returned_as = shadow


def detach_all(graph: Graph) -> None:
    shadow = graph.first_shadow
    while shadow:
        if twin_of(shadow) and not shadow.paged_list:
            twin_of(shadow).returned_as = shadow.hidden
        shadow = shadow.next_shadow


def close_graph(graph: Graph) -> None:
    """Drop the references to Python's objects, and free the records."""
    shadow = graph.first_shadow
    while shadow:
        drop_values(shadow, shadow.old_values)
        drop_values(shadow, shadow.new_values)
        c.Py_DecRef(shadow.original)
        if shadow.lazy_part:
            c.Py_DecRef(shadow.lazy_part.sought_keys)
            c.Py_DecRef(shadow.lazy_part.key_log)
        shadow = shadow.next_shadow
    while graph.arena_chunk:
        chunk = graph.arena_chunk
        graph.arena_chunk = chunk[0]
        c.free(chunk)


def drop_values(shadow: Shadow, values: Words) -> None:
    for index in range(shadow.node.column_count if values else 0):
        c.Py_DecRef(values[index])
        values[index] = 0


def operate(thread: Thread, shadow: Shadow, operation: int, count: int) -> int:
    """Run the crossing function under the GIL. Return 0 if that leaves a Python error set.

    It gets an `Invocation` of its own, since the call's may have been stopped.
    """
    node = shadow.node
    inputs = machine.stack(7)
    inputs[0] = node.first_operation + operation
    inputs[1] = shadow
    inputs[2] = shadow.field_row
    inputs[3] = shadow.item_rows
    inputs[4] = node.item_words * WORD
    inputs[5] = count
    inputs[6] = shadow.first_item
    outer = thread.call
    call = Invocation(machine.stack(Invocation.WORDS))
    c.memcpy(call, outer, Invocation.WORDS * WORD)
    call.stopped = 0
    call.is_crossing = True
    thread.call = call
    succeeded = node.plan.serve(thread, inputs, 0)
    thread.call = outer
    if not succeeded:
        c.PyErr_Restore(call.error_type, call.error_value, call.error_traceback)
    return succeeded
