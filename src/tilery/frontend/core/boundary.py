"""Turns the slots of a `Sig` into a value, and a value into slots.

Each class of values registers its own `receiver` and `sender`. Those of the core's are here.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NoReturn, TypeVar

from tilery.abi.models.choices import ChoiceSig
from tilery.abi.models.constants import ConstantSig
from tilery.abi.models.scalars import ScalarSig
from tilery.abi.models.tuples import TupleSig
from tilery.abi.signature import Sig
from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.type_sets import choose
from tilery.frontend.core.values import (
    Scalar,
    Static,
    Tuple,
    Union,
    Value,
    alternatives,
    constant,
)
from tilery.ir.build import TRUE, const
from tilery.ir.expressions import Const, Expr, Var

Sent = tuple[Sig, tuple[Expr, ...]]
Receiver = Callable[[Builder, Any, str, tuple[Expr, ...]], Value]
Sender = Callable[[Builder, Any, bool, Expr], Sent]
T = TypeVar("T")
R = TypeVar("R", bound=Receiver)
S = TypeVar("S", bound=Sender)

_RECEIVERS: dict[type, Receiver] = {}
_SENDERS: dict[type, Sender] = {}


def receiver(cls: type[Sig]) -> Callable[[R], R]:
    """Register `function(b, sig, name, slots)` as `received` for a class of `Sig`s."""

    def register(function: R) -> R:
        _RECEIVERS[cls] = function
        return function

    return register


def sender(cls: type[Value]) -> Callable[[S], S]:
    """Register `function(b, value, exact, held)` as `send` for a class of values."""

    def register(function: S) -> S:
        _SENDERS[cls] = function
        return function

    return register


def receive(b: Builder, sig: Sig, name: str) -> tuple[Value, tuple[Var, ...]]:
    """Return a parameter's value, and the variables of its slots."""
    slots = zip(sig.slot_names(name), sig.slots, strict=True)
    variables = tuple(b.fresh(stem, type_, lasting=True) for stem, type_ in slots)
    with b.inside(b.prologue):
        b.source_variables = ()
        return received(b, sig, name, variables), variables


def received(b: Builder, sig: Sig, name: str, slots: tuple[Expr, ...]) -> Value:
    """Return the value that these slots hold."""
    return _registered(_RECEIVERS, type(sig))[0](b, sig, name, slots)


def received_items(
    b: Builder, sigs: Sequence[Sig], names: Sequence[str], slots: tuple[Expr, ...]
) -> tuple[Value, ...]:
    """Return the values whose slots lie one after another."""
    rest = iter(slots)
    pairs = zip(sigs, names, strict=True)
    return tuple(received(b, sig, name, tuple(islice(rest, len(sig.slots)))) for sig, name in pairs)


def send(b: Builder, value: Value, *, exact: bool = False, held: Expr = TRUE) -> Sent:
    """Return the `Sig` and the slots of a value that goes to Python.

    Unless it must be `exact`, a Python number may go as its 64-bit twin in NumPy. Every case of a
    union is sent, but only one that is `held` has any memory to read.
    """
    senders = _registered(_SENDERS, type(value))
    return senders[0](b, value, exact, held) if senders else cannot_send(b, value)


def send_items(
    b: Builder, items: Sequence[Value], exact: bool, held: Expr
) -> tuple[tuple[Sig, ...], tuple[Expr, ...]]:
    """Return the `Sig`s of several values, and all their slots in turn."""
    sent = [send(b, item, exact=exact, held=held) for item in items]
    return tuple(sig for sig, _ in sent), tuple(slot for _, slots in sent for slot in slots)


def cannot_send(b: Builder, value: Value) -> NoReturn:
    hint = "Return numbers, strings, arrays, containers or instances of plain classes."
    if value.cls is bytearray:
        hint = "Return bytes(...) of it."
    elif hasattr(value.cls, "__iter__"):
        hint = "Return list(...) of it."
    b.refuse(f"a {value.describe()} cannot leave compiled code", hint)


def _registered(table: dict[type, T], cls: type) -> list[T]:
    return [table[base] for base in cls.__mro__ if base in table]


@receiver(ConstantSig)
def _receive_constant(b: Builder, sig: ConstantSig, name: str, slots: tuple[Expr, ...]) -> Value:
    return constant(sig.value)


@sender(Static)
def _send_constant(b: Builder, value: Static, exact: bool, held: Expr) -> Sent:
    return ConstantSig(value.value), ()


@receiver(ScalarSig)
def _receive_number(b: Builder, sig: ScalarSig, name: str, slots: tuple[Expr, ...]) -> Value:
    return Scalar(sig, slots)


@sender(Scalar)
def _send_number(b: Builder, number: Scalar, exact: bool, held: Expr) -> Sent:
    return number.kind, number.exprs


@sender(Tuple)
def _send_tuple(b: Builder, value: Tuple, exact: bool, held: Expr) -> Sent:
    sigs, slots = send_items(b, value.items, exact, held)
    return TupleSig(sigs, value.of), slots


@sender(Union)
def _send_union(b: Builder, union: Union, exact: bool, held: Expr) -> Sent:
    twin = None if exact or not b.carries_flags else _as_numpy_twin(b, union)
    return send(b, twin) if twin else _send_cases(b, union, exact, held)


def _as_numpy_twin(b: Builder, union: Union) -> Value | None:
    """Return a `float` or `np.float64` as the latter, and likewise an int or a complex number.

    Return None for any other union. Without this, `s = 0.0; s += x` would need a flag.
    """
    numbers = [case for case in alternatives(union) if isinstance(case, Scalar)]
    if len(numbers) < len(union.cases) or len({number.dtype for number in numbers}) > 1:
        return None
    if numbers[0].dtype.kind == "b":
        return None
    twins = (Scalar.numpy(*number.exprs) for number in numbers)
    return choose(b, [(when, twin) for (when, _), twin in zip(union.cases, twins, strict=True)])


def _send_cases(b: Builder, union: Union, exact: bool, held: Expr) -> tuple[Sig, tuple[Expr, ...]]:
    sent = [send(b, x, exact=exact, held=expr_builders.and_(held, when)) for when, x in union.cases]
    index: Expr = Const(0)
    for i, (when, _) in enumerate(union.cases):
        index = expr_builders.select(when, i, index)
    exprs = (index, *(expr for _, case in sent for expr in case))
    return ChoiceSig(tuple(sig for sig, _ in sent)), exprs


def choice(options: Sequence[Sig], chosen: Sig, exprs: tuple[Expr, ...]) -> tuple[Expr, ...]:
    """Return the slots of a `ChoiceSig` whose option is known."""
    found: list[Expr] = [Const(options.index(chosen))]
    for option in options:
        found += exprs if option == chosen else [const(0, type_) for type_ in option.slots]
    return tuple(found)
