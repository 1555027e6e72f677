"""Lists. A result has these slots: two owners, the address of a table, and its number of rows.

A row has a word for each slot of an item. The owners keep the table and the items alive.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tilery.abi.models.scalars import NUMPY_SCALARS, PYTHON_SCALARS
from tilery.abi.native.language import WORD, Words, c, native
from tilery.abi.native.records import Converter
from tilery.abi.native.writer import RecordWriter
from tilery.abi.signature import (
    AS_ARRAY_OR_TUPLE,
    Sig,
    UnsupportedTypeError,
)
from tilery.ir.types import ADDRESS, INDEX, OWNER, Type


@dataclass(frozen=True)
class ListSig(Sig):
    item: Sig

    @property
    def slots(self) -> tuple[Type, ...]:
        return (OWNER, OWNER, ADDRESS, INDEX)

    @property
    def parts(self) -> tuple[Sig, ...]:
        return (self.item,)

    def converter(self, writer: RecordWriter, slot: int) -> int:
        return writer.record(
            Converter,
            box=box_list,
            slot=slot,
            item_size=len(self.item.slots) * WORD,
            items=writer.words([self.item.converter(writer, 0)]),
        )


class PackedList(NamedTuple):
    """What compiled code gets for a list of numbers of one type."""

    cls: type
    items: np.ndarray[Any, Any]


def packed(items: list[Any]) -> PackedList:
    """Returns the items as an array. Raises UnsupportedTypeError unless they have one type."""
    cls, *others = set(map(type, items)) or {float}
    dtype = PYTHON_SCALARS.get(cls, NUMPY_SCALARS.get(cls))
    if others or dtype is None:
        raise UnsupportedTypeError(
            "a list whose items are not numbers of one type", AS_ARRAY_OR_TUPLE
        )
    try:
        return PackedList(cls, np.fromiter(items, dtype, len(items)))
    except OverflowError:
        raise UnsupportedTypeError("a list with an int beyond 64 bits", AS_ARRAY_OR_TUPLE) from None


@native
def box_list(converter: Converter, slots: Words, final: int) -> Any:
    item = Converter(converter.items[0])
    count = slots[converter.slot + 3]
    items = c.PyList_New(count)
    if not items:
        return 0
    for index in range(count):
        value = item.box(
            item, Words(slots[converter.slot + 2] + index * converter.item_size), final
        )
        if not value:
            c.Py_DecRef(items)
            return 0
        c.PyList_SetItem(items, index, value)
    return items
