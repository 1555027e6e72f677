"""`str` and `bytes`, which compiled code reads where Python keeps them.

The slots are an owner, the first character's address, the length, and the `shift`: a character has
`1 << shift` bytes. An input has no owner, since the call holds the object. A result is a copy.
"""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from tilery.abi.models.constants import PY_EQ
from tilery.abi.models.tuples import TupleSig
from tilery.abi.native.language import WORD, Words, c, machine, runtime_function
from tilery.abi.native.records import Converter, Holdings, Object
from tilery.abi.native.writer import RecordWriter
from tilery.abi.signature import Sig, describes
from tilery.ir.types import INDEX, OWNER, Type

MAX_COMPILED_IN = 100  # The value of a longer string is never compiled in.

# These are positions among the words of CPython's objects.
LENGTH = Object.WORDS
STATE = Object.WORDS + 2


def _layout_of(code: int) -> tuple[int, int]:
    """Return the flags of a new string of this character, and where its first one lies."""
    text = chr(code) * 2
    flags = ctypes.c_uint32.from_address(id(text) + STATE * WORD).value
    return flags, sys.getsizeof(text) - 3 * (1 if code < 256 else 2)


def _lowest_bit(flags: int) -> int:
    return (flags & -flags).bit_length() - 1


# CPython moves these fields from one version to the next. They are `kind`, `compact` and `ascii`.
KIND = _lowest_bit(_layout_of(0xE9)[0] ^ _layout_of(0x20AC)[0])
IS_COMPACT, IS_ASCII = 8 << KIND, 16 << KIND
ASCII_START, OTHER_START = _layout_of(0x61)[1], _layout_of(0xE9)[1]
BYTES_START = sys.getsizeof(b"") - 1


@dataclass(frozen=True)
class TextSig(Sig):
    cls: type = str
    is_narrow: bool = False  # Each character has one byte. Otherwise it may have one, two or four.
    is_ascii: bool = False
    value: str | bytes | None = None  # The code is for this value alone.
    excluded: tuple[str | bytes, ...] = ()  # The code takes it to be none of these.
    # This is the value at hand, if it is short, in case the compiler turns out to need it.
    sample: str | bytes | None = field(default=None, compare=False, repr=False)

    @property
    def slots(self) -> tuple[Type, ...]:
        return (OWNER, INDEX, INDEX, INDEX)

    def slot_names(self, name: str) -> list[str]:
        return [f"{name}_{role}" for role in ("owner", "data", "length", "shift")]

    def generalised(self) -> Sig:
        return replace(self, sample=None)

    def allows(self, other: TextSig) -> bool:
        """Return whether code for this `Sig` may take the other's sample."""
        return self.value in (None, other.sample) and other.sample not in self.excluded

    def converter(self, writer: RecordWriter, slot: int) -> int:
        return writer.record(
            Converter,
            match=match_text,
            box=box_str if self.cls is str else box_bytes,
            slot=slot,
            cls=writer.object(self.cls),
            constant=0 if self.value is None else writer.object(self.value),
            other_cls=IS_COMPACT | IS_ASCII * self.is_ascii,  # These flags must be set.
            item_size=0 if self.cls is bytes else 1 if self.is_narrow else 4,
            count=len(self.excluded),
            items=writer.words(map(writer.object, self.excluded)),
        )


@dataclass(frozen=True)
class PureCall:
    """A function without effects that compiled code calls, for a string or a number.

    The site's values are the arguments as a tuple, the address of a report, and that of an empty
    block. The report gets whether the result has the `Sig`, and then its slots. The block keeps it.
    """

    function: Callable[..., object]
    result: Sig

    def __call__(self, error: BaseException, *values: object) -> None:
        """The run-time library makes the call, and comes here only if that has failed."""
        raise error


def texts_in(arguments: Iterable[Sig]) -> Iterator[TextSig]:
    """Yield the strings among the arguments and their tuples. Code may assume things of these."""
    for sig in arguments:
        if isinstance(sig, TextSig):
            yield sig
        elif isinstance(sig, TupleSig):
            yield from texts_in(sig.items)


def shift_of(text: str | bytes) -> int:
    """Return the least shift with which each character fits."""
    if isinstance(text, bytes) or text.isascii():
        return 0
    return 0 if (top := ord(max(text))) < 1 << 8 else 1 if top < 1 << 16 else 2


@describes(str, bytes)
def _describe(text: str | bytes) -> Sig | None:
    """Describe a string, unless it is of a subclass, whose methods may mean something else."""
    if type(text) not in (str, bytes):
        return None
    sample = text if len(text) <= MAX_COMPILED_IN else None
    return TextSig(
        type(text), shift_of(text) == 0, isinstance(text, str) and text.isascii(), sample=sample
    )


@runtime_function
def match_text(converter: Converter, value: Object, slots: Words, kept: Holdings) -> int:
    if value.ob_type != converter.cls:
        return False
    start = BYTES_START
    kind = 1
    if converter.item_size:
        flags = Words(value)[STATE]
        start = ASCII_START if flags & IS_ASCII else OTHER_START
        kind = flags >> KIND & 7
        if kind > converter.item_size or flags & converter.other_cls != converter.other_cls:
            return False
    if converter.constant and not _is_same_text(value, converter.constant):
        return False
    for index in range(converter.count):
        if _is_same_text(value, converter.items[index]):
            return False
    slots[converter.slot] = 0
    slots[converter.slot + 1] = value + start
    slots[converter.slot + 2] = Words(value)[LENGTH]
    slots[converter.slot + 3] = kind >> 1
    return True


@runtime_function
def _is_same_text(value: int, other: int) -> int:
    return machine.int32(c.PyObject_RichCompareBool(value, other, PY_EQ))


@runtime_function
def box_str(converter: Converter, slots: Words, stage: int) -> Any:
    slot = converter.slot
    return c.PyUnicode_FromKindAndData(1 << slots[slot + 3], slots[slot + 1], slots[slot + 2])


@runtime_function
def box_bytes(converter: Converter, slots: Words, stage: int) -> Any:
    return c.PyBytes_FromStringAndSize(slots[converter.slot + 1], slots[converter.slot + 2])
