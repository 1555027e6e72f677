"""`overload` and its kin, and the questions that compiled code asks about them.

Each question takes `Extensions` first. A loaded kernel asks it again once that class has changed,
and the disk cache always does, so neither serves code that another overload would now replace.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, NamedTuple, TypeVar

from tilery.abi.classes import about_members
from tilery.abi.decorated import Decorated
from tilery.numba.core import errors, types
from tilery.numba.core.decorators import njit

F = TypeVar("F", bound=Callable[..., Any])


class Extensions:
    """It changes whenever anything is registered."""

    revision = object()


class Call(NamedTuple):
    """The types of a call's arguments. The last of them go with the keywords."""

    types: tuple[Any, ...]
    keywords: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class _Overload:
    typer: Callable[..., Any]
    jit_options: Mapping[str, Any]
    strict: bool = True
    inline: object = "never"
    prefer_literal: bool = False
    receiver: Any = None  # A method or an attribute is for this type, or this class of types.
    answers: dict[Call, Any] = field(default_factory=dict)
    # The arguments at these positions must be literals. See `SentryLiteralArgs`.
    wanted: dict[Call, frozenset[int]] = field(default_factory=dict)

    def answer(self, call: Call) -> Any:
        """Return the implementation for a call, or else a text that says why there is none."""
        if call not in self.answers:
            try:
                self.answers[call] = self._implementation(call)
            except errors.NumbaError as error:
                self.answers[call] = str(error)
                self.wanted[call] = getattr(error, "requested_args", frozenset())
        return self.answers[call]

    def _implementation(self, call: Call) -> Any:
        if self.receiver is not None and not _is_of(call.types[0], self.receiver):
            return ""
        count = len(call.types) - len(call.keywords)
        args, named = call.types[:count], dict(zip(call.keywords, call.types[count:], strict=True))
        try:
            inspect.signature(self.typer).bind(*args, **named)
        except TypeError as error:
            return str(error)
        if (found := self.typer(*args, **named)) is None:
            return ""
        signature, function = found if isinstance(found, tuple) else (None, found)
        if not isinstance(function, FunctionType):
            raise AssertionError(f"an overload must return a Python function, not {function!r}")
        if self.strict and (difference := _difference(self.typer, function)):
            return difference
        if self.inline == "always" and not signature:
            return function  # Numba pastes it into its caller, whose options it then has.
        options = {x: value for x, value in self.jit_options.items() if not x.startswith("_")}
        return njit([signature] if signature else None, **options)(function)


class Attempt(NamedTuple):
    """One way to offer a call to an overload."""

    overload: _Overload
    has_literals: bool
    excludes_none: bool  # It is shown no optional types, so None is an error at run time.


def _is_of(type_: Any, wanted: Any) -> bool:
    return isinstance(type_, wanted) if isinstance(wanted, type) else bool(type_ == wanted)


def _difference(typer: Callable[..., Any], function: FunctionType) -> str | None:
    """Return how the two disagree on their parameters, unless either takes any number."""
    own, given = (inspect.signature(x).parameters.values() for x in (typer, function))
    if any(x.kind is x.VAR_POSITIONAL for x in (*own, *given)):
        return None
    if [x.name for x in own] == [x.name for x in given]:
        return None
    return f"Typing and implementation arguments differ: {list(own)} and {list(given)}"


# The key is a function, or a pair of "attribute" or "method" and a name.
_OVERLOADS: dict[Hashable, list[_Overload]] = {}
_JITABLE: dict[Hashable, Any] = {}
_LABELS: set[str] = set()


def label_of(target: Any) -> str:
    """Return a word for a target that is the same in each process. Others may share it."""
    if type(target) is tuple:
        return f".{target[1]}"
    name = getattr(target, "__qualname__", None) or getattr(target, "__name__", "")
    return f"{name}()".replace(" ", "")


def note_extended(target: object) -> None:
    """Make every kernel that uses the target ask again what it means."""
    _LABELS.add(label_of(target))
    Extensions.revision = object()


def is_extended(label: str) -> bool:
    return label in _LABELS


@about_members
def extended_among(_: type, labels: str) -> str:
    """Return those of some labels for which anything is registered."""
    return sys.intern(" ".join(filter(is_extended, labels.split())))


@about_members
def outline_of_overloads(_: type, target: Hashable) -> tuple[Any, bool, bool]:
    """Return a target's jitable form or None, whether it has overloads, and any prefer literals."""
    found = _OVERLOADS.get(target, ())
    return _JITABLE.get(target), bool(found), any(x.prefer_literal for x in found)


