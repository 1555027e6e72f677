"""`typed.Set` as Python sees it. `rules.typed_containers` has it for compiled code."""

from __future__ import annotations

from collections.abc import Iterator, MutableSet
from typing import Any, TypeVar

from tilery.numba.core import config, types
from tilery.numba.core.specimens import specimen
from tilery.numba.core.typing.typeof import typeof
from tilery.numba.stored_values import read, usual_items, writer
from tilery.numba.typed.container import TypedContainer

K = TypeVar("K")


class Set(TypedContainer, MutableSet[K]):
    """A set whose keys are cast to one type: the declared one, or else that of the first.

    They are kept as the keys of a dict, and so come in the order in which they were added.
    """

    __slots__ = ("__weakref__", "_type")
    _items: dict[Any, bool]
    _TYPE_CLASS = types.SetType

    def __new__(cls, settype: Any = None) -> Any:
        return set() if config.DISABLE_JIT else object.__new__(cls)

    def __init__(self, *, settype: Any = None) -> None:
        if not (settype is None or isinstance(settype, types.SetType)):
            raise TypeError("*settype* must be a SetType")
        self._items, self._type = {}, settype
        self._note_change()

    @classmethod
    def empty(cls, key_type: Any) -> Any:
        """Return an empty set for keys of this type."""
        return cls(settype=types.SetType(key_type))

    @property
    def _numba_type_(self) -> Any:
        if not self._typed:
            raise TypeError("invalid operation on untyped set")
        return self._type

    def _usual_fields(self) -> dict[str, object]:
        return {"_items": usual_items(self._type)} if self._typed and not self._items else {}

    def __len__(self) -> int:
        return len(self._items)

    def __contains__(self, key: object) -> bool:
        return bool(self._items) and writer(self._type.key_type)(key) in self._items

    def __iter__(self) -> Iterator[K]:
        return iter([read(self._type.key_type, key) for key in self._items])

    def add(self, key: K) -> None:
        if not self._typed:
            self._type = types.SetType(typeof(key))
        self._items[writer(self._type.key_type)(key)] = True
        self._note_change()

    def discard(self, key: K) -> None:
        if not self._typed:
            raise TypeError("Cannot discard from an untyped set")
        self._items.pop(writer(self._type.key_type)(key), None)
        self._note_change()

    def copy(self) -> Any:
        if not self._typed:
            raise TypeError("Cannot copy an untyped set")
        return Set._from_items(self._type, self._items.copy())

    def __str__(self) -> str:
        return "{" + ", ".join(map(format, self)) + "}"

    def __repr__(self) -> str:
        return f"{self._type if self._typed else 'UntypedSet'}({self})"


@specimen.register
def _specimen(type_: types.SetType) -> Any:
    return Set._from_items(type_, {})
