"""Stands in for the parts of Numba's compiler that libraries import, but that Tilery has not."""

from __future__ import annotations

from typing import Any, NoReturn

from tilery.numba.core.errors import UnsupportedError


class Unsupported:
    """It can be imported. Any use raises UnsupportedError."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"<{self._name}, which Tilery does not have>"

    def __call__(self, *args: object, **keywords: object) -> NoReturn:
        raise UnsupportedError(f"{self._name} is a part of Numba's compiler, which Tilery replaces")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return Unsupported(f"{self._name}.{name}")


# These classes of types have a data model of a library's own.
MODELLED: set[type] = set()
