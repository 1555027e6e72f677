"""Makes `import numba` give this package."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NamedTuple


class _Version(NamedTuple):
    major: int
    minor: int
    patch: int
    short: tuple[int, int]
    full: tuple[int, int, int]
    string: str
    tuple: tuple[str, ...]
    git_revision: None


VERSION = "0.68.0"  # This release of Numba is the oracle.
version_info = _Version(0, 68, 0, (0, 68), (0, 68, 0), VERSION, ("0", "68", "0"), None)
# With this folder on its path, a process finds a `numba` that calls `install`, and its metadata.
STAND_IN = os.path.join(os.path.dirname(os.path.abspath(__file__)), "stand_in")
_PACKAGE = "tilery.numba"


class _Finder:
    """Finds and loads `numba` and each module under it, as the very module that Tilery has."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith("numba."):
            return None
        parent, _, child = name.rpartition(".")
        own = find_spec(f"{import_module(parent).__name__}.{child}")
        loader: Any = self
        return own and ModuleSpec(name, loader, origin=own.origin, loader_state=own.name)

    def create_module(self, spec: ModuleSpec) -> None:
        """Ask for a blank module. If it were ours, its `__spec__` would be overwritten."""

    def exec_module(self, blank: ModuleType) -> None:
        assert blank.__spec__
        _alias(blank.__name__, import_module(blank.__spec__.loader_state))


_FINDER: Any = _Finder()


def _alias(name: str, module: ModuleType) -> None:
    """Give a module another name, and so the modules under it that are loaded.

    To import one of those anew would bind it in its package, perhaps over a function of its name.
    """
    sys.modules[name] = module
    for own, loaded in sys.modules.copy().items():
        if own.startswith(f"{module.__name__}."):
            sys.modules.setdefault(name + own.removeprefix(module.__name__), loaded)


def install() -> None:
    """Make `import numba` give `tilery.numba` in this process, whether or not Numba is installed.

    Raise RuntimeError if Numba itself has been imported.
    """
    package = import_module(_PACKAGE)
    if sys.modules.get("numba") not in (None, package):
        raise RuntimeError(
            "Numba itself has been imported already, and functions may have been given to it. Call "
            "tilery.numba.install() before any import that uses Numba, or run `tilery numba ...`."
        )
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    if STAND_IN not in sys.path:  # The workers of `multiprocessing` and joblib copy the path.
        sys.path.insert(1, STAND_IN)
    _alias("numba", package)
