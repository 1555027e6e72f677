"""What `typed.List`, `typed.Dict` and `typed.Set` share."""

from __future__ import annotations

from typing import Any, ClassVar, Self

from tilery.abi.crossing import Replicated
from tilery.numba.core import types


class TypedContainer(Replicated):
    """A subclass has a slot for `_type`, which is no `_TYPE_CLASS` until the items have a type."""

    __slots__ = ()
    _TYPE_CLASS: ClassVar[type[types.Type]]
    _type: Any

    @classmethod
    def _from_items(cls, type_: Any, items: Any) -> Self:
        made: Any = object.__new__(cls)
        made._items, made._type, made.__replicas__ = items, type_, None
        return made  # type: ignore[no-any-return]

    @property
    def _typed(self) -> bool:
        return isinstance(self._type, self._TYPE_CLASS)

    @property
    def _known_type(self) -> Any:
        return self._type if self._typed else None

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_items, (self._known_type, self._items.copy())
