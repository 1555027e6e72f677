"""`np.datetime64` and `np.timedelta64`. The one slot counts the units of the dtype."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tilery.abi.models.scalars import PAYLOAD, box_scalar
from tilery.abi.native.language import Words, runtime_function
from tilery.abi.native.records import Converter, Holdings, Object
from tilery.abi.native.writer import RecordWriter
from tilery.abi.signature import Sig, describes
from tilery.ir.types import INT64, Type


class TimeConverter(Converter):
    time_sample: Object  # This scalar has the right unit, which is the word after its count.


@dataclass(frozen=True)
class TimeSig(Sig):
    dtype: np.dtype[Any]

    @property
    def slots(self) -> tuple[Type, ...]:
        return (INT64,)

    def converter(self, writer: RecordWriter, slot: int) -> int:
        return writer.record(
            TimeConverter,
            match=match_time,
            box=box_scalar,
            slot=slot,
            cls=writer.object(self.dtype.type),
            constant=writer.object(self.dtype),
            count=1,
            time_sample=writer.object(np.zeros((), self.dtype)[()]),
        )


@describes(np.datetime64, np.timedelta64)
def _describe(time: np.generic) -> Sig | None:
    return TimeSig(time.dtype) if type(time) is time.dtype.type else None


@runtime_function
def match_time(converter: TimeConverter, value: Object, slots: Words, kept: Holdings) -> int:
    if value.ob_type != converter.cls:
        return False
    payload = Words(value + PAYLOAD)
    slots[converter.slot] = payload[0]
    has_unit: int = payload[1] == Words(converter.time_sample + PAYLOAD)[1]
    return has_unit
