"""Values that come from Python or go to it, as the slots that `signature` describes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tilery.abi.signature import (
    ArraySig,
    ChoiceSig,
    ConstantSig,
    ListSig,
    ScalarSig,
    Sig,
    TupleSig,
    slots,
)
from tilery.abi.values import PackedList
from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.forms import choose
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import (
    RandomSource,
    Scalar,
    Static,
    Tuple,
    Union,
    Value,
    alternatives,
    constant,
)
from tilery.frontend.library.arrays.short_axes import received_shape
from tilery.frontend.objects.array import Array, bind
from tilery.frontend.objects.list_storage import List, new_list
from tilery.ir.build import TRUE, const
from tilery.ir.expressions import AddressOf, Bitcast, Buffer, Const, Expr, OwnerOf, Var
from tilery.ir.statements import Allocate, Store
from tilery.ir.types import ADDRESS, INDEX, OWNER, Type, of_dtype
from tilery.runtime.draws import StandIn


def receive(b: Builder, sig: Sig, name: str) -> tuple[Value, tuple[Var, ...]]:
    """A parameter's value, and the variables of its slots."""
    if isinstance(sig, ConstantSig):
        return constant(sig.value), ()
    if isinstance(sig, TupleSig):
        items = [receive(b, item, f"{name}_{i}") for i, item in enumerate(sig.items)]
        variables = tuple(var for _, item in items for var in item)
        values = tuple(value for value, _ in items)
        return RandomSource(values) if sig.cls is StandIn else Tuple(values, sig.cls), variables
    if isinstance(sig, ScalarSig):
        variables = tuple(b.fresh(name, type_, lasting=True) for type_ in slots(sig))
        return Scalar(sig, variables), variables

    assert isinstance(sig, ArraySig)
    roles = ["owner", "data", *(f"{role}{i}" for role in ("n", "stride") for i in range(sig.rank))]
    variables = tuple(
        b.fresh(f"{name}_{role}", type_, lasting=True)
        for role, type_ in zip(roles, slots(sig), strict=True)
    )
    owner, address, *rest = variables
    shape, strides = rest[: sig.rank], list[Expr](rest[sig.rank :])
    if sig.unit_stride and sig.rank:
        strides[sig.order[-1]] = Const(sig.dtype.itemsize)
    b.extents.update(shape)
    with b.inside(b.prologue):
        b.source_variables = ()
        known = received_shape(b, sig, shape)
        array = bind(b, name, sig.dtype, owner, address, known, strides, sig.order, sig.writeable)
    return array, variables


def unpacked(b: Builder, name: str, argument: Value) -> Value:
    """The list that a `PackedList` stands for; any other argument as it is."""
    if not isinstance(argument, Tuple) or argument.of is not PackedList:
        return argument
    cls, array = argument.items
    assert isinstance(array, Array)
    with b.within(name):
        items = new_list(b, call(b, cls, constant(0)))
    items.reserve(b, array.shape[0])
    with b.loop(array.shape[0]) as k:
        items.store(b, k, call(b, cls, array.load(b, [k])))
    items.set_length(b, array.shape[0])
    b.translation.given_lists[items.reference.site] = name
    del b.translation.exposed_lists[items.reference.site]  # by being filled
    return items


def send(
    b: Builder, value: Value, *, exact: bool = False, held: Expr = TRUE
) -> tuple[Sig, tuple[Expr, ...]]:
    """Unless it must be `exact`, a number of several types goes as the one that holds them all.

    Every case of a union is sent, but only one that is `held` has any memory to read.
    """
    match value:
        case Scalar():
            return value.kind, value.exprs
        case Static():
            return ConstantSig(value.value), ()
        case Array():
            sig = ArraySig(value.dtype, value.order, False, value.writeable)
            return sig, (value.owner, value.address, *value.shape, *value.strides)
        case Tuple():
            items = [send(b, item, exact=exact, held=held) for item in value.items]
            exprs = tuple(expr for _, item in items for expr in item)
            return TupleSig(tuple(sig for sig, _ in items), value.of), exprs
        case List():
            if not exact:
                value.expose(b)
            return _send_list(b, value, held)
        case Union():
            common = None if exact or not b.carries_flags else _as_common_type(b, value)
            return send(b, common) if common else _send_cases(b, value, exact, held)
    b.refuse(
        f"a {value.describe()} cannot leave compiled code",
        "Return numbers, arrays, or tuples and lists of those.",
    )


def _send_list(b: Builder, items: List, held: Expr) -> tuple[Sig, tuple[Expr, ...]]:
    count = b.cell("count", Const(0))
    with b.when(held):
        b.emit(Store(count, (), items.length(b)))
    length, before = b.load(count), b.slot()
    table, owners = Buffer("table", INDEX, 2), Buffer("table_owners", OWNER, 2)
    sig: Sig = ConstantSig(None)
    with b.loop(length) as row:
        sig, exprs = send(b, items.load(b, row), exact=True)
        for column, expr in enumerate(exprs):
            b.emit(Store(table, (row, Const(column)), _word(expr)))
        for column, owner in enumerate(expr for expr in exprs if expr.type == OWNER):
            b.emit(Store(owners, (row, Const(column)), owner))
    with b.inside(before):
        b.emit(Allocate(table, (length, Const(len(slots(sig))))))
        b.emit(Allocate(owners, (length, Const(slots(sig).count(OWNER)))))
    return ListSig(sig), (OwnerOf(table), OwnerOf(owners), AddressOf(table), length)


def _word(slot: Expr) -> Expr:
    """With the slot's bits at its low end."""
    if slot.type == OWNER:
        slot = Bitcast(slot, type=ADDRESS)
    elif slot.type.is_float:
        slot = Bitcast(slot, type=Type("uint", slot.type.bits))
    return expr_builders.cast(slot, INDEX)


def _as_common_type(b: Builder, union: Union) -> Value | None:
    """Without this, `s = 0; s += x` would keep a flag in its loop only to tell 0 from 0.0."""
    numbers = [case for case in alternatives(union) if isinstance(case, Scalar)]
    if len(numbers) < len(union.cases):
        return None
    dtype = np.result_type(*(n.cls() if n.kind.python else n.dtype for n in numbers))
    kind = ScalarSig(dtype, python=all(number.kind.python for number in numbers))
    if not all(of_dtype(dtype) in number.holders for number in numbers):
        return None
    count = 1 + (dtype.kind == "c")
    converted = (Scalar(kind, number.parts_as(of_dtype(dtype), count)) for number in numbers)
    return choose(b, [(when, n) for (when, _), n in zip(union.cases, converted, strict=True)])


def _send_cases(b: Builder, union: Union, exact: bool, held: Expr) -> tuple[Sig, tuple[Expr, ...]]:
    sent = [send(b, x, exact=exact, held=expr_builders.and_(held, when)) for when, x in union.cases]
    index: Expr = Const(0)
    for i, (when, _) in enumerate(union.cases):
        index = expr_builders.select(when, i, index)
    exprs = (index, *(expr for _, case in sent for expr in case))
    return ChoiceSig(tuple(sig for sig, _ in sent)), exprs


def choice(options: Sequence[Sig], chosen: Sig, exprs: tuple[Expr, ...]) -> tuple[Expr, ...]:
    """The slots of a `ChoiceSig` whose option is known."""
    found: list[Expr] = [Const(options.index(chosen))]
    for option in options:
        found += exprs if option == chosen else [const(0, type_) for type_ in slots(option)]
    return tuple(found)
