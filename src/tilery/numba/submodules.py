"""Lets a package import its modules when they are first used, as in `numba.np.numpy_support`."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def on_demand(package: str, **homes: str) -> Callable[[str], Any]:
    """Return a package's `__getattr__`. `homes` gives the modules of names that are no modules."""

    def find(name: str) -> Any:
        if name in homes:
            return getattr(import_module(f"{package}.{homes[name]}"), name)
        if name.isidentifier() and not name.startswith("_") and find_spec(f"{package}.{name}"):
            return import_module(f"{package}.{name}")
        path = package.removeprefix("tilery.")
        raise AttributeError(f"Tilery, which stands in for Numba, has no {path}.{name}")

    return find
