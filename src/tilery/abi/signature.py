"""The interface that the model of each type of value implements. The models are in `models`.

A `Sig` describes a value as far as compiled code is specialised on it. The value travels as a flat
run of machine scalars, its slots.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

from tilery.abi.native.writer import RecordWriter
from tilery.ir.types import Type

Describer = Callable[[Any], "Sig | None"]
D = TypeVar("D", bound=Describer)

AS_ARRAY = "If it is meant as a plain array, convert it with np.asarray(...) first."

_DESCRIBERS: dict[type, list[Describer]] = {}


class Sig:
    """A subclass is a frozen dataclass, which can be hashed and pickled."""

    @property
    def slots(self) -> tuple[Type, ...]:
        """The layout. A slot of type OWNER is a counted reference."""
        raise NotImplementedError

    @property
    def parts(self) -> tuple[Sig, ...]:
        """The `Sig`s of the values that it contains."""
        return ()

    def parts_of(self, value: Any) -> Sequence[object]:
        """Return the values that a value of this `Sig` contains, one for each of `parts`."""
        return ()

    def slot_names(self, name: str) -> list[str]:
        """Return a name for each slot of the parameter that has this name."""
        return [name] * len(self.slots)

    def key(self, identify: Callable[[object], object]) -> object:
        """Return its share of the cache key, without that of its parts.

        The key's `repr` must mean the same in another process. `identify` gives such a stand-in
        for a class or another object.
        """
        return repr(self)

    def generalised(self) -> Sig:
        """Return it without the details that only some code is specialised on."""
        return self

    def converter(self, writer: RecordWriter, slot: int) -> int:
        """Write the `Converter` of a value whose slots begin at `slot`."""
        raise NotImplementedError


class UnsupportedTypeError(TypeError):
    """No `Sig` describes a value. Whoever knows its name and line makes this a CompileError."""

    def __init__(self, description: str, hint: str) -> None:
        super().__init__(description, hint)
        self.description = description  # It completes "'x' is ...".
        self.hint = hint


def describes(*classes: type) -> Callable[[D], D]:
    """Register a function that returns the `Sig` of an instance of these classes.

    It sees instances of subclasses too. If it returns None, the next describer or base is tried.
    """

    def register(describer: D) -> D:
        for cls in classes:
            _DESCRIBERS.setdefault(cls, []).insert(0, describer)  # An import may be run again.
        return describer

    return register


@cache
def load_models() -> None:
    """Import every model, and so register it."""
    import pkgutil

    models = importlib.import_module(f"{__package__}.models")
    for module in pkgutil.iter_modules(models.__path__, f"{models.__name__}."):
        importlib.import_module(module.name)


@cache
def _usual_classes() -> frozenset[type]:
    """Return the classes whose models were imported before any value was described.

    A class that is registered later may belong to an import that Ctrl-C has cut short.
    """
    return frozenset(_DESCRIBERS)


def sig_of(value: object) -> Sig:
    """Return how code is specialised on a value. Raise UnsupportedTypeError if it cannot be."""
    cls = type(value)
    if cls not in _usual_classes():  # A process that sees only those imports no other model.
        load_models()
    for base in cls.__mro__:
        for describer in _DESCRIBERS.get(base, ()):
            if sig := describer(value):
                return sig
    hint = "Use numbers, strings, NumPy arrays, containers, plain classes, functions or None."
    if plain := next((x for x in (list, tuple, dict, set) if isinstance(value, x)), None):
        hint = f"If the kernel only reads its items, pass {plain.__name__}(...) of it."
    if hasattr(cls, "__next__"):
        hint = "If it ends, and nothing else needs its items, pass list(...) of it."
    if hasattr(cls, "__array__"):
        hint = AS_ARRAY
    if isinstance(value, bytearray):
        hint = "If the kernel only reads it, pass bytes(...) of it."
    raise UnsupportedTypeError(f"of type {cls.__name__}", hint)


def all_parts(sig: Sig) -> Iterator[Sig]:
    """Yield the `Sig`s inside this one, at any depth."""
    for part in dict.fromkeys(sig.parts):
        yield part
        yield from all_parts(part)


def slots_of(sigs: Iterable[Sig]) -> tuple[Type, ...]:
    """Return the slots of values that lie one after another."""
    return tuple(slot for sig in sigs for slot in sig.slots)


def converters(writer: RecordWriter, sigs: Iterable[Sig], slot: int) -> list[int]:
    """Write the converters of values that lie one after another, from `slot` on."""
    found = []
    for sig in sigs:
        found.append(sig.converter(writer, slot))
        slot += len(sig.slots)
    return found
