"""The methods that `dataclass` writes, which have no source, and the functions of its module.

A method's code says which fields it uses, so a call that checks the method has checked those too.
"""

from __future__ import annotations

import dataclasses
import inspect
import operator
import sys
from collections.abc import Callable
from copy import deepcopy
from dataclasses import MISSING, Field, FrozenInstanceError
from functools import partial
from types import FunctionType
from typing import Any

from tilery.abi.classes import describe_fields, qualified_name
from tilery.abi.references import Lookup, Reference
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import capture, query
from tilery.frontend.core.latest import latest
from tilery.frontend.core.registry import SEE_DOCS, call, implements
from tilery.frontend.core.values import UNBOUND, Static, Tuple, Value, constant
from tilery.frontend.library.arrays.intrinsics import unsupported
from tilery.frontend.library.copies import is_its_own_copy
from tilery.frontend.objects.attributes import get_attribute, set_attribute
from tilery.frontend.objects.hashing import equals_itself
from tilery.frontend.objects.members import find_in_class, generated_method
from tilery.frontend.objects.models import Object, models
from tilery.frontend.objects.object_attributes import Super, or_else, set_plainly, super_attribute
from tilery.frontend.objects.structs import Tier

_RELATIONS = ("eq", "lt", "le", "gt", "ge")
_REPLACE_ERROR = TypeError if sys.version_info >= (3, 13) else ValueError


def _with_init_vars(cls: Any) -> list[Field[Any]]:
    fields = cls.__dataclass_fields__.values()
    return [field for field in fields if field._field_type.name != "_FIELD_CLASSVAR"]


def _names(cls: type, is_used: Callable[[Field[Any]], object]) -> Value:
    return constant(tuple(field.name for field in dataclasses.fields(cls) if is_used(field)))


def _signature(method: Any) -> inspect.Signature:
    """Return a method's signature without its annotations, which Python might have to evaluate."""
    method = inspect.unwrap(method)
    bare = FunctionType(method.__code__, {}, None, method.__defaults__, method.__closure__)
    bare.__kwdefaults__ = method.__kwdefaults__
    return inspect.signature(bare)


@implements(generated_method, unions=True)
def _run(b: Builder, target: Tuple, /, *args: Value, **kwargs: Value) -> Value | None:
    owner, method = (item.value for item in target.items if isinstance(item, Static))
    name = method.__name__.strip("_")
    try:
        given = _signature(method).bind(*args, **kwargs).arguments
    except TypeError as error:
        b.fail(TypeError, f"{method.__qualname__}(): {error}")
    self, *rest = given.values()
    if not isinstance(self, Object):
        b.refuse(f"{method.__qualname__}({self.describe()}) cannot be compiled", SEE_DOCS)
    if name == "init":
        _initialise(b, owner, method, self, given)
        return None
    if name in ("setattr", "delattr"):
        return _change_frozen(b, owner, method.__name__, self, *rest)
    if name == "eq" and sys.version_info >= (3, 13):
        return call(b, _equal, _names(owner, lambda f: f.compare), self, *rest)
    if name in _RELATIONS:
        relation = Static(getattr(operator, name))
        return call(b, _compare, relation, _names(owner, lambda f: f.compare), self, *rest)
    if name == "hash":
        names = _names(owner, lambda f: f.compare if f.hash is None else f.hash)
        return call(b, _hash, names, self)
    title = query(b, qualified_name, self.cls, name=self.describe())
    return call(b, _repr, title, _names(owner, lambda f: f.repr), self)


def _initialise(
    b: Builder, owner: Any, method: FunctionType, self: Object, given: dict[str, Value]
) -> None:
    def in_closure(name: str) -> Value:
        spellings = (f"_dflt_{name}", f"__dataclass_dflt_{name}__")
        cell = next(x for x in method.__code__.co_freevars if x in spellings)
        return latest(b, Reference(method, Lookup.CELL, cell))

    def default(field: Field[Any]) -> Value:
        if field.default_factory is not MISSING:
            with b.within(field.name):
                return call(b, in_closure(field.name))
        if field.default is MISSING:
            b.fail(TypeError, f"{method.__qualname__}() missing an argument: '{field.name}'")
        if field.init:
            return capture(b, Reference(method, Lookup.DEFAULT, field.name))
        return in_closure(field.name)  # With slots, the class cannot hold the default.

    capture(b, Reference(method, Lookup.CODE))
    code, stored, init_vars = method.__code__, dataclasses.fields(owner), []
    for field in _with_init_vars(owner):
        name = field.name
        if not field.init and name not in (*code.co_names, *code.co_consts):
            continue
        # A keyword that comes from a hash table may be missing.
        value = or_else(b, given.get(name, UNBOUND), partial(default, field))
        if field not in stored:
            init_vars.append(value)
        elif owner.__dataclass_params__.frozen:
            set_plainly(b, self, name, value)
        else:
            set_attribute(b, self, name, value)
    if "__post_init__" in code.co_names:
        call(b, get_attribute(b, self, "__post_init__"), *init_vars)


