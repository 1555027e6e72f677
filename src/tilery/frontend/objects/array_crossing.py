"""Receives and sends arrays of every dtype, and the scalars of those that are encoded."""

from __future__ import annotations

from dataclasses import replace

from tilery.abi.layouts import as_records, canonical, is_encoded, is_text, is_time
from tilery.abi.models.arrays import ArraySig
from tilery.abi.models.times import TimeSig
from tilery.abi.models.voids import VoidSig
from tilery.frontend.core.boundary import Sent, receiver, send, sender
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.values import Value
from tilery.frontend.objects.array import Array, bind
from tilery.frontend.objects.encoded import Encoded
from tilery.frontend.objects.short_axes import received_shape
from tilery.frontend.objects.string_fields import StringArray
from tilery.frontend.objects.structured import RecArray, Structured, StructuredArray, Void
from tilery.frontend.objects.times import Time, TimeArray, ticks_dtype
from tilery.ir.expressions import Const, Expr, Var


def _plain_array(b: Builder, sig: ArraySig, name: str, slots: tuple[Expr, ...]) -> Array:
    if (is_encoded(sig.dtype) or is_text(sig.dtype)) and b.translation.has_device:
        b.refuse(f"an array of {sig.dtype} cannot be used on a GPU", "Pass arrays of numbers.")
    owner, address, *rest = slots
    shape, strides = rest[: sig.rank], rest[sig.rank :]
    if sig.unit_stride and sig.rank:
        strides[sig.order[-1]] = Const(sig.dtype.itemsize)
    b.extents.update(n for n in shape if isinstance(n, Var) and b.is_lasting(n))
    known = received_shape(b, sig, shape)
    dtype = ticks_dtype(sig.dtype) if is_time(sig.dtype) else as_records(sig.dtype)
    array = bind(b, name, dtype, owner, address, known, strides, sig.order, sig.writeable)
    array = array.with_still_axes(sig.still_axes)
    return replace(array, is_memmap=sig.is_memmap, may_repeat=sig.may_repeat)


@receiver(ArraySig)
def _receive_array(b: Builder, sig: ArraySig, name: str, slots: tuple[Expr, ...]) -> Value:
    array = _plain_array(b, sig, name, slots)
    if is_text(sig.dtype):
        return StringArray(sig.dtype, array)
    if not is_encoded(sig.dtype):
        return array
    make = TimeArray if is_time(sig.dtype) else RecArray if sig.is_recarray else StructuredArray
    return make.over(b, sig.dtype, array)


@receiver(VoidSig)
def _receive_record(b: Builder, sig: VoidSig, name: str, slots: tuple[Expr, ...]) -> Value:
    return Void.over(b, sig.view.dtype, _plain_array(b, sig.view, name, slots))


@receiver(TimeSig)
def _receive_time(b: Builder, sig: TimeSig, name: str, slots: tuple[Expr, ...]) -> Value:
    return Time.of(sig.dtype, slots[0])


@sender(TimeArray)
@sender(StringArray)
@sender(Structured)
def _send_array(b: Builder, array: Encoded, exact: bool, held: Expr) -> Sent:
    sig, slots = send(b, array.raw, exact=exact, held=held)
    assert isinstance(sig, ArraySig)
    sig = replace(sig, dtype=canonical(array.dtype), item_class=array.dtype.type)
    if isinstance(array, Void):
        return VoidSig(sig), slots
    return replace(sig, is_recarray=isinstance(array, RecArray)), slots


@sender(Time)
def _send_time(b: Builder, time: Time, exact: bool, held: Expr) -> Sent:
    return TimeSig(time.dtype), time.raw.exprs
