"""A result, a field or an item whose type is known only at run time.

The slots are the index of the option that holds, and then the slots of every option.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from tilery.abi.native.language import Words, runtime_function
from tilery.abi.native.records import Converter, Holdings, Object
from tilery.abi.native.writer import RecordWriter
from tilery.abi.signature import (
    Sig,
    converters,
    slots_of,
)
from tilery.ir.types import INDEX, Type


@dataclass(frozen=True)
class ChoiceSig(Sig):
    options: tuple[Sig, ...]

    @property
    def slots(self) -> tuple[Type, ...]:
        return (INDEX, *slots_of(self.options))

    @property
    def parts(self) -> tuple[Sig, ...]:
        return self.options

    def key(self, identify: object) -> object:
        return None

    def converter(self, writer: RecordWriter, slot: int) -> int:
        options = writer.words(converters(writer, self.options, slot + 1))
        return writer.record(
            Converter,
            match=match_choice,
            box=box_choice,
            slot=slot,
            count=len(self.options),
            items=options,
        )


@runtime_function
def match_choice(converter: Converter, value: Object, slots: Words, kept: Holdings) -> int:
    for index in range(converter.count):
        option = Converter(converter.items[index])
        if option.match(option, value, slots, kept):
            slots[converter.slot] = index
            return True
    return False


@runtime_function
def box_choice(converter: Converter, slots: Words, stage: int) -> Any:
    option = Converter(converter.items[slots[converter.slot]])
    return option.box(option, slots, stage)
