"""Plain and named tuples. The slots are those of each item in turn."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from tilery.abi.introspection import is_tuple
from tilery.abi.models.long_tuples import LEAST_LENGTH, LongTupleSig
from tilery.abi.models.scalars import ScalarSig
from tilery.abi.native.language import Words, c, runtime_function
from tilery.abi.native.records import Converter, Holdings, Object
from tilery.abi.native.writer import RecordWriter
from tilery.abi.signature import (
    Sig,
    UnsupportedTypeError,
    converters,
    describes,
    sig_of,
    slots_of,
)
from tilery.ir.types import Type

MAX_ITEMS = 10_000
# Values of these classes may go out as their items, but never come in so.
_MADE_FROM_TUPLES: dict[type, Callable[[Any], object]] = {list: list, slice: lambda x: slice(*x)}


@dataclass(frozen=True)
class TupleSig(Sig):
    items: tuple[Sig, ...]
    cls: type = tuple  # It may also be a named tuple's class, or one of `_MADE_FROM_TUPLES`.

    @property
    def slots(self) -> tuple[Type, ...]:
        return slots_of(self.items)

    @property
    def parts(self) -> tuple[Sig, ...]:
        return self.items

    def parts_of(self, value: tuple[object, ...]) -> Sequence[object]:
        return value

    def slot_names(self, name: str) -> list[str]:
        return [
            slot for i, item in enumerate(self.items) for slot in item.slot_names(f"{name}_{i}")
        ]

    def key(self, identify: Callable[[object], object]) -> object:
        return identify(self.cls)

    def generalised(self) -> Sig:
        return replace(self, items=tuple(item.generalised() for item in self.items))

    def converter(self, writer: RecordWriter, slot: int) -> int:
        make = _MADE_FROM_TUPLES.get(self.cls) or partial(tuple.__new__, self.cls)
        return writer.record(
            Converter,
            match=match_tuple,
            box=box_tuple,
            cls=writer.object(self.cls),
            constant=0 if self.cls is tuple else writer.object(make),
            count=len(self.items),
            items=writer.words(converters(writer, self.items, slot)),
        )


@describes(tuple)
def _describe(items: tuple[object, ...]) -> Sig | None:
    if len(items) > MAX_ITEMS:
        hint = f"The limit is {MAX_ITEMS:,}. Pass list(...) of it."
        raise UnsupportedTypeError(f"a tuple of {len(items):,} items", hint)
    if not is_tuple(items):
        return None
    sigs = tuple(map(sig_of, items))
    is_long = type(items) is tuple and len(sigs) >= LEAST_LENGTH and len(set(sigs)) == 1
    if is_long and isinstance(sigs[0], ScalarSig) and len(sigs[0].slots) == 1:
        return LongTupleSig(sigs[0], len(sigs))
    return TupleSig(sigs, type(items))


@runtime_function
def match_tuple(converter: Converter, value: Object, slots: Words, kept: Holdings) -> int:
    if value.ob_type != converter.cls or c.PyTuple_Size(value) != converter.count:
        return False
    for index in range(converter.count):
        item = Converter(converter.items[index])
        if not item.match(item, c.PyTuple_GetItem(value, index), slots, kept):
            return False
    return True


@runtime_function
def box_tuple(converter: Converter, slots: Words, stage: int) -> Any:
    """If the converter has a constant, it is a function that makes the result from the tuple."""
    items = c.PyTuple_New(converter.count)
    if not items:
        return 0
    for index in range(converter.count):
        item = Converter(converter.items[index])
        value = item.box(item, slots, stage)
        if not value:
            c.Py_DecRef(items)
            return 0
        c.PyTuple_SetItem(items, index, value)
    if not converter.constant:
        return items
    named = c.PyObject_CallOneArg(converter.constant, items)
    c.Py_DecRef(items)
    return named
