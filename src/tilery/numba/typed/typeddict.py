"""`typed.Dict` as Python sees it. `rules.typed_containers` has it for compiled code."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, TypeVar

from tilery.numba.core import config, types
from tilery.numba.core.errors import TypingError
from tilery.numba.core.specimens import specimen
from tilery.numba.core.typing.typeof import typeof
from tilery.numba.stored_values import read, usual_items, writer
from tilery.numba.typed.container import TypedContainer

K = TypeVar("K")
V = TypeVar("V")


class Dict(TypedContainer, MutableMapping[K, V]):
    """A dict whose keys and values are cast to the declared types, or else to the first ones'."""

    __slots__ = ("__weakref__", "_type")
    _items: dict[Any, Any]
    _TYPE_CLASS = types.DictType

    def __new__(cls, *args: Any, **options: Any) -> Any:
        return dict(*args) if config.DISABLE_JIT else object.__new__(cls)

    def __init__(self, *args: Any, dcttype: Any = None, n_keys: int = 0) -> None:
        if len(args) > 1:
            raise TypingError(f"Dict expect at most 1 argument, got {len(args)}")
        if not (dcttype is None or isinstance(dcttype, types.DictType)):
            raise TypeError("*dcttype* must be a DictType")
        if n_keys < 0:
            raise RuntimeError("expecting *n_keys* to be >= 0")
        self._items, self._type = {}, dcttype
        self._note_change()
        for source in args:
            if isinstance(source, Mapping):
                raise TypingError("dict(mapping) is not supported")
            if not isinstance(source, Iterable):
                raise TypingError(f"'{type(source)}' object is not iterable")
            self.update(source)

    @classmethod
    def empty(cls, key_type: Any, value_type: Any, n_keys: int = 0) -> Any:
        """Return an empty dict for keys and values of these types."""
        return cls(dcttype=types.DictType(key_type, value_type), n_keys=n_keys)

    @property
    def _dict_type(self) -> Any:
        return self._known_type

    @property
    def _numba_type_(self) -> Any:
        if not self._typed:
            raise TypeError("invalid operation on untyped dictionary")
        return self._type

    def _usual_fields(self) -> dict[str, object]:
        return {"_items": usual_items(self._type)} if self._typed and not self._items else {}

    def _key(self, key: object) -> Any:
        return writer(self._type.key_type)(key) if self._typed else key

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, key: K) -> Any:
        value = self._items[self._key(key)]
        return read(self._type.value_type, value)

    def __setitem__(self, key: K, value: V) -> None:
        if not self._typed:
            self._type = types.DictType(typeof(key), typeof(value))
        self._items[self._key(key)] = writer(self._type.value_type)(value)
        self._note_change()

    def __delitem__(self, key: K) -> None:
        del self._items[self._key(key)]
        self._note_change()

    def __iter__(self) -> Iterator[K]:
        return iter([read(self._type.key_type, key) for key in self._items])

    def __contains__(self, key: object) -> bool:
        return bool(self._items) and self._key(key) in self._items

    def setdefault(self, key: K, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def popitem(self) -> tuple[K, V]:
        key, value = self._items.popitem()
        self._note_change()
        return read(self._type.key_type, key), read(self._type.value_type, value)

    def clear(self) -> None:
        self._items.clear()
        self._note_change()

    def copy(self) -> Any:
        return Dict._from_items(self._dict_type, self._items.copy())

    __copy__ = copy

    def __str__(self) -> str:
        return "{" + ", ".join(f"{key}: {value}" for key, value in self.items()) + "}"

    def __repr__(self) -> str:
        return f"{self._dict_type}({self})"


@specimen.register
def _specimen(type_: types.DictType) -> Any:
    return Dict._from_items(type_, {})
