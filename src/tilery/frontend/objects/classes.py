"""Calls of classes, and questions about the class of an instance."""

from __future__ import annotations

from tilery.abi.classes import MemberKind, is_written_in_python
from tilery.abi.introspection import is_library
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import NONE, Value
from tilery.frontend.objects.members import check_class, find_member
from tilery.frontend.objects.models import MODELS, family_of
from tilery.frontend.objects.struct_construction import construct
from tilery.frontend.objects.structs import Struct


def can_instantiate(cls: type) -> bool:
    return cls in MODELS or is_library(cls.__module__) or is_written_in_python(cls)


def instantiate(b: Builder, cls: type, /, *args: Value, **kwargs: Value) -> Struct:
    """Return a new instance of a model, of a class that has one, or of a class of the user's."""
    family = family_of(cls)
    if not family.model:
        check_class(b, cls)
    if abstract := ", ".join(sorted(getattr(cls, "__abstractmethods__", ()))):
        b.fail(TypeError, f"Can't instantiate abstract class {cls.__name__} without {abstract}")

    def check_result(result: Value) -> None:
        if result != NONE:
            b.fail(TypeError, f"__init__() should return None, not '{result.describe()}'")

    def initialise(instance: Struct) -> None:
        member = find_member(b, instance, "__init__")
        assert member
        if member.kind is not MemberKind.OF_OBJECT:
            each(b, check_result, call(b, member.bound(b, instance, family.cls), *args, **kwargs))
        elif args or kwargs:
            b.fail(TypeError, f"{cls.__name__}() takes no arguments")

    return construct(b, family, initialise)


@implements(object.__init__)
def _object_init(b: Builder, instance: Value, /, *args: Value, **kwargs: Value) -> None:
    if args or kwargs:
        b.fail(TypeError, "object.__init__() takes exactly one argument")
