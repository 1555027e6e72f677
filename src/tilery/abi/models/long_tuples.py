"""A long tuple of real numbers of one type, as an argument or a global.

LLVM is slow on a function with thousands of parameters. So the items' slots lie in scratch space,
and the tuple's only slot is their address.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from tilery.abi.models.scalars import ScalarSig
from tilery.abi.native.language import WORD, Words, c, runtime_function
from tilery.abi.native.records import Converter, Holdings, Object
from tilery.abi.native.writer import RecordWriter
from tilery.abi.signature import Sig
from tilery.ir.types import ADDRESS, Type

LEAST_LENGTH = 64


class LongTupleConverter(Converter):
    first_row: int  # This is the position of the first item's slots.


@dataclass(frozen=True)
class LongTupleSig(Sig):
    item: ScalarSig
    length: int

    @property
    def slots(self) -> tuple[Type, ...]:
        return (ADDRESS,)

    @property
    def parts(self) -> tuple[Sig, ...]:
        return (self.item,) * self.length

    def parts_of(self, value: tuple[object, ...]) -> Sequence[object]:
        return value

    def converter(self, writer: RecordWriter, slot: int) -> int:
        return writer.record(
            LongTupleConverter,
            match=match_long_tuple,
            slot=slot,
            cls=writer.object(tuple),
            count=self.length,
            items=writer.words([self.item.converter(writer, 0)]),
            first_row=writer.scratch(self.length),
        )


@runtime_function
def match_long_tuple(
    converter: LongTupleConverter, value: Object, slots: Words, kept: Holdings
) -> int:
    if value.ob_type != converter.cls or c.PyTuple_Size(value) != converter.count:
        return False
    item = Converter(converter.items[0])
    rows = slots + converter.first_row * WORD
    for index in range(converter.count):
        row = Words(rows + index * WORD)
        if not item.match(item, c.PyTuple_GetItem(value, index), row, kept):
            return False
    slots[converter.slot] = rows
    return True
