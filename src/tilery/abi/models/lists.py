"""Lists, which cross the boundary as a copy: a table that has a row of slots for each item.

The slots are three owners, the table's address, its number of rows, the size of a row in bytes, and
the address of the caller's list if it is a copy of one. The first two owners of a result keep the
table and the items alive. The third is the list's header, if the result may hold the list twice. An
argument has no owners, since the call holds all that it needs.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from tilery.abi.models.arrays import ArraySig
from tilery.abi.models.scalars import ScalarSig, fits_64_bits
from tilery.abi.models.texts import TextSig
from tilery.abi.models.tuples import TupleSig
from tilery.abi.native.language import WORD, Words, c, runtime_function
from tilery.abi.native.records import FINAL, Converter, Holdings, Object, Owner, keep
from tilery.abi.native.writer import RecordWriter
from tilery.abi.signature import AS_ARRAY_OR_TUPLE, Sig, UnsupportedTypeError, sig_of
from tilery.ir.types import ADDRESS, INDEX, OWNER, Type

_MAX_DEPTH = 8  # This limits lists within lists, so that one that contains itself is refused.


@dataclass(frozen=True)
class ListSig(Sig):
    item: Sig
    is_watched: bool = False  # A loop may wait for it to change, so its table is kept up to date.

    @property
    def slots(self) -> tuple[Type, ...]:
        return (OWNER, OWNER, OWNER, ADDRESS, INDEX, INDEX, INDEX)

    @property
    def parts(self) -> tuple[Sig, ...]:
        return (self.item,)

    def key(self, identify: object) -> object:
        return None

    def slot_names(self, name: str) -> list[str]:
        roles = ("owner", "owners", "header", "table", "length", "stride", "object")
        return [f"{name}_{role}" for role in roles]

    def converter(self, writer: RecordWriter, slot: int) -> int:
        outer, writer.row_words = writer.row_words, len(self.item.slots)
        item = self.item.converter(writer, 0)
        row_words, writer.row_words = writer.row_words, outer
        return writer.record(
            Converter,
            match=match_list,
            box=box_list,
            slot=slot,
            cls=writer.object(list),
            count=ListSig(self.item)
            != sig_of_argument([]),  # This is the least length that matches.
            item_size=row_words * WORD,
            items=writer.words([item]),
        )


def sig_of_argument(value: object, depth: int = 0) -> Sig:
    """Return `sig_of(value)`, but accept a list whose items all have one type.

    Only an argument may be a list, because copying one costs its length at each call. An empty one
    counts as a list of floats. Raise UnsupportedTypeError if no `Sig` describes the value.
    """
    if type(value) is not list:
        return sig_of(value)
    if depth == _MAX_DEPTH:
        raise UnsupportedTypeError(f"a list that is nested over {depth} deep", "Use an array.")
    samples = value or [0.0]
    if len(set(map(type, samples))) == 1 and isinstance(
        sig_of_argument(samples[0], depth + 1), ScalarSig
    ):
        samples = [min(samples), max(samples)] if type(samples[0]) is int else samples[:1]
    sigs = {sig_of_argument(sample, depth + 1).generalised() for sample in samples}
    item, *others = set(map(_of_either_class, sigs)) if len(sigs) > 1 else sigs
    if others:
        raise UnsupportedTypeError("a list whose items are not all of one type", AS_ARRAY_OR_TUPLE)
    if not all(map(fits_64_bits, samples)):
        raise UnsupportedTypeError("a list with an int beyond 64 bits", AS_ARRAY_OR_TUPLE)
    return ListSig(item)


def _of_either_class(sig: Sig) -> Sig:
    """Return a `Sig` that takes memory maps and plain arrays alike, and strings of any width."""
    match sig:
        case ArraySig():
            return replace(sig, is_memmap=None)
        case TextSig():
            return TextSig(sig.cls)
        case ListSig(item):
            return ListSig(_of_either_class(item))
        case TupleSig(items):
            return replace(sig, items=tuple(map(_of_either_class, items)))
    return sig


@runtime_function
def match_list(converter: Converter, value: Object, slots: Words, kept: Holdings) -> int:
    if value.ob_type != converter.cls:
        return False
    # Another thread may change the list during the call, so a tuple holds the items.
    items = c.PyList_AsTuple(value)
    if not keep(kept, items):
        return False
    count = c.PyTuple_Size(items)
    table = c.PyBytes_FromStringAndSize(0, count * converter.item_size)
    if not keep(kept, table) or count < converter.count:
        return False
    rows = c.PyBytes_AsString(table)
    item = Converter(converter.items[0])
    for index in range(count):
        row = Words(rows + index * converter.item_size)
        if not item.match(item, c.PyTuple_GetItem(items, index), row, kept):
            return False
    slots[converter.slot] = 0
    slots[converter.slot + 1] = 0
    slots[converter.slot + 2] = 0
    slots[converter.slot + 3] = rows
    slots[converter.slot + 4] = count
    slots[converter.slot + 5] = converter.item_size
    slots[converter.slot + 6] = value
    return True


@runtime_function
def box_list(converter: Converter, slots: Words, stage: int) -> Any:
    header = Owner(slots[converter.slot + 2] if stage == FINAL else 0)
    known: Any = slots[converter.slot + 6] or (header and header.returned_as)
    if not known:
        known = _new_list(converter, slots, stage)
        if not header:
            return known
        header.returned_as = known
    c.Py_IncRef(known)
    return known


@runtime_function
def _new_list(converter: Converter, slots: Words, stage: int) -> int:
    item = Converter(converter.items[0])
    count = slots[converter.slot + 4]
    items: int = c.PyList_New(count)
    if not items:
        return 0
    for index in range(count):
        row = Words(slots[converter.slot + 3] + index * slots[converter.slot + 5])
        value = item.box(item, row, stage)
        if not value:
            c.Py_DecRef(items)
            return 0
        c.PyList_SetItem(items, index, value)
    return items
