"""Instances of classes, and the classes of Tilery's own that stand for real ones."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from opcode import opmap
from types import FunctionType
from typing import TypeVar

from tilery.abi.classes import is_written_in_python
from tilery.abi.crossing import Wrapper
from tilery.abi.introspection import is_library
from tilery.frontend.objects.structs import Family, Struct, Tier

C = TypeVar("C", bound=type)
_STORE = opmap["STORE_ATTR"]
_CONSTRUCTORS = ("__init__", "__post_init__")


@dataclass(frozen=True)
class Object(Struct):
    """A struct whose behaviour is that of its family's model, or else of its class."""

    def __init_subclass__(cls) -> None:
        cls.precedence += 1  # What is registered on a subclass goes ahead of the special methods.


# The key is a model, or a real class whose call makes an instance of a model.
MODELS: dict[type, Family] = {}


def models(
    real: type,
    *,
    kind: type[Object] = Object,
    first_tier: Tier = Tier.VARIABLES,
    constructs: bool = True,
) -> Callable[[C], C]:
    """Make a class in the compiled subset the model of a real one.

    A call of the model makes an instance, and so does a call of the real class if the model
    `constructs` it. The user's code sees only the names that the real class has, and the public
    fields that the model's body annotates.
    """

    def register(model: C) -> C:
        MODELS[model] = Family(real, kind, first_tier=first_tier, model=model)
        if constructs:
            MODELS[real] = MODELS[model]
        return model

    return register


def is_public_field(instance: Object, name: str) -> bool:
    """Return whether a model has this field because each instance of its real class does."""
    model = instance.family.model
    return bool(model and name[0] != "_" and name in model.__annotations__)


def family_of(cls: type) -> Family:
    """Return the family of the objects that a call of the class makes."""
    if is_library(cls.__module__) or cls in MODELS:
        return MODELS.get(cls) or Family(cls, Object, model=cls)
    if issubclass(cls, Wrapper) and (
        found := next(filter(None, map(model_for, cls.__mro__)), None)
    ):
        return replace(found, cls=cls)
    if not _assigns(cls):
        return Family(cls, Object, first_tier=Tier.VALUE)
    bases = [base for base in cls.__mro__[1:] if is_written_in_python(base)]
    return Family(cls, Object, changes=True, kin=bases[-1] if bases else None)


def _assigns(cls: type) -> bool:
    """Return whether a method other than a constructor assigns to any attribute.

    This is only a guess at whether the instances change, so no call has to check it.
    """
    members = (member for base in cls.__mro__[:-1] for member in vars(base).values())
    codes = (member.__code__ for member in members if isinstance(member, FunctionType))
    return any(_STORE in x.co_code[::2] for x in codes if x.co_name not in _CONSTRUCTORS)


def model_for(real: type) -> Family | None:
    """Return the family of the model that constructs a real class, or else of its first."""
    families = (MODELS.get(real), *MODELS.values())
    return next((family for family in families if family and family.cls is real), None)
