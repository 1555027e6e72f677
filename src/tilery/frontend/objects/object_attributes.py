"""Reads, assigns and deletes the attributes of an instance, in the order of `object`'s methods."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

from tilery.abi.classes import MemberKind, owner_of
from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch
from tilery.frontend.core.registry import SEE_DOCS, call, implements
from tilery.frontend.core.values import NONE, UNBOUND, Static, Tuple, Union, Value, cases
from tilery.frontend.objects.members import Member, find_in_class, find_in_model, find_member
from tilery.frontend.objects.models import Object, is_public_field, model_for

_GETTER, _SETTER, _DELETER = range(3)


@dataclass(frozen=True)
class Super(Value):
    """The result of `super()`."""

    after: type
    receiver: Value

    @property
    def cls(self) -> type:
        return super


def object_attribute(b: Builder, instance: Object, name: str, *, is_library: bool) -> Value:
    """Return `instance.name`. Only the library sees what a model has and its real class lacks."""
    if name == "__class__":
        return Static(instance.cls)
    is_visible = is_library or hasattr(instance.cls, name) or is_public_field(instance, name)
    if instance.family.model and not is_visible:
        _missing(b, instance, name)
    member = find_member(b, instance, name)
    if member and member.kind is MemberKind.PROPERTY:
        if find_member(b, instance, "__getattr__"):
            member.refuse(b)  # `__getattr__` would handle the property's AttributeError.
        return _run_property(b, member, _GETTER, instance)
    if member and member.kind is MemberKind.UNKNOWN and not instance.family.model:
        member.refuse(b)

    def from_class() -> Value:
        if member is None or member.kind is MemberKind.SLOT:
            if fallback := find_member(b, instance, "__getattr__"):
                return call(b, fallback.bound(b, instance, instance.cls), Static(name))
            _missing(b, instance, name)
        if member.kind is not MemberKind.CACHED_PROPERTY:
            return member.bound(b, instance, instance.cls)
        value = call(b, member.function(b), instance)
        _store_field(b, instance, name, value, TypeError)
        return value

    if member is None and not find_member(b, instance, "__getattr__"):
        return instance.load(b, name)
    return or_else(b, instance.get(b, name), from_class)


def or_else(b: Builder, field: Value, otherwise: Callable[[], Value]) -> Value:
    """Return the value of a field, or wherever that is missing, the result of `otherwise`."""
    found = tuple(case for case in cases(field) if case[1] != UNBOUND)
    if len(found) == len(cases(field)):
        return field
    if not found:
        return otherwise()
    missing = expr_builders.any_of(when for when, x in cases(field) if x == UNBOUND)
    return branch(b, missing, otherwise, lambda: Union(found) if found[1:] else found[0][1])


def _missing(b: Builder, value: Value, name: str) -> NoReturn:
    b.fail(AttributeError, f"'{value.describe()}' object has no attribute '{name}'")


def _run_property(b: Builder, member: Member, which: int, instance: Value, *args: Value) -> Value:
    functions = member.function(b)
    assert isinstance(functions, Tuple)
    if functions.items[which] == NONE:
        role = ("getter", "setter", "deleter")[which]
        owner = f"'{instance.describe()}' object"
        b.fail(AttributeError, f"property '{member.name}' of {owner} has no {role}")
    return call(b, functions.items[which], instance, *args)


def set_object_attribute(
    b: Builder, instance: Object, name: str, value: Value, *, is_library: bool
) -> None:
    """Emit `instance.name = value`, or `del instance.name` if the value is `UNBOUND`."""
    if instance.family.model:
        member = find_member(b, instance, name)
        is_property = member and member.kind is MemberKind.PROPERTY
        if not (is_library or (is_property and hasattr(instance.cls, name))):
            b.refuse(f"{instance.describe()}.{name} cannot be changed here", SEE_DOCS)
    else:
        hook = find_member(b, instance, "__delattr__" if value == UNBOUND else "__setattr__")
        if hook and hook.kind is not MemberKind.OF_OBJECT:
            args = () if value == UNBOUND else (value,)
            call(b, hook.bound(b, instance, instance.cls), Static(name), *args)
            return
    set_plainly(b, instance, name, value)


def set_plainly(b: Builder, instance: Object, name: str, value: Value) -> None:
    """Do as `object.__setattr__`, or as `object.__delattr__` if the value is `UNBOUND`."""
    member = find_member(b, instance, name)
    kind = member and member.kind
    if member and kind is MemberKind.PROPERTY:
        which, args = (_DELETER, ()) if value == UNBOUND else (_SETTER, (value,))
        _run_property(b, member, which, instance, *args)
        return
    is_modelled = instance.family.model is not None
    if member and not is_modelled and kind in (MemberKind.UNKNOWN, MemberKind.OF_OBJECT):
        member.refuse(b)
    if value == UNBOUND:
        instance.load(b, name)
    if is_modelled or kind is MemberKind.SLOT:
        instance.store(b, name, value)
    else:
        _store_field(b, instance, name, value, AttributeError)


def _store_field(
    b: Builder, instance: Object, name: str, value: Value, error: type[Exception]
) -> None:
    if not owner_of(instance.family.model or instance.cls, "__dict__"):
        b.fail(error, f"'{instance.describe()}' object has no attribute '{name}'")
    instance.store(b, name, value)


def class_attribute(b: Builder, cls: type, name: str) -> Value:
    """Return an attribute of a class that is written in Python, or that has a model."""
    family = model_for(cls)
    if family and not hasattr(cls, name):
        member = None
    else:
        member = find_in_model(b, family, name) if family else find_in_class(b, cls, name)
    if name == "__name__":
        return Static(cls.__name__)  # The outline has it.
    of_type = owner_of(type(cls), name)
    if of_type and (member is None or hasattr(type(vars(of_type)[name]), "__set__")):
        b.refuse(f"{cls.__name__}.{name} cannot be compiled", SEE_DOCS)
    if member is None:
        b.fail(AttributeError, f"type object '{cls.__name__}' has no attribute '{name}'")
    return member.bound(b, None, cls)


def super_attribute(b: Builder, proxy: Super, name: str) -> Value:
    receiver = proxy.receiver
    is_class = isinstance(receiver, Static) and isinstance(receiver.value, type)
    cls = receiver.value if is_class and isinstance(receiver, Static) else receiver.cls
    searched = (receiver.family.model if isinstance(receiver, Object) else None) or cls
    if proxy.after not in searched.__mro__:
        b.fail(TypeError, "super(type, obj): obj must be an instance or subtype of type")
    member = find_in_class(b, searched, name, proxy.after)
    if member is None:
        _missing(b, proxy, name)
    if member.kind is MemberKind.PROPERTY and not is_class:
        return _run_property(b, member, _GETTER, receiver)
    return member.bound(b, None if is_class else receiver, cls)


@implements(super)
def _super(b: Builder, after: Value, receiver: Value, /) -> Value:
    if not (isinstance(after, Static) and isinstance(after.value, type)):
        b.fail(TypeError, f"super() argument 1 must be a type, not {after.describe()}")
    return Super(after.value, receiver)


def constant_name(b: Builder, name: Value) -> str:
    """Return the name of an attribute. Raise CompileError unless it is known at compile time."""
    if not issubclass(name.cls, str):
        b.fail(TypeError, f"attribute name must be string, not '{name.describe()}'")
    if not isinstance(name, Static):
        b.refuse("the name of an attribute must be known at compile time", "Use a dict instead.")
    return str.__str__(name.value)


def _plain(b: Builder, instance: Value) -> Object:
    if not isinstance(instance, Object) or instance.family.model:
        b.refuse(f"`object`'s methods cannot be compiled for a {instance.describe()}", SEE_DOCS)
    return instance


@implements(object.__setattr__)
def _object_setattr(b: Builder, instance: Value, name: Value, value: Value, /) -> None:
    set_plainly(b, _plain(b, instance), constant_name(b, name), value)


@implements(object.__delattr__)
def _object_delattr(b: Builder, instance: Value, name: Value, /) -> None:
    set_plainly(b, _plain(b, instance), constant_name(b, name), UNBOUND)
