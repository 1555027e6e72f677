"""One record of a structured array, an `np.void`. It travels as a view without axes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tilery.abi.layouts import canonical
from tilery.abi.models.arrays import WRITEABLE, ArraySig, box_array, new_array
from tilery.abi.native.language import Words, c, machine, runtime_function
from tilery.abi.native.records import Converter, Holdings, Object, keep
from tilery.abi.native.writer import RecordWriter
from tilery.abi.signature import Sig, describes
from tilery.ir.types import Type


class VoidScalar(Object):
    """NumPy's PyVoidScalarObject."""

    void_size: int
    void_data: int
    void_descr: int
    void_flags: int


@dataclass(frozen=True)
class VoidSig(Sig):
    view: ArraySig

    @property
    def slots(self) -> tuple[Type, ...]:
        return self.view.slots

    def slot_names(self, name: str) -> list[str]:
        return self.view.slot_names(name)

    def converter(self, writer: RecordWriter, slot: int) -> int:
        return writer.record(
            Converter,
            match=match_void,
            box=box_void,
            cls=writer.object(self.view.dtype.type),
            constant=writer.object(()),
            items=writer.words([self.view.converter(writer, slot)]),
        )


@describes(np.void)
def _describe(record: np.void) -> Sig | None:
    dtype = record.dtype
    if dtype.names is None or type(record) is not dtype.type:
        return None
    # The `flags` of a scalar are made up, but an array that views it has the true ones.
    writeable = record[...].flags.writeable  # type: ignore[call-overload]
    return VoidSig(ArraySig(canonical(dtype), (), True, writeable, item_class=dtype.type))


@runtime_function
def match_void(converter: Converter, value: Object, slots: Words, kept: Holdings) -> int:
    if value.ob_type != converter.cls:
        return False
    record = VoidScalar(value)
    item = Converter(converter.items[0])
    view = new_array(record.void_descr, 0, 0, 0, record.void_data, record.void_flags & WRITEABLE)
    if not keep(kept, view):
        return False
    c.Py_IncRef(value)
    if machine.int32(c.PyArray_SetBaseObject(view, value)) < 0:
        c.PyErr_Clear()
        return False
    return item.match(item, view, slots, kept)


@runtime_function
def box_void(converter: Converter, slots: Words, stage: int) -> Any:
    view = box_array(converter.items[0], slots, stage)
    record = view and c.PyObject_GetItem(view, converter.constant)
    c.Py_DecRef(view)
    return record