@about_members
def choose(_: type, target: Hashable, start: int, plain: Any, literal: Any) -> tuple[int, Any]:
    """Return the first attempt from `start` on that succeeds, and its implementation.

    If none does, return -1 and the reasons.
    """
    reasons: dict[str, None] = {}
    for position, attempt in list(enumerate(_attempts(target)))[start:]:
        given, keywords = literal if attempt.has_literals else plain
        if attempt.excludes_none:
            given = tuple(x.type if isinstance(x, types.Optional) else x for x in given)
        if not isinstance(answer := attempt.overload.answer(Call(given, keywords)), str):
            return position, answer
        reasons[answer] = None
    return -1, sys.intern("\n".join(filter(None, reasons)))


@about_members
def has_method(_: type, name: str, type_: object) -> bool:
    return any(_is_of(type_, x.receiver) for x in _OVERLOADS.get(("method", name), ()))


def wanted_literals(target: Hashable, call: Call) -> set[int]:
    """Return the positions of the arguments that some overload wants as literals."""
    return {k for one in _OVERLOADS.get(target, ()) for k in one.wanted.get(call, ())}


def attempt_at(target: Hashable, position: int) -> Attempt:
    return list(_attempts(target))[position]


def _attempts(target: Hashable) -> Iterator[Attempt]:
    for one in _OVERLOADS.get(target, ()):
        for has_literals in (one.prefer_literal, not one.prefer_literal):
            yield Attempt(one, has_literals, excludes_none=False)
            yield Attempt(one, has_literals, excludes_none=True)


def _registering(
    key: Hashable,
    receiver: object,
    jit_options: Mapping[str, Any] | None = None,
    strict: bool = True,
    inline: object = "never",
    prefer_literal: bool = False,
    *,
    target: str = "generic",
    **ignored: object,
) -> Callable[[F], F]:
    def register(typer: F) -> F:
        if target in ("generic", "cpu"):
            one = _Overload(typer, jit_options or {}, strict, inline, prefer_literal, receiver)
            _OVERLOADS.setdefault(key, []).append(one)
            note_extended(key)
        return typer

    return register


def overload(func: Hashable, *args: Any, **options: Any) -> Callable[[F], F]:
    """Register a function that takes the types of a call of `func`, and returns what to compile.

    It declines the call by returning None, or by raising `TypingError`.
    """
    return _registering(func, None, *args, **options)


def overload_attribute(typ: object, attr: str, **options: Any) -> Callable[[F], F]:
    """Do as `overload`, for an attribute of the values of a type or of a class of types."""
    return _registering(("attribute", attr), typ, **options)


def overload_method(typ: object, attr: str, **options: Any) -> Callable[[F], F]:
    """Do as `overload`, for a method of the values of a type or of a class of types."""
    return _registering(("method", attr), typ, **options)


def overload_classmethod(typ: object, attr: str, **options: Any) -> Callable[[F], F]:
    """Do as `overload`, for a method that is called on a class of types itself."""
    return _registering(("method", attr), types.TypeRef(typ), **options)


def register_jitable(function: Any = None, /, **options: Any) -> Any:
    """Let compiled code call a function with these options. Python's calls stay as they are."""

    def register(one: Any) -> Any:
        given = {x: value for x, value in options.items() if not x.startswith("_")}
        _JITABLE.setdefault(one, one if given.get("inline") == "always" else njit(one, **given))
        note_extended(one)
        return one

    return register if function is None else register(function)


def is_jitted(function: object) -> bool:
    """Return whether it is the result of `jit` or `njit`."""
    return isinstance(function, Decorated) and function.layout is None


def literally(obj: Any) -> Any:
    """Return the argument. Compiled code is specialised on its value."""
    return obj


@dataclass(frozen=True)
class SentryLiteralArgs:
    """Lets a typing function demand that the arguments of these names be literals."""

    literal_args: Sequence[str]
    pysig: inspect.Signature = field(default_factory=inspect.Signature)

    def for_function(self, func: Callable[..., Any]) -> SentryLiteralArgs:
        return self.for_pysig(inspect.signature(func))

    def for_pysig(self, pysig: inspect.Signature) -> SentryLiteralArgs:
        return SentryLiteralArgs(self.literal_args, pysig)

    def bind(self, *args: object, **kwargs: object) -> None:
        """Raise ForceLiteralArg unless they are. The kernel is then specialised on their values."""
        given = self.pysig.bind(*args, **kwargs).arguments
        names = [*list(given)[: len(args)], *kwargs]
        wanted = [x for x in names if x in self.literal_args]
        if not all(isinstance(given[name], types.Literal) for name in wanted):
            error = errors.ForceLiteralArg(f"{', '.join(wanted)} must be known at compile time")
            vars(error)["requested_args"] = frozenset(map(names.index, wanted))
            raise error


def literal_unroll(container: Any) -> Any:
    """Return the argument. A compiled loop over it is copied for each item, whatever its type."""
    return container
