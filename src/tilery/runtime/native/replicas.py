"""Keeps the shadows of a container from call to call, if the program only reads them.

A *replica* is a graph with a heap of its own. It has a `Replicated` object, and all that it holds.
Its blocks count no references, so calls on several threads may share them. An object is in at most
one replica of each plan, where every call of that plan finds its shadow.

Each member has the replica's *ticket*: a list that holds it in a capsule, and that any change to a
member empties. A call holds the capsule itself.
"""

from __future__ import annotations

from typing import Any

from tilery.abi.native.language import WORD, Record, Words, c, machine
from tilery.abi.native.records import Converter, Holdings, Object, Owner
from tilery.runtime.native.calls import start_call
from tilery.runtime.native.copy_in import build_twins, match_reference, read_objects, release_twins
from tilery.runtime.native.heap import Heap, free_chunks
from tilery.runtime.native.memory import end_memory, free_spares
from tilery.runtime.native.records import EntryPoint, Invocation, Thread
from tilery.runtime.native.shadows import (
    FIRST_ARENA_WORDS,
    NATIVE,
    Graph,
    Node,
    Plan,
    Shadow,
    bucket_of,
    close_graph,
    copy_counter,
    open_graph,
    take_words,
)

# These are the slots of a `Replicated`.
TICKETS, DEBT, ITEMS = range(3)
MOST_PLANS = 16  # An object has no more replicas than this.
FEW_ITEMS = 64  # A shorter container gets a replica of its own only if it is an argument.
CALL_SHIFT = 4  # A call that loads on demand costs as much as copying 16 items.


class Replica(Record):
    """Its graph and its first arena follow this record."""

    root_object: int  # This reference is borrowed. The object empties the ticket before it dies.
    replica_heap: Heap
    lone_blocks: Owner  # These lie outside the heap, and `next_spare` links them.
    records_owner: int  # It keeps the plan alive.
    # These are set only while it is being built.
    own_ticket: int
    calling_graph: Graph


GRAPH = Replica.WORDS * WORD
HOLDINGS = GRAPH + Graph.WORDS * WORD
ARENA = HOLDINGS + Holdings.WORDS * WORD


def match_replicated(converter: Converter, value: Object, slots: Words, kept: Holdings) -> int:
    """Do as `match_reference`, but find the shadow in a replica if there is or should be one."""
    node = Node(converter.constant)
    graph = Graph(kept.graph)
    if value.ob_type != node.node_class:
        return False
    ticket = _ticket_of(value, node.plan)
    if graph.replica:
        is_member = ticket == Replica(graph.replica).own_ticket
        if not (is_member or _admit(Replica(graph.replica), value, ticket)):
            return False
    elif ticket == c._Py_TrueStruct:
        if node.may_be_replicated and not _has_shadow(graph, value) and _is_paid(value):
            return _build(converter, value, slots, kept) or match_reference(
                converter, value, slots, kept
            )
    elif _replica_in(ticket):
        replica = _replica_in(ticket)
        bucket = Words(not replica.own_ticket and bucket_of(Graph(replica + GRAPH), value))
        if bucket and Shadow(bucket[0]).node == node:
            slots[converter.slot] = bucket[0]
            return _hold(graph, c.PyList_GetItem(ticket, 0))
        if _has_shadow(graph, replica):  # One object cannot belong to two nodes.
            kept.is_surprised = True
            return False
        _empty(ticket)
    return match_reference(converter, value, slots, kept)


def _slot(value: int, index: int) -> Words:
    return Words(value + Object.WORDS * WORD + index * WORD)


def _ticket_of(value: int, plan: Plan) -> Any:
    """Return an object's ticket; or True if the plan has had it as it is now; or else 0."""
    tickets = _slot(value, TICKETS)[0]
    return tickets and tickets != c._Py_NoneStruct and c.PyDict_GetItem(tickets, plan.plan_key)


def _replica_in(ticket: int) -> Replica:
    is_valid = ticket and ticket != c._Py_TrueStruct and c.PyList_Size(ticket)
    return Replica(is_valid and c.PyCapsule_GetPointer(c.PyList_GetItem(ticket, 0), 0))


def _empty(ticket: int) -> None:
    if ticket != c._Py_TrueStruct:
        c.Py_IncRef(ticket)  # The replica may hold the last member that has it.
        c.PyList_SetSlice(ticket, 0, 1, 0)
        c.Py_DecRef(ticket)


