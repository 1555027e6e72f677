"""Numba's settings. Each is read from the variable `NUMBA_` + its name, and may be assigned."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

from tilery.runtime.cache.store import FOLDER_SETTINGS
from tilery.runtime.threads import limits

DISABLE_JIT: int  # The decorators then return the functions that they are given.
CACHE_DIR: str
THREADING_LAYER: str
THREADING_LAYER_PRIORITY: list[str]
NUMBA_NUM_THREADS: int

NUMBA_DEFAULT_NUM_THREADS = limits().most
PYVERSION = sys.version_info[:2]
MACHINE_BITS = 64
IS_32BITS = IS_WIN32 = USING_SVML = False
IS_OSX = sys.platform == "darwin"

# Each has a parser and a default.
_SETTINGS: dict[str, tuple[Callable[[str], Any], Any]] = {
    "DISABLE_JIT": (int, 0),
    "CACHE_DIR": (str, ""),
    "THREADING_LAYER": (str, "default"),
    "THREADING_LAYER_PRIORITY": (str.split, ["tbb", "omp", "workqueue"]),
    # The rest steer Numba's own compiler. Libraries read and set them, but no result changes.
    "BOUNDSCHECK": (int, None),
    "OPT": (str, 3),
    "CPU_NAME": (str, None),
    "CPU_FEATURES": (str, None),
    "COLOR_SCHEME": (str, "no_color"),
    "FUNCTION_CACHE_SIZE": (int, 128),
    **dict.fromkeys(("ENABLE_AVX", "LOOP_VECTORIZE", "CUDA_LOW_OCCUPANCY_WARNINGS"), (int, 1)),
    **dict.fromkeys(("DEBUG", "DEBUG_CACHE", "DEVELOPER_MODE", "FULL_TRACEBACKS"), (int, 0)),
    **dict.fromkeys(("DISABLE_PERFORMANCE_WARNINGS", "DISABLE_INTEL_SVML"), (int, 0)),
    **dict.fromkeys(("DISABLE_CUDA", "ENABLE_CUDASIM", "CUDA_WARN_ON_IMPLICIT_COPY"), (int, 0)),
    **dict.fromkeys(("SLP_VECTORIZE", "PARALLEL_DIAGNOSTICS", "NRT_STATS"), (int, 0)),
}
_environment: dict[str, str] | None = None


def _read(name: str, parse: Callable[[str], Any], default: Any) -> Any:
    text = os.environ.get(f"NUMBA_{name}")
    try:
        return default if text is None else parse(text)
    except ValueError:
        warnings.warn(f"NUMBA_{name}={text!r} cannot be read", RuntimeWarning, stacklevel=1)
        return default


def reload_config() -> None:
    """Read the variables again, if any has changed."""
    global _environment, NUMBA_NUM_THREADS
    environment = {name: text for name, text in os.environ.items() if name.startswith("NUMBA_")}
    if environment == _environment:
        return
    _environment = environment
    globals().update({name: _read(name, *setting) for name, setting in _SETTINGS.items()})
    if count := _read("NUM_THREADS", int, 0):
        limits().process = count
        limits().most = limits().process
    NUMBA_NUM_THREADS = limits().most


reload_config()
FOLDER_SETTINGS.append(lambda: globals()["CACHE_DIR"])
