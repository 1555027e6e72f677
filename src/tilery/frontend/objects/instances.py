"""Instances of the classes that a `RecordSig` models, and the calls of the model's methods.

What the real class has and its model lacks is refused. `special_methods` has their operators.
"""

from __future__ import annotations

import inspect
from functools import partial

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
from tilery.frontend.core.registry import SEE_DOCS, call, check_arguments, implements
from tilery.frontend.core.values import (
    Instance,
    Method,
    Record,
    Static,
    Tuple,
    Value,
    alternatives,
    record,
)
from tilery.ir.expressions import Expr

_NOT_IMPLEMENTED = Static(NotImplemented)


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


implements(_call_method)(_call_method)

load_models()
for _cls, _model in RECORDS.items():
    if "__new__" in _model.methods:
        implements(_cls)(partial(_construct, _cls))