def _forget_replicas(value: int) -> None:
    """Do as `Replicated._note_change`."""
    tickets = _slot(value, TICKETS)[0]
    if tickets and tickets != c._Py_NoneStruct:
        c.Py_IncRef(c._Py_NoneStruct)
        _slot(value, TICKETS)[0] = c._Py_NoneStruct
        cursor = machine.stack(2)
        cursor[0] = 0
        while machine.int32(c.PyDict_Next(tickets, cursor, 0, cursor + WORD)):
            _empty(cursor[1])
        c.Py_DecRef(tickets)
        _call_in_debt(value)


def _give_ticket(value: int, plan: Plan, ticket: int) -> int:
    """Return whether that was done. No Python error is left set."""
    place = _slot(value, TICKETS)
    if place[0] and place[0] != c._Py_NoneStruct and c.PyDict_Size(place[0]) > MOST_PLANS:
        _forget_replicas(value)
    if not place[0] or place[0] == c._Py_NoneStruct:
        made = c.PyDict_New()  # A finaliser may run, and give it one meanwhile.
        if not place[0] or place[0] == c._Py_NoneStruct:
            c.Py_DecRef(place[0])
            place[0] = made
        else:
            c.Py_DecRef(made)
    old = _ticket_of(value, plan)
    is_free = place[0] and not _replica_in(old)
    succeeded = is_free and not machine.int32(c.PyDict_SetItem(place[0], plan.plan_key, ticket))
    c.PyErr_Clear()
    return succeeded


def _has_shadow(graph: Graph, key: int) -> Any:
    """Return whether a call has its own shadow of an object, or holds a replica."""
    bucket = Words(graph.shadow_count and bucket_of(graph, key))
    return bucket[0] if bucket else graph.shadow_count


def _hold(graph: Graph, capsule: int) -> int:
    """Keep a replica until a call ends. Its bucket gets a record that has no node."""
    replica = Replica(c.PyCapsule_GetPointer(capsule, 0))
    bucket = bucket_of(graph, replica)
    if not bucket or bucket[0]:
        return bucket
    claim = Shadow(take_words(graph, Shadow.WORDS))
    if claim:
        bucket[0] = claim
        graph.shadow_count += 1
        claim.original = replica
        claim.hidden = capsule
        claim.next_shadow = graph.held_replicas
        graph.held_replicas = claim
        c.Py_IncRef(capsule)
        c.Py_IncRef(replica.root_object)
    return claim


def close_with_replicas(graph: Graph) -> None:
    claim = graph.held_replicas
    while claim:
        root = Replica(claim.original).root_object
        c.Py_DecRef(claim.hidden)
        c.Py_DecRef(root)
        claim = claim.next_shadow
    close_graph(graph)


def release_with_replicas(thread: Thread, graph: Graph) -> None:
    """Do as `release_twins`. Note what the call may have changed, and what it has only read."""
    release_twins(thread, graph)
    shadow = graph.first_shadow
    while shadow:
        node = shadow.node
        if node.outdates_replicas:
            _forget_replicas(shadow.original)
        elif node.may_be_replicated and not c.PyErr_Occurred():
            _note_use(shadow.original, node)
        shadow = shadow.next_shadow


# A replica must pay for itself, where the other way is to load items on demand. So an object's
# *debt* is the cost of its last replica, in calls. It is positive while that lasts. It then turns
# negative, and each call without a replica pays some of it.


def _debt_of(value: int) -> Any:
    debt = _slot(value, DEBT)[0]
    return debt and c.PyLong_AsLongLong(debt)


def _set_debt(value: int, debt: int) -> None:
    old = _slot(value, DEBT)[0]
    _slot(value, DEBT)[0] = c.PyLong_FromLongLong(debt)
    c.Py_DecRef(old)


def _is_paid(value: int) -> int:
    is_paid: int = _debt_of(value) >= 0
    return is_paid


def _call_in_debt(value: int) -> None:
    if _debt_of(value) > 0:
        _set_debt(value, -_debt_of(value))


def _note_use(value: int, node: Node) -> None:
    """Have the next call make a replica, unless the object has changed by then."""
    count = c.PyObject_Size(_slot(value, ITEMS)[0])
    ticket = _ticket_of(value, node.plan)
    if (node.is_root or count >= FEW_ITEMS) and not _replica_in(ticket):
        if ticket != c._Py_TrueStruct:
            _give_ticket(value, node.plan, c._Py_TrueStruct)
        if ticket and ticket != c._Py_TrueStruct:  # Another member has changed.
            _call_in_debt(value)
        if not _is_paid(value):
            debt = _debt_of(value) + 1 + (0 if node.leads_to_lazy else count >> CALL_SHIFT)
            _set_debt(value, debt if debt < 0 else 0)


