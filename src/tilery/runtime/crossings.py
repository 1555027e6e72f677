"""Describes an entry's `Crossing` to the run-time library, in the records of `native.shadows`."""

from __future__ import annotations

import ctypes
import gc
import signal
import sys
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cache, partial
from types import MemberDescriptorType

import numpy as np

from tilery.abi.crossing import (
    MODULE_KEY,
    Column,
    Crossing,
    Kind,
    Node,
    Operation,
    OuterVariable,
    Replicated,
    allocator_of,
    is_twister,
)
from tilery.abi.introspection import class_member
from tilery.abi.models.arrays import ArraySig, ViewSig
from tilery.abi.models.choices import ChoiceSig
from tilery.abi.models.constants import ConstantSig
from tilery.abi.models.objects import ExportSig, Missing, ObjectSig, ShadowSig
from tilery.abi.models.scalars import ScalarSig
from tilery.abi.models.texts import TextSig
from tilery.abi.models.times import TimeSig
from tilery.abi.models.tuples import TupleSig
from tilery.abi.native.language import OFFSETS, WORD
from tilery.abi.native.records import Converter
from tilery.abi.native.writer import RecordWriter, RuntimeFunction
from tilery.abi.signature import Sig, all_parts, converters, slots_of
from tilery.errors import CallUndone, UnsupportedValueError
from tilery.ir.types import OWNER
from tilery.runtime.artifact import Failure
from tilery.runtime.linker import python_address
from tilery.runtime.native import (
    conflicts,
    containers,
    copy_in,
    copy_out,
    replicas,
    shadows,
    signal_handlers,
    twisters,
)
from tilery.runtime.onlookers import find_onlooker

_Access = tuple[int | RuntimeFunction, int | RuntimeFunction]  # These read and write.

_CONFLICT = (
    "another thread has changed an object while a compiled call was changing it too; "
    "guard it with a lock"
)
_IN_USE = "other code uses an object that this call changes"
_make_undone = partial(CallUndone, Failure(UnsupportedValueError, _IN_USE, (), None))
# What these match stays the same for as long as their object lives.
_LASTING = (ArraySig, ChoiceSig, ConstantSig, ScalarSig, ShadowSig, TextSig, TimeSig, TupleSig)
_ENDING_NAMES = frozenset({"exit", "_exit", "quit", "abort", "kill", "raise_signal", "fail"})
_SETS = (Kind.SET, Kind.FROZEN_SET)
_ITEMS: dict[Kind, _Access] = {
    Kind.LIST: (containers.read_sequence, containers.write_list),
    Kind.DEQUE: (containers.read_sequence, containers.write_deque),
    Kind.DICT: (containers.read_dict, containers.write_dict),
    **dict.fromkeys(_SETS, (containers.read_sequence, containers.write_set)),
}
_OF_TWISTER: dict[str, _Access] = {
    "_position": (twisters.read_position, twisters.write_position),
    "_words": (twisters.read_words, twisters.write_words),
}


def _inspection(writer: RecordWriter) -> int:
    return writer.record(
        signal_handlers.Inspection,
        get_handler=writer.object(vars(signal)["_signal"].getsignal),
        get_referents=writer.object(gc.get_referents),
        names_key=writer.object("co_names"),
        file_key=writer.object("co_filename"),
        library_mark=writer.object("-packages"),
        ending_names=writer.object(_ENDING_NAMES),
    )


