"""Where a function finds the values that are not its arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum, auto
from types import FunctionType
from typing import Any, cast

import numpy as np

from tilery.abi.introspection import getter_of, is_tuple
from tilery.abi.models.constants import ConstantSig
from tilery.abi.signature import Sig


@dataclass(frozen=True, eq=False)
class Query:
    """A call that tells the compiler something about objects that it knows."""

    function: Callable[..., object]
    arguments: tuple[object, ...]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Query) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> object:
        return _identity((self.function, self.arguments))


def _identity(value: object) -> object:
    """Return a key for a value.

    The compiler makes tuples and numbers anew whenever it needs them.
    """
    if is_tuple(value):
        return type(value), *map(_identity, value)
    if type(value) in (float, complex, bytes, range, slice) or isinstance(value, np.generic):
        return type(value), repr(value)
    return ConstantSig(value)


class Lookup(Enum):
    GLOBAL = auto()  # It is a global, or else a builtin.
    CELL = auto()
    DEFAULT = auto()  # It is the default of a parameter.
    CODE = auto()  # It is the function's code object, which reloaders replace.
    ARGUMENT = auto()  # It is an argument of the call at hand. Only its attributes are captured.
    QUERY = auto()  # It is the result of a `Query`.


@dataclass(frozen=True)
class Reference:
    """Where a function finds a value that is not one of its arguments."""

    source: FunctionType | Query
    kind: Lookup
    name: str = ""
    attributes: tuple[str, ...] = ()  # They are followed in turn, as in `settings.DT`.

    @property
    def spelling(self) -> str:
        return ".".join((self.name, *self.attributes))


class Watch(Enum):
    """Whether a running kernel sees a change to a capture."""

    NEVER = auto()
    LATEST = auto()  # It sees each new value that has the same type.
    DECIDING = auto()  # A loop waits for it too, so any other change is a limit of compiled code.


@dataclass(frozen=True)
class Capture:
    """A hidden argument. It is read anew, and must still match `sig`, at each call."""

    reference: Reference
    sig: Sig
    watch: Watch = Watch.NEVER


def passes_property(reference: Reference) -> bool:
    """Return whether one of its attributes is now a property whose code would be compiled."""
    value = _root(reference)
    for attribute in reference.attributes:
        if getter_of(type(value), attribute):
            return True
        value = getattr(value, attribute)
    return False


_arguments: ContextVar[Mapping[str, object]] = ContextVar("arguments")


@contextmanager
def with_arguments(arguments: Mapping[str, object]) -> Iterator[None]:
    """Resolve the references to arguments by these values meanwhile."""
    token = _arguments.set(arguments)
    try:
        yield
    finally:
        _arguments.reset(token)


def position_of(reference: Reference) -> int | None:
    """Return the position of the argument at which a reference starts, or None if at none."""
    if reference.kind is not Lookup.ARGUMENT or isinstance(reference.source, Query):
        return None
    return reference.source.__code__.co_varnames.index(reference.name)


def resolve(reference: Reference) -> object:
    """Return the current value. Raise NameError or AttributeError, as Python would."""
    value = _root(reference)
    for attribute in reference.attributes:
        value = getattr(value, attribute)
    return value


def _root(reference: Reference) -> object:
    function, name = reference.source, reference.name
    if isinstance(function, Query):
        try:
            with np.errstate(all="ignore"):
                return function.function(*function.arguments)
        except Exception as error:
            raise AttributeError(f"'{name}' raises {error!r}") from error
    code = function.__code__
    try:
        match reference.kind:
            case Lookup.CODE:
                return code
            case Lookup.GLOBAL:
                scope = function.__globals__
                return (scope if name in scope else cast(Any, function).__builtins__)[name]
            case Lookup.ARGUMENT:
                return _arguments.get({})[name]
            case Lookup.CELL:
                return (function.__closure__ or ())[code.co_freevars.index(name)].cell_contents
            case _:
                positional = reversed(code.co_varnames[: code.co_argcount])
                defaults = zip(positional, reversed(function.__defaults__ or ()), strict=False)
                return dict(defaults, **function.__kwdefaults__ or {})[name]
    except (LookupError, ValueError):
        raise NameError(f"name {name!r} is not defined", name=name) from None
