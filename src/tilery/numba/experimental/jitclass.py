"""`jitclass`. It makes a plain class with slots, whose methods are kernels.

Python reaches each field through a property, and compiled code through `rules.fields`.
"""

from __future__ import annotations

import sys
import typing
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

from tilery.abi.classes import about_members
from tilery.numba.core import config, types
from tilery.numba.core.decorators import njit
from tilery.numba.core.typing.asnumbatype import as_numba_type
from tilery.numba.stored_values import read, slot_of, writer, zero_of

_KEPT = ("__module__", "__doc__", "__match_args__", "__hash__")


def jitclass(cls_or_spec: Any = None, spec: Any = None) -> Any:
    """Compile the methods of a class, whose fields have the types of `spec` or its annotations."""
    if spec is None and not isinstance(cls_or_spec, type):
        cls_or_spec, spec = None, cls_or_spec

    def decorate(cls: type) -> type:
        return cls if config.DISABLE_JIT else _compiled(cls, _fields(cls, spec))

    return decorate if cls_or_spec is None else decorate(cls_or_spec)


def _fields(cls: type, spec: Mapping[str, Any] | Sequence[Any] | None) -> dict[str, types.Type]:
    fields = dict(spec or ())
    for name, annotation in typing.get_type_hints(cls).items():
        if name not in fields:
            fields[name] = as_numba_type(annotation)
    for name, type_ in fields.items():
        if not isinstance(name, str):
            raise TypeError(f"spec keys should be strings, got {name!r}")
        if not isinstance(type_, types.Type):
            raise TypeError(f"spec values should be Numba type instances, got {type_!r}")
    return {_mangled(cls, name): type_ for name, type_ in fields.items()}


def _mangled(cls: type, name: str) -> str:
    is_private = name.startswith("__") and not name.endswith("__")
    return f"_{cls.__name__.lstrip('_')}{name}" if is_private else name


def _compiled(cls: type, fields: dict[str, types.Type]) -> type:
    if isinstance(getattr(cls, "class_type", None), types.ClassType):
        raise TypeError("cannot subclass from a jitclass")
    members: dict[str, Any] = {}
    for base in reversed(cls.__mro__[:-1]):
        members |= {} if base is typing.Generic else vars(base)
    code = {name: found for name, x in members.items() if (found := _jitted(name, x))}
    if shadowed := code.keys() & fields:
        raise NameError(f"name shadowing: {', '.join(sorted(shadowed))}")
    if others := [x for x in members if x not in code and not x.startswith(("__", "_abc_"))]:
        raise TypeError(f"class members are not yet supported: {', '.join(others)}")
    namespace = {name: members[name] for name in _KEPT if name in members} | code
    namespace |= {name: _field(name, type_) for name, type_ in fields.items()}
    namespace["__slots__"] = (*map(slot_of, fields), "__weakref__")
    namespace["__qualname__"] = cls.__qualname__
    namespace["_numba_type_"] = property(lambda self: self.class_type.instance_type)
    made: Any = type(cls.__name__, (), namespace)
    made.class_type = types.ClassInstanceType(made, fields).class_type
    return typing.cast(type, made)


def _jitted(name: str, member: object) -> Any:
    """Return a member of a class with its functions compiled, or None if it is no code."""
    if isinstance(member, FunctionType):
        return None if name.startswith("__annotate") else njit(member)
    if isinstance(member, staticmethod):
        return staticmethod(njit(member.__func__))
    if not isinstance(member, property):
        return None
    if member.fdel:
        raise TypeError(f"deleter is not supported: {name}")
    get, set_ = (x and njit(x) for x in (member.fget, member.fset))
    return property(get, set_, doc=member.__doc__)


def _field(name: str, type_: types.Type) -> property:
    slot, write = slot_of(name), writer(type_, False)

    def get(self: object) -> object:
        return read(type_, getattr(self, slot) if hasattr(self, slot) else zero_of(type_))

    return property(get, lambda self, value: setattr(self, slot, write(value)))


def instance_type_of(cls: type) -> types.ClassInstanceType | None:
    """Return the type of a jitclass's instances, or None for any other class."""
    own = vars(cls).get("class_type")
    return own.instance_type if isinstance(own, types.ClassType) else None


@about_members
def describe_spec(cls: type) -> str:
    """Return the fields of a jitclass and their types, as a text."""
    return sys.intern(str(instance_type_of(cls)))
