"""Finds the user's code that a call can reach, and the data that it shares with other code."""

from __future__ import annotations

from collections.abc import Iterator
from types import FunctionType, ModuleType

from tilery.abi.decorated import Decorated
from tilery.fallback.function_info import is_installed, package_of
from tilery.tools.checking.reach import free_values, instructions, is_library, reachable
from tilery.tools.checking.state import Part

_ATTRIBUTE_USES = ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR")


class Reachable:
    """Holds the values that a call can reach.

    Each attribute name in the code is looked up on every object, class and module that is reached.
    """

    def __init__(self, *roots: object) -> None:
        self.values = reachable(*roots)
        self._packages = {_package(v) for v in self.values if isinstance(v, Decorated)}
        while True:
            known = set(map(id, self.values))
            members = (_unwrapped(member) for _, member in self._members(of_objects=True))
            if not (new := [member for member in members if id(member) not in known]):
                break
            self.values += [value for value in reachable(*new) if id(value) not in known]

    def shared(self) -> Iterator[Part]:
        """Yield the current value of all that the call can change besides its arguments."""
        for function in self._functions():
            yield from free_values(function, stored=True).items()
            yield (
                f"the defaults of {function.__name__}",
                (function.__defaults__, function.__kwdefaults__),
            )
        yield from self._members(of_objects=False)

    def _functions(self) -> list[FunctionType]:
        return [f for f in self.values if isinstance(f, FunctionType) and self.is_own(f)]

    def _members(self, *, of_objects: bool) -> Iterator[Part]:
        code = (i for function in self._functions() for i in instructions(function.__code__))
        names = sorted({i.argval for i in code if i.opname in _ATTRIBUTE_USES})
        holders = {id(holder): holder for value in self.values for holder in _holders(value)}
        for holder in filter(self.is_own, holders.values()):
            if of_objects or isinstance(holder, type | ModuleType):
                members = getattr(holder, "__dict__", {})
                prefix = holder.__name__ if isinstance(holder, type | ModuleType) else ""
                yield from ((f"{prefix}.{n}", members[n]) for n in names if n in members)

    def is_own(self, value: object) -> bool:
        """Return whether a value is the user's.

        A library's globals hold caches, which may change.
        """
        package = _package(value)
        return package in self._packages or not (is_installed(package) or is_library(value))


def _package(value: object) -> str:
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0]
    return package_of(value if isinstance(value, type | FunctionType | Decorated) else type(value))


def _holders(value: object) -> tuple[object, ...]:
    if isinstance(value, FunctionType | Decorated):
        return ()
    return value.__mro__ if isinstance(value, type) else (value, *type(value).__mro__)


def _unwrapped(member: object) -> object:
    if isinstance(member, staticmethod | classmethod):
        return member.__func__
    return member.fget if isinstance(member, property) else member
