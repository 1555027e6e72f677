"""Python's numbers and NumPy's. A number takes one slot, and a complex one takes two."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tilery.abi.native.language import WORD, Words, c, machine, runtime_function
from tilery.abi.native.records import Converter, Holdings, Object
from tilery.abi.native.writer import RecordWriter, RuntimeFunction
from tilery.abi.signature import (
    Sig,
    UnsupportedTypeError,
    describes,
    sig_of,
)
from tilery.ir.types import INT64, Type, of_dtype

PYTHON_SCALARS: dict[type, np.dtype[Any]] = {
    cls: np.dtype(code) for cls, code in ((bool, "?"), (int, "i8"), (float, "f8"), (complex, "c16"))
}
PYTHON_CLASSES = {dtype: cls for cls, dtype in PYTHON_SCALARS.items()}
NUMPY_SCALARS: dict[type, np.dtype[Any]] = {
    np.dtype(code).type: np.dtype(np.dtype(code).str) for code in "?bBhHiIlLqQefdFD"
}
PAYLOAD = Object.WORDS * WORD  # This is where floats and NumPy's scalars keep their value.


@dataclass(frozen=True)
class ScalarSig(Sig):
    dtype: np.dtype[Any]
    python: bool = False  # It is bool, int, float or complex itself, not NumPy's scalar.

    @property
    def slots(self) -> tuple[Type, ...]:
        return (of_dtype(self.dtype),) * (2 if self.dtype.kind == "c" else 1)

    def converter(self, writer: RecordWriter, slot: int) -> int:
        if self.python:
            classes = [type(self.dtype.type().item())]
        else:
            classes = [cls for cls, dtype in NUMPY_SCALARS.items() if dtype == self.dtype]
        match, box = _PYTHON_ROUTINES[self.dtype.kind] if self.python else _NUMPY_ROUTINES
        return writer.record(
            Converter,
            match=match,
            box=box,
            slot=slot,
            cls=writer.object(classes[0]),
            other_cls=writer.object(classes[-1]),
            constant=writer.object(self.python or self.dtype),  # A bool is compared with True.
            item_size=self.dtype.itemsize,
            count=len(self.slots),
        )


@dataclass(frozen=True, kw_only=True)
class WidenedSig(ScalarSig):
    """A result that Python gets as its own number, although compiled code had a narrower one."""

    original: np.dtype[Any]


@describes(*PYTHON_SCALARS, *NUMPY_SCALARS)
def _describe(number: object) -> Sig | None:
    """Describe a number, unless it is of a subclass, whose operators may mean something else."""
    cls = type(number)
    if cls in PYTHON_SCALARS:
        return ScalarSig(PYTHON_SCALARS[cls], python=True)
    return ScalarSig(NUMPY_SCALARS[cls]) if cls in NUMPY_SCALARS else None


def fits_64_bits(value: object) -> bool:
    """Return False for a Python int that no slot can hold, and for a value that contains one."""
    if type(value) is int:
        return INT64.limits[0] <= value <= INT64.limits[1]
    try:
        return all(map(fits_64_bits, sig_of(value).parts_of(value)))
    except UnsupportedTypeError:
        return True


@runtime_function
def match_bool(converter: Converter, value: Object, slots: Words, kept: Holdings) -> int:
    slots[converter.slot] = value == converter.constant
    return value.ob_type == converter.cls


@runtime_function
def match_int(converter: Converter, value: Object, slots: Words, kept: Holdings) -> int:
    if value.ob_type != converter.cls:
        return False
    overflow = machine.stack(1)
    slots[converter.slot] = c.PyLong_AsLongLongAndOverflow(value, overflow)
    return not machine.int32(overflow[0])


@runtime_function
def match_scalar(converter: Converter, value: Object, slots: Words, kept: Holdings) -> int:
    if value.ob_type != converter.cls and value.ob_type != converter.other_cls:
        return False
    payload = Words(value + PAYLOAD)
    slots[converter.slot] = payload[0]
    if converter.count == 2:
        slots[converter.slot + 1] = payload[1] if converter.item_size > WORD else payload[0] >> 32
    return True


@runtime_function
def box_bool(converter: Converter, slots: Words, stage: int) -> Any:
    return c.PyBool_FromLong(slots[converter.slot] & 0xFF)


@runtime_function
def box_int(converter: Converter, slots: Words, stage: int) -> Any:
    return c.PyLong_FromLongLong(slots[converter.slot])


@runtime_function
def box_unsigned(converter: Converter, slots: Words, stage: int) -> Any:
    return c.PyLong_FromUnsignedLongLong(slots[converter.slot])


@runtime_function
def box_float(converter: Converter, slots: Words, stage: int) -> Any:
    return c.PyFloat_FromDouble(machine.double(slots[converter.slot]))


@runtime_function
def box_complex(converter: Converter, slots: Words, stage: int) -> Any:
    real = slots[converter.slot]
    return c.PyComplex_FromDoubles(machine.double(real), machine.double(slots[converter.slot + 1]))


@runtime_function
def box_scalar(converter: Converter, slots: Words, stage: int) -> Any:
    value = machine.address(slots[converter.slot])
    if converter.count == 2 and converter.item_size == WORD:
        packed = machine.stack(1)
        packed[0] = (slots[converter.slot] & 0xFFFFFFFF) | (slots[converter.slot + 1] << 32)
        value = packed
    return c.PyArray_Scalar(value, converter.constant, 0)


_NUMPY_ROUTINES = (match_scalar, box_scalar)
_PYTHON_ROUTINES: dict[str, tuple[RuntimeFunction, RuntimeFunction]] = {
    "b": (match_bool, box_bool),
    "i": (match_int, box_int),
    "u": (match_int, box_unsigned),  # Only a result is such an int.
    "f": (match_scalar, box_float),
    "c": (match_scalar, box_complex),
}
