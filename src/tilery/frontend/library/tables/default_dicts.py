"""`collections.defaultdict`."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from tilery.frontend.library.tables.dicts import models_table
from tilery.frontend.library.tables.hash_tables import HashTable


@models_table(defaultdict)
class DefaultDict(HashTable):
    def __init__(self, factory: Any = None, source: Any = (), /) -> None:
        if not (factory is None or callable(factory)):
            raise TypeError("first argument must be callable or None")
        HashTable.__init__(self)
        self.factory = factory
        self._update(source)

    @property
    def default_factory(self) -> Any:
        return self.factory

    @default_factory.setter
    def default_factory(self, factory: Any) -> None:
        self.factory = factory

    def _empty(self) -> DefaultDict:
        return DefaultDict(self.factory)

    def _missing(self, key: Any) -> Any:
        if self.factory is None:
            raise KeyError(key)
        value = self[key] = self.factory()
        return value