def _change_frozen(
    b: Builder, owner: type, method: str, self: Object, name: Value, *value: Value
) -> Value:
    if not isinstance(name, Static):
        b.refuse("the name of an attribute must be known at compile time", SEE_DOCS)
    if self.cls is owner or any(field.name == name.value for field in dataclasses.fields(owner)):
        action = "assign to" if value else "delete"
        b.fail(FrozenInstanceError, f"cannot {action} field {name.value!r}")
    return call(b, super_attribute(b, Super(owner, self), method), name, *value)


def _values(instance: Any, names: tuple[str, ...]) -> Any:
    """Return a tuple of these attributes."""


@implements(_values)
def _attributes(b: Builder, instance: Value, names: Tuple, /) -> Value:
    known = (name.value for name in names.items if isinstance(name, Static))
    return Tuple(tuple(get_attribute(b, instance, name) for name in known))


# These are in the compiled subset, so that a dataclass that contains its own kind may recur.


def _compare(relation: Any, names: tuple[str, ...], x: Any, y: Any) -> Any:
    if type(x) is not type(y):
        return NotImplemented
    return relation(_values(x, names), _values(y, names))


def _equal(names: tuple[str, ...], x: Any, y: Any) -> Any:
    """From Python 3.13, the fields are compared without a test of their identity."""
    if type(x) is not type(y):
        return NotImplemented
    if not names or (not equals_itself(_values(x, names)) and x is y):
        return True
    for name in names[:-1]:
        if not (result := getattr(x, name) == getattr(y, name)):
            return result
    return getattr(x, names[-1]) == getattr(y, names[-1])


def _hash(names: tuple[str, ...], x: Any) -> int:
    return hash(_values(x, names))


def _repr(title: str, names: tuple[str, ...], x: Any) -> str:
    text, separator = title + "(", ""
    for name in names:
        text += separator + name + "=" + repr(getattr(x, name))
        separator = ", "
    return text + ")"


# The functions of the module


def _is_dataclass(b: Builder, cls: type) -> bool:
    found = find_in_class(b, cls, "__dataclass_fields__") is not None
    if found:
        query(b, describe_fields, cls, name=cls.__name__)
    return found


def _class_of(obj: Value) -> type:
    return obj.value if isinstance(obj, Static) and isinstance(obj.value, type) else obj.cls


implements(dataclasses.is_dataclass)(lambda b, obj: constant(_is_dataclass(b, _class_of(obj))))


@models(Field, first_tier=Tier.VALUE, constructs=False)
class _Field:
    def __init__(self, name: str) -> None:
        self.name = name


@implements(dataclasses.fields)
def _fields(b: Builder, class_or_instance: Value) -> Value:
    if not _is_dataclass(b, cls := _class_of(class_or_instance)):
        b.fail(TypeError, "must be called with a dataclass type or instance")
    return Tuple(tuple(call(b, _Field, Static(x.name)) for x in dataclasses.fields(cls)))


@implements(dataclasses.replace)
def _replace(b: Builder, obj: Value, /, **changes: Value) -> Value:
    if not _is_dataclass(b, obj.cls):
        b.fail(TypeError, "replace() should be called on dataclass instances")
    for field in _with_init_vars(obj.cls):
        if not field.init and field.name in changes:
            b.fail(_REPLACE_ERROR, f"field {field.name} is declared with init=False")
        if field.init and field.name not in changes:
            if field not in dataclasses.fields(obj.cls) and field.default is MISSING:
                b.fail(_REPLACE_ERROR, f"InitVar {field.name!r} must be specified with replace()")
            changes[field.name] = get_attribute(b, obj, field.name)
    return call(b, Static(obj.cls), **changes)


def _taken_apart(x: Any, make: type, path: str) -> Any:
    """Return a deep copy with a dict or a tuple for each dataclass.

    The path keeps a list of lists from being taken for a recursion.
    """
    if dataclasses.is_dataclass(x) and not isinstance(x, type):
        return _from_fields(x, make, path)
    if isinstance(x, list):
        return [_taken_apart(item, make, path + "[]") for item in x]
    if isinstance(x, (dict, tuple)) and not is_its_own_copy(x):
        unsupported("asdict() or astuple() of a field that is a dict, or a tuple of objects,")
    return deepcopy(x)


def _from_fields(x: Any, make: type, path: str) -> Any:
    """Return a dict or a tuple of the fields, each taken apart in turn."""


@implements(_from_fields)
def _collect_fields(b: Builder, x: Value, make: Static, path: Static, /) -> Value:
    parts = {}
    for name in (field.name for field in dataclasses.fields(x.cls)):
        with b.within(name):
            inner = Static(f"{path.value}.{name}")
            parts[name] = call(b, _taken_apart, get_attribute(b, x, name), make, inner)
    return call(b, dict, **parts) if make.value is dict else Tuple(tuple(parts.values()))


def _convert(make: type, b: Builder, obj: Value) -> Value:
    if not _is_dataclass(b, obj.cls):
        b.fail(TypeError, f"as{make.__name__}() should be called on dataclass instances")
    return _collect_fields(b, obj, Static(make), Static(""))


implements(dataclasses.asdict)(partial(_convert, dict))
implements(dataclasses.astuple)(partial(_convert, tuple))
