"""Instances of the classes that a `RecordSig` models, and the calls of the model's methods.

What the real class has and its model lacks is refused.
"""

from __future__ import annotations

import inspect
import math
import operator
from functools import partial
from typing import NoReturn

import numpy as np

from tilery.abi.models.records import RECORDS, RecordSig, from_fields
from tilery.abi.signature import load_models
from tilery.frontend.core.boundary import (
    Sent,
    cannot_send,
    received_items,
    receiver,
    send_items,
    sender,
)
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import SEE_DOCS, call, check_arguments, implements, name_of
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import (
    NONE,
    Instance,
    Method,
    Record,
    Static,
    Tuple,
    Value,
    alternatives,
    constant,
    record,
)
from tilery.ir.expressions import Expr

_NOT_IMPLEMENTED = Static(NotImplemented)
_ARITHMETIC = "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor"
_RELATIONS = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
# Each of these calls a special method of its first argument.
_OF_FIRST_ARGUMENT = (
    *(operator.neg, operator.pos, operator.invert, operator.abs, operator.index),
    *(operator.getitem, operator.contains, abs, round, len, iter, int, float, complex),
    *(math.floor, math.ceil, math.trunc),
)


@receiver(RecordSig)
def _receive(b: Builder, sig: RecordSig, name: str, slots: tuple[Expr, ...]) -> Value:
    return record(sig.cls, received_items(b, sig.items, [f"{name}_{x}" for x in sig.fields], slots))


@sender(Record)
def _send(b: Builder, value: Record, exact: bool, held: Expr) -> Sent:
    if value.of not in RECORDS:
        cannot_send(b, value)
    sigs, slots = send_items(b, value.items, exact, held)
    return RECORDS[value.of](sigs), slots


@implements(from_fields, unions=True)
def _from_fields(b: Builder, cls: Static, /, *fields: Value) -> Value:
    assert len(fields) == len(RECORDS[cls.value].fields)
    return record(cls.value, fields)


def attribute_of(b: Builder, instance: Instance, name: str) -> Value | None:
    """Return a field, the value of a property, or a method. Return None if the model has none."""
    model = RECORDS[instance.of]
    if name in model.fields:
        return instance.items[model.fields.index(name)]
    if name not in model.methods:
        return None
    if not callable(getattr(instance.of, name)):
        return _call_model(b, Static(instance.of), Static(name), instance)
    return Method(_call_method, Tuple((instance, Static(name))))


def _call_model(b: Builder, cls: Static, name: Static, /, *args: Value, **kwargs: Value) -> Value:
    """Call a function of a class's model. Raise CompileError if it does not cover the call."""
    function, label = RECORDS[cls.value].methods[name.value], f"{cls.value.__name__}.{name.value}"
    check_arguments(b, label, inspect.signature(function), args, kwargs)
    result = call(b, function, *args, **kwargs)
    if _NOT_IMPLEMENTED in alternatives(result):
        types = ", ".join(arg.describe() for arg in (*args, *kwargs.values()))
        b.refuse(f"{label}({types}) cannot be compiled", SEE_DOCS)
    return result


def _call_method(b: Builder, target: Tuple, /, *args: Value, **kwargs: Value) -> Value:
    instance, name = target.items
    assert isinstance(name, Static)
    return _call_model(b, Static(instance.cls), name, instance, *args, **kwargs)


def _construct(cls: type, b: Builder, /, *args: Value, **kwargs: Value) -> Value:
    return _call_model(b, Static(cls), Static("__new__"), *args, **kwargs)


def _special(b: Builder, name: str, value: Value, *args: Value) -> Value:
    """Call a special method. Return `NotImplemented` if no model has it."""
    methods = RECORDS[value.of].methods if isinstance(value, Instance) else {}
    function = methods.get(f"__{name}__")
    return call(b, function, value, *args) if function else _NOT_IMPLEMENTED


def _refuse(b: Builder, function: object, *args: Value) -> NoReturn:
    types = ", ".join(arg.describe() for arg in args)
    b.refuse(f"{name_of(function)}({types}) cannot be compiled", SEE_DOCS)


def _binary(function: object, name: str, reflected: str, b: Builder, x: Value, y: Value) -> Value:
    """Try the left operand's method and then the right one's, as Python does."""
    if any(issubclass(operand.cls, np.ndarray | np.generic) for operand in (x, y)):
        _refuse(b, function, x, y)  # NumPy would treat the instance as an array of objects.
    if name in ("eq", "ne") and NONE in (x, y):
        return constant(name == "ne")

    def otherwise(result: Value) -> Value:
        return result if result != _NOT_IMPLEMENTED else _special(b, reflected, y, x)

    def last(result: Value) -> Value:
        if result != _NOT_IMPLEMENTED:
            return result
        if name == "ne":
            return call(b, operator.not_, call(b, operator.eq, x, y))
        _refuse(b, function, x, y)

    return each(b, last, each(b, otherwise, _special(b, name, x, y)))


def _unary(function: object, b: Builder, instance: Value, /, *args: Value) -> Value:
    result = _special(b, name_of(function).rpartition(".")[2], instance, *args)
    return result if result != _NOT_IMPLEMENTED else _refuse(b, function, instance, *args)


@implements(operator.truth, on=Instance)
def _truth(b: Builder, instance: Instance, /) -> Value:
    if hasattr(instance.of, "__bool__"):
        return _unary(bool, b, instance)
    return (
        call(b, bool, call(b, len, instance)) if hasattr(instance.of, "__len__") else constant(True)
    )


for _name, _reflected in ({name: f"r{name}" for name in _ARITHMETIC.split()} | _RELATIONS).items():
    _function = getattr(operator, f"__{_name}__")
    implements(_function, on=Instance)(partial(_binary, _function, _name, _reflected))
implements(divmod, on=Instance)(partial(_binary, divmod, "divmod", "rdivmod"))
for _function in _OF_FIRST_ARGUMENT:
    implements(_function, on=Instance, first=True)(partial(_unary, _function))
implements(_call_method)(_call_method)

load_models()
for _cls, _model in RECORDS.items():
    if "__new__" in _model.methods:
        implements(_cls)(partial(_construct, _cls))
