"""Looks a name up in a class or in its model. Each call of the kernel checks what was found."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NoReturn

from tilery.abi.classes import (
    MemberKind,
    base_at,
    functions_of,
    kind_of,
    obstacle_of,
    outline_of,
    owner_of,
)
from tilery.abi.introspection import is_library
from tilery.abi.models.records import RECORDS
from tilery.abi.references import Lookup, Query, Reference
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import query
from tilery.frontend.core.latest import latest
from tilery.frontend.core.registry import SEE_DOCS
from tilery.frontend.core.values import Instance, Method, Static, Tuple, Value, constant
from tilery.frontend.objects.exception_model import MODELLED, BaseExceptionModel
from tilery.frontend.objects.models import MODELS, Object
from tilery.frontend.objects.structs import Family


@dataclass(frozen=True)
class Member:
    """What a search of a class's bases found."""

    kind: MemberKind
    cls: type
    name: str
    after: type | None = None  # The search began behind this base.

    @property
    def owner(self) -> type:
        found = owner_of(self.cls, self.name, self.after)
        assert found
        return found

    def function(self, b: Builder) -> Value:
        """Return the function behind it, or the three of a property."""
        if self.kind is MemberKind.OF_OBJECT:
            return Static(vars(object)[self.name])
        if self.cls in RECORDS:
            return Static(RECORDS[self.cls].methods[self.name])
        label = f"{self.cls.__name__}.{self.name}"
        found = _ask(b, label, functions_of, self.cls, self.name, self.after)
        if self.kind is not MemberKind.GENERATED:
            return found
        owner = _ask(b, label, base_at, self.cls, self.cls.__mro__.index(self.owner))
        return Method(generated_method, Tuple((owner, found)))

    def reference(self) -> Reference:
        """Return where each call finds a member that is no descriptor."""
        base = Query(base_at, (self.cls, self.cls.__mro__.index(self.owner)))
        return Reference(base, Lookup.QUERY, self.owner.__name__, (self.name,))

    def bound(self, b: Builder, instance: Value | None, cls: type) -> Value:
        """Return what its `__get__` gives, unless it is one that reads the instance."""
        match self.kind:
            case MemberKind.METHOD | MemberKind.GENERATED | MemberKind.OF_OBJECT:
                function = self.function(b)
                return _bound(function, instance) if instance else function
            case MemberKind.CLASS_METHOD:
                return _bound(self.function(b), Static(cls))
            case MemberKind.STATIC_METHOD:
                return self.function(b)
            case MemberKind.VALUE if is_library(self.cls.__module__):
                return constant(vars(self.owner)[self.name])
            case MemberKind.VALUE if vars(self.owner)[
                self.name
            ] is None and not b.translation.shadows.reader_of(self.reference()):
                return self.function(b)
            case MemberKind.VALUE:
                return latest(b, self.reference())
        self.refuse(b)

    def refuse(self, b: Builder) -> NoReturn:
        b.refuse(f"{self.cls.__name__}.{self.name} cannot be compiled", SEE_DOCS)


def generated_method(owner_and_method: tuple[type, object], /, *args: object) -> object:
    """Run a method that `dataclass` wrote. Only compiled code can."""


def _ask(b: Builder, label: str, question: Callable[..., object], *objects: Hashable) -> Value:
    """Do as `query`, but once for the whole program. No answer varies at run time."""
    answers, key = b.translation.class_facts, (question, *objects)
    if key not in answers:
        answers[key] = query(b, question, *objects, name=label)
    return answers[key]


def _bound(function: Value, receiver: Value) -> Method:
    return Method(function.value if isinstance(function, Static) else function, receiver)


def check_class(b: Builder, cls: type) -> None:
    """Raise CompileError unless the instances of a class of the user's are plain objects."""
    _ask(b, cls.__name__, outline_of, cls)
    if obstacle := obstacle_of(cls):
        if cls.__module__.partition(".")[0] in sys.stdlib_module_names:
            b.refuse(f"the class {cls.__name__} cannot be compiled", SEE_DOCS)
        b.refuse(
            f"the class {cls.__name__} has {obstacle}, which cannot be compiled",
            "Use a plain class or a dataclass.",
        )


def find_in_class(b: Builder, cls: type, name: str, after: type | None = None) -> Member | None:
    if not is_library(cls.__module__):
        _ask(b, cls.__name__, outline_of, cls)
    owner = owner_of(cls, name, after)
    if (
        name in MODELLED
        and owner
        and owner.__module__ == "builtins"
        and issubclass(owner, BaseException)
    ):
        return find_in_class(b, BaseExceptionModel, name)
    return Member(kind_of(owner, name), cls, name, after) if owner else None


def find_member(b: Builder, value: Value, name: str) -> Member | None:
    """Return what the class of a value has under a name. What its model lacks is `UNKNOWN`."""
    if isinstance(value, Object) and value.family.model:
        return find_in_model(b, value.family, name)
    if not isinstance(value, Instance):
        return find_in_class(b, value.cls, name)
    if name in RECORDS[value.of].methods:
        return Member(MemberKind.METHOD, value.of, name)
    return _not_modelled(value.of, name)


def find_in_model(b: Builder, family: Family, name: str) -> Member | None:
    assert family.model
    found, real = find_in_class(b, family.model, name), owner_of(family.cls, name)
    if found and found.owner is not object and not _is_outdated(found.owner, real):
        return found
    return _not_modelled(family.cls, name)


def _not_modelled(cls: type, name: str) -> Member | None:
    owner = owner_of(cls, name)
    kind = MemberKind.OF_OBJECT if owner is object else MemberKind.UNKNOWN
    return Member(kind, cls, name) if owner else None


def _is_outdated(model: type, real: type | None) -> bool:
    """Return whether a member of this model stands for one that the class `real` overrides."""
    modelled = MODELS[model].cls if model in MODELS else None
    return bool(modelled and real and real is not modelled and issubclass(real, modelled))
