"""An `np.str_` or an `np.bytes_` that compiled code has read from a field. It is only a result."""

from __future__ import annotations

from dataclasses import dataclass

from tilery.abi.models.tuples import box_tuple
from tilery.abi.native.records import Converter
from tilery.abi.native.writer import RecordWriter
from tilery.abi.signature import Sig
from tilery.ir.types import Type


@dataclass(frozen=True)
class StringScalarSig(Sig):
    cls: type
    text: Sig

    @property
    def slots(self) -> tuple[Type, ...]:
        return self.text.slots

    @property
    def parts(self) -> tuple[Sig, ...]:
        return (self.text,)

    def converter(self, writer: RecordWriter, slot: int) -> int:
        return writer.record(
            Converter,
            box=box_tuple,
            constant=writer.object(lambda items: self.cls(*items)),
            count=1,
            items=writer.words([self.text.converter(writer, slot)]),
        )
