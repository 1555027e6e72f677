"""The plan by which a kernel's mutable objects cross the boundary.

The run-time library walks the graph and handles the Python objects. For the native ones it calls
the program's *crossing function*, with an `Operation` on one object of one node.
"""

from __future__ import annotations

import os
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Hashable
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from types import SimpleNamespace
from typing import Any

from tilery.abi.classes import is_written_in_python, obstacle_of
from tilery.abi.signature import Sig
from tilery.errors import UnsupportedValueError
from tilery.ir.types import Type


class Kind(Enum):
    """How the contents of a Python object are read and written."""

    INSTANCE = auto()
    RECORD = auto()  # It is a dict whose keys are its fields.
    LIST = auto()
    DEQUE = auto()
    DICT = auto()
    SET = auto()
    FROZEN_SET = auto()


class OuterVariable(tuple[Any, str]):
    """A global or the like: a dict and a key, or an object and a name. Its field is `value`."""

    __slots__ = ()

    @property
    def identity(self) -> Hashable:
        return id(self[0]), self[1]

    def value_or(self, default: object) -> object:
        holder, key = self
        return holder.get(key, default) if type(holder) is dict else getattr(holder, key, default)


class Wrapper:
    """An object of Tilery's own that crosses as its fields, and whose methods are a model's.

    As with containers, the types in one say nothing of those in another of its class.
    """

    __slots__ = ()

    def _usual_fields(self) -> dict[str, object]:
        """Return further values for any fields whose own say too little of their types."""
        return {}


class Replicated(Wrapper):
    """A wrapper of a list or a dict that reports each change, so that its shadows can be kept.

    `runtime.native.replicas` says how. It knows the order of the slots, which Python sorts.
    """

    # The first has a ticket for each plan, or None. An object from compiled code starts without.
    __slots__ = ("__replicas__", "__replicas_debt__", "_items")
    __replicas__: dict[int, Any] | None
    __replicas_debt__: int
    _items: Any

    def _note_change(self) -> None:
        """Drop the kept shadows. This follows the change, or another thread could keep old ones."""
        if (tickets := getattr(self, "__replicas__", {})) is None:
            return
        self.__replicas__ = None
        for ticket in list(tickets.values()):
            if ticket is not True:
                ticket.clear()
                self.__replicas_debt__ = -abs(getattr(self, "__replicas_debt__", 0))

    def __del__(self) -> None:
        self._note_change()
        self.__replicas_debt__ = -1 << 62  # This runs only once, even if the object lives on.


_STANDARD_FOLDER = os.path.dirname(os.__file__)
_KINDS: dict[type, Kind] = {
    **dict.fromkeys((dict, defaultdict, Counter, OrderedDict), Kind.DICT),
    **{list: Kind.LIST, deque: Kind.DEQUE, set: Kind.SET, frozenset: Kind.FROZEN_SET},
    **dict.fromkeys((SimpleNamespace, OuterVariable), Kind.INSTANCE),
}
MODULE_KEY = "__loader__"  # A dict that has this key is taken for the globals of a module.
# A container is made from these attributes, which count as its fields.
SETTINGS: dict[type, tuple[str, ...]] = {defaultdict: ("default_factory",), deque: ("maxlen",)}


def kind_of_class(cls: type) -> Kind | None:
    """Return how the instances of a class cross, or None if they get no shadows."""
    if cls in _KINDS:
        return _KINDS[cls]
    if crosses_with_model(cls):
        return Kind.INSTANCE
    is_plain = is_written_in_python(cls) and not obstacle_of(cls) and not hasattr(cls, "__array__")
    return Kind.INSTANCE if is_plain and not _is_standard(cls) else None


def crosses_with_model(cls: type) -> bool:
    """Return whether its instances cross as fields, though their class is not the user's."""
    return issubclass(cls, Wrapper) or is_twister(cls)


def allocator_of(cls: Any) -> Any:
    """Return the function that takes a class, and makes an empty instance."""
    return object.__new__ if issubclass(cls, Wrapper) else cls.__new__


def is_twister(cls: type) -> bool:
    """Return whether it is `random.Random`, whose state crosses as `_words` and `_position`."""
    return cls is getattr(sys.modules.get("random"), "Random", None)


def _is_standard(cls: type) -> bool:
    """Return whether it is a part of Python's library, such as a logger, and so no user's data."""
    package = str(cls.__module__).partition(".")[0]
    path = getattr(sys.modules.get(package), "__file__", None) or ""
    is_standard = package in sys.stdlib_module_names and path.startswith(_STANDARD_FOLDER)
    return is_standard and (package, cls.__name__) != ("argparse", "Namespace")


class UnexpectedItemError(UnsupportedValueError):
    """An item that is loaded on demand has a type that the code does not accept.

    The call is always undone, and is then compiled again.
    """


class Operation(IntEnum):
    MAKE = 0  # Make an empty native object, and put its slots in the `Shadow`.
    FILL = 1  # Give it the fields and the items that are in rows of slots.
    DUMP = 2  # Emit its items and its fields. Of a shadow, emit only those that may have changed.
    EMPTY = 3  # Drop its items, since another thread has changed the original.


@dataclass(frozen=True)
class Column:
    """A field of a node's objects, or their items, keys or values."""

    name: str
    accepted: Sig | None  # It is None if the column is not copied in.
    emitted: Sig | None
    is_assigned: bool  # It is a field to which the program may assign.


@dataclass(frozen=True)
class Node:
    """The objects that have one native type."""

    kind: Kind
    cls: type
    slots: tuple[Type, ...]  # These make up a reference. The first owns the object's own block.
    fields: tuple[Column, ...]
    items: tuple[Column, ...]
    is_written: bool  # The program may change a shadow.
    is_copied: bool  # Python gets a copy of a shadow, not the original, while the call runs.
    all_names: tuple[str, ...] | None  # If the program depends on it, there are no other fields.
    is_lazy: bool  # The program loads a shadow's parts on demand.
    expects_small: bool  # It is copied whole only because the guess saw no large one.
    is_refilled: bool  # A loop may wait for another thread to change the original.
    list_columns: tuple[Type, ...]  # A list has a column of each of these types.


@dataclass(frozen=True)
class Crossing:
    nodes: tuple[Node, ...] = ()
    numbers: tuple[int, ...] = ()  # This gives the node for the number in a `Sig`.
    roots: tuple[tuple[int, int], ...] = ()  # Each pairs the slot of an `ObjectSig` with its node.
    probes: tuple[Sig, ...] = ()  # The program looks for such keys in lazy tables.
    has_effects: bool = False  # The program prints or draws, which a declined call would repeat.
    # Python makes the call again if other code has changed what it writes. That may come to light
    # at any point, so all of its writes to arrays are saved.
    may_give_way: bool = False
    may_wait: bool = False  # A loop may wait for another thread to change an original.


NO_CROSSING = Crossing()