def _admit(replica: Replica, value: int, ticket: int) -> int:
    """Make an object a member, unless the call has a shadow of it already."""
    other = _replica_in(ticket)
    if _has_shadow(replica.calling_graph, value):
        return False
    if other and _has_shadow(replica.calling_graph, other):
        return False
    if other:
        _empty(ticket)
    return _give_ticket(value, replica.calling_graph.plan, replica.own_ticket)


def _build(converter: Converter, value: Object, slots: Words, kept: Holdings) -> int:
    """Give an object a replica, and the call its shadow. Return whether that was done."""
    node = Node(converter.constant)
    replica = Replica(c.calloc(ARENA + FIRST_ARENA_WORDS * WORD, 1))
    capsule = replica and c.PyCapsule_New(replica, 0, _close_replica)
    if not capsule:
        c.free(replica)
        c.PyErr_Clear()
        return False
    graph = Graph(replica + GRAPH)
    open_graph(graph, node.plan, Words(replica + ARENA))
    graph.replica = replica
    graph.holdings = Holdings(replica + HOLDINGS)
    graph.holdings.graph = graph
    replica.records_owner = node.plan.plan_owner
    c.Py_IncRef(replica.records_owner)
    replica.calling_graph = Graph(kept.graph)
    ticket = c.PyList_New(0)
    replica.own_ticket = ticket
    before = copy_counter()[0]
    is_built = ticket and not machine.int32(c.PyList_Append(ticket, capsule))
    is_built = is_built and match_replicated(converter, value, slots, graph.holdings)
    if is_built:
        replica.root_object = value
        c.Py_DecRef(value)
    # Each call must compare the arrays that lie in maps of files with its other arguments.
    is_built = is_built and read_objects(graph) and not graph.holdings.mapped
    is_built = is_built and _make_twins(replica) and _hold(replica.calling_graph, capsule)
    c.PyErr_Clear()
    cost = (copy_counter()[0] - before) >> CALL_SHIFT
    if not is_built:
        _set_debt(value, -4 * cost - FEW_ITEMS)
    elif node.leads_to_lazy:
        _set_debt(value, cost)
    if ticket and not is_built:
        _empty(ticket)
    replica.own_ticket = 0
    c.Py_DecRef(ticket)
    c.Py_DecRef(capsule)
    return is_built


def _make_twins(replica: Replica) -> int:
    """Make the native objects, as a call of its own would, and take over its memory."""
    graph = Graph(replica + GRAPH)
    entry = EntryPoint(replica.calling_graph.served_entry)
    inputs = machine.stack(entry.input_words + 1)
    c.memset(inputs, 0, (entry.input_words + 1) * WORD)
    call = Invocation(machine.stack(Invocation.WORDS))
    thread = Thread(machine.stack(Thread.WORDS))
    start_call(call, thread, entry, Words(inputs + WORD))
    if not build_twins(thread, graph, graph.first_shadow):
        release_twins(thread, graph)
        end_memory(thread)
        return False
    free_spares(thread)
    replica.replica_heap = Heap(thread.heap)
    shadow = graph.first_shadow
    while shadow:
        for index in range(shadow.node.native_words):
            if shadow.node.owner_mask >> index & 1:
                _stop_counting(replica, Words(shadow + NATIVE)[index])
        shadow = shadow.next_shadow
    return True


def _stop_counting(replica: Replica, owner: Owner) -> None:
    """It recurses only as deeply as the types of the containers are nested."""
    if owner and owner.references > 0:
        owner.references = -1
        if owner.allocation:
            owner.next_spare = replica.lone_blocks
            replica.lone_blocks = owner
        for index in range(owner.held_owners):
            _stop_counting(replica, Words(owner.start)[index])


def _close_replica(capsule: int) -> None:
    replica = Replica(c.PyCapsule_GetPointer(capsule, 0))
    graph = Graph(replica + GRAPH)
    while replica.lone_blocks:
        owner = replica.lone_blocks
        replica.lone_blocks = owner.next_spare
        c.free(owner.allocation)
    if replica.replica_heap:
        free_chunks(replica.replica_heap)
    if replica.root_object:
        graph.first_shadow.original = 0
    close_graph(graph)
    c.Py_DecRef(graph.holdings.kept_objects)
    c.Py_DecRef(replica.records_owner)
    c.free(replica)