class CrossingWriter:
    """Writes the nodes, and from then on gives `writer` the converters of references to them."""

    def __init__(self, writer: RecordWriter, crossing: Crossing, function: int) -> None:
        self._writer, self._crossing = writer, crossing
        self._roots = dict(crossing.roots)
        ranks = [self._rank(node) for node in crossing.nodes]
        self.has_views = any(isinstance(x, ViewSig) for n in crossing.nodes for x in _sigs_in(n))
        has_writes = any(node.is_written for node in crossing.nodes)
        has_replicas = any(issubclass(node.cls, Replicated) for node in crossing.nodes)
        self.plan = writer.record(
            shadows.Plan,
            serve=function,
            missing=writer.object(Missing),
            number_class=writer.object(np.number),
            deleted_key=_deleted_key(),
            conflict=writer.object(_CONFLICT),
            module_key=writer.object(MODULE_KEY),
            make_undone=writer.object(_make_undone) if crossing.may_give_way else 0,
            find_onlooker=writer.object(find_onlooker),
            handler_inspection=has_writes and _inspection(writer),
            last_rank=max(ranks),
            has_writes=has_writes,
            has_views=self.has_views,
            probes=writer.words(sig.converter(writer, 0) for sig in crossing.probes),
            plan_key=writer.object(id(writer)),
            plan_owner=id(writer),
            open_graph=shadows.open_graph,
            read_objects=copy_in.read_objects,
            claim_namespace=copy_in.claim_namespace,
            build_twins=copy_in.build_twins,
            write_changes=copy_out.write_changes,
            give_way=conflicts.give_way,
            check_onlookers=conflicts.check_onlookers,
            meets_handler=signal_handlers.meets_handler,
            release_twins=replicas.release_with_replicas if has_replicas else copy_in.release_twins,
            close_graph=replicas.close_with_replicas if has_replicas else shadows.close_graph,
        )
        # The nodes refer to each other, so each has its address before it is written.
        self._addresses = [writer.record(shadows.Node) for _ in crossing.nodes]
        writer.reference = self._reference
        for number, (node, rank) in enumerate(zip(crossing.nodes, ranks, strict=True)):
            written = self._node(number, node, rank)
            ctypes.memmove(self._addresses[number], written, shadows.Node.WORDS * WORD)

    def _reference(self, sig: Sig, slot: int) -> int:
        assert isinstance(sig, ObjectSig | ShadowSig | ExportSig)
        number = (
            self._roots[slot] if isinstance(sig, ObjectSig) else self._crossing.numbers[sig.number]
        )
        is_replicated = issubclass(self._crossing.nodes[number].cls, Replicated)
        return self._writer.record(
            Converter,
            match=replicas.match_replicated if is_replicated else copy_in.match_reference,
            box=copy_out.box_reference,
            slot=slot,
            constant=self._addresses[number],
        )

    def _rank(self, node: Node) -> int:
        """Return 0, or for a hash table more than the rank of all that its keys may hold."""
        if node.kind not in (Kind.DICT, *_SETS):
            return 0
        reached = self._reached(_sigs_of(node.items[:1]))
        return 1 + sum(inner.kind is Kind.FROZEN_SET for inner in reached)

    def _reached(self, sigs: Iterator[Sig]) -> list[Node]:
        reached = self._links(sigs)
        for inner in reached:
            reached += [x for x in self._links(_sigs_in(inner)) if x not in reached]
        return reached

    def _replication(self, number: int, node: Node) -> dict[str, bool]:
        """Return the fields of a node's record that say what becomes of its objects' replicas."""
        if not issubclass(node.cls, Replicated):
            return {}
        reached = [node, *self._reached(_sigs_in(node))]
        may_last = not (self._crossing.may_wait or self._writer.moves_arrays)
        return {
            "may_be_replicated": may_last and all(map(self._may_be_in_replica, reached)),
            "outdates_replicas": any(x.is_written for x in self._links(_sigs_in(node))),
            "leads_to_lazy": any(x.is_lazy or x.expects_small for x in reached),
            "is_root": number in self._roots.values(),
        }

    def _may_be_in_replica(self, node: Node) -> bool:
        """Return whether the program only reads it, and it holds nothing that may change unseen."""
        accepted = [x.accepted for x in (*node.fields, *node.items) if x.accepted]
        sigs = [part for sig in accepted for part in (sig, *all_parts(sig))]
        if node.is_written or node.is_copied or not all(isinstance(x, _LASTING) for x in sigs):
            return False
        if issubclass(node.cls, Replicated):
            return node.cls.__del__ is Replicated.__del__
        is_plain = node.kind in (Kind.LIST, Kind.DICT, Kind.RECORD, Kind.SET)
        return is_plain and all(issubclass(x.cls, Replicated) for x in self._links(iter(sigs)))

    def _links(self, sigs: Iterator[Sig]) -> list[Node]:
        numbers = {
            self._crossing.numbers[x.number] for x in sigs if isinstance(x, ShadowSig | ExportSig)
        }
        return [self._crossing.nodes[number] for number in sorted(numbers)]

    def _node(self, number: int, node: Node, rank: int) -> int:
        writer = self._writer
        fields, field_words = self._columns(node.fields, [_access(node, x) for x in node.fields])
        items, item_words = self._columns(node.items, [(0, 0)] * len(node.items))
        read_items, write_items = _ITEMS.get(node.kind, (0, 0))
        is_record = node.kind is Kind.RECORD
        has_names = containers.has_just_keys if is_record else containers.has_only_attributes
        helper = deque.__init__ if node.kind is Kind.DEQUE else getattr(node.cls, "clear", None)
        return writer.record(
            shadows.Node,
            plan=self.plan,
            node_class=writer.object(node.cls),
            first_operation=number * len(Operation),
            rank=rank,
            native_words=len(node.slots),
            owner_mask=sum(1 << n for n, type_ in enumerate(node.slots) if type_ == OWNER),
            field_count=len(fields),
            column_count=len(fields) + len(items),
            columns=writer.words(fields + items),
            field_words=field_words,
            item_words=item_words,
            is_written=node.is_written,
            is_copied=node.is_copied,
            has_names=0 if node.all_names is None else has_names,
            all_names=writer.object(node.all_names),
            read_items=containers.read_set_table if node.kind in _SETS and fields else read_items,
            write_items=write_items,
            new_object=writer.object(allocator_of(node.cls)),
            helper=writer.object(helper),
            has_own_dict=node.kind is Kind.INSTANCE and node.cls.__dictoffset__ != 0,
            is_lazy=node.is_lazy,
            is_refilled=node.is_refilled,
            expects_small=node.expects_small,
            list_columns=len(node.list_columns),
            column_sizes=writer.words(type_.size for type_ in node.list_columns),
            counted_columns=writer.words(type_ == OWNER for type_ in node.list_columns),
            **self._replication(number, node),
        )

    def _columns(
        self, columns: Sequence[Column], access: Sequence[_Access]
    ) -> tuple[list[int], int]:
        """Write columns that share a row. Return them, and the size of the row."""
        writer = self._writer
        accepted = [column.accepted for column in columns if column.accepted]
        outer, writer.row_words = writer.row_words, len(slots_of(accepted))
        incoming, row_words = iter(converters(writer, accepted, 0)), writer.row_words
        records = [
            writer.record(
                shadows.Column,
                column_key=writer.object(sys.intern(column.name)),
                incoming=next(incoming) if column.accepted else 0,
                outgoing=column.emitted.converter(writer, 0) if column.emitted else 0,
                read_field=read,
                write_field=write,
                is_assigned=column.is_assigned,
            )
            for column, (read, write) in zip(columns, access, strict=True)
        ]
        writer.row_words = outer
        return records, row_words


def _access(node: Node, field: Column) -> _Access:
    get, set_ = map(python_address, ("PyObject_GenericGetAttr", "PyObject_GenericSetAttr"))
    if node.cls is OuterVariable:
        return containers.read_variable, containers.write_variable
    if node.kind is Kind.RECORD:
        return containers.read_entry, python_address("PyDict_SetItem")
    if node.kind in _SETS:
        return (containers.read_slot_count, containers.read_finger)[node.fields.index(field)], 0
    if node.kind is Kind.DEQUE:
        return get, 0
    if is_twister(node.cls) and field.name in _OF_TWISTER:
        return _OF_TWISTER[field.name]
    is_slot = type(class_member(node.cls, field.name)) is MemberDescriptorType
    return get if is_slot else containers.read_attribute, set_


def _sigs_in(node: Node) -> Iterator[Sig]:
    return _sigs_of((*node.fields, *node.items))


def _sigs_of(columns: Sequence[Column]) -> Iterator[Sig]:
    for column in columns:
        for sig in filter(None, (column.accepted, column.emitted)):
            yield from (sig, *all_parts(sig))


@cache
def _deleted_key() -> int:
    """Return the address of the object that CPython leaves in a set in place of a deleted key."""
    probe = {0}
    probe.remove(0)
    table = ctypes.c_int64.from_address(id(probe) + OFFSETS["set_table"]).value
    return ctypes.c_int64.from_address(table).value
