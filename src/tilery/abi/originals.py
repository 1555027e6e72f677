"""Finds a library's own members behind the patches that were made before Tilery was imported."""

from __future__ import annotations

import cmath
import functools
import itertools
import math
import sys
from importlib.util import module_from_spec
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

# Each of these modules takes its members from another.
_SOURCES = {
    "functools": "_functools",
    "operator": "_operator",
    "numpy": "numpy._core",
    "numpy.linalg": "numpy.linalg._linalg",
}
_ADDED_BY_SITE = "sitebuiltins"


def first_value(module: ModuleType, name: str, value: Any) -> object:
    """Return what a member was at first. If that is lost, return another object that acts alike."""
    if name not in getattr(module, "__all__", [name]) or _looks_own(module, name, value):
        return value
    source = _source(module)
    if not hasattr(source, name):
        return value if isinstance(value, float | type) else functools.partial(value)
    found = getattr(source, name)
    return value if repr(found) == repr(value) else found


def _looks_own(module: ModuleType, name: str, value: object) -> bool:
    """Return True if the module's own member of this name is such a function or class."""
    package = module.__name__.partition(".")[0]
    if isinstance(value, float) or (isinstance(value, np.ufunc) and value.__name__ != name):
        return False
    if isinstance(value, FunctionType):  # A wrapper may have taken the original's `__module__`.
        home = value.__globals__.get("__name__")
    elif isinstance(value, BuiltinFunctionType):
        home = value.__name__ == name and (value.__module__ or package)
    else:
        home = (value if isinstance(value, type) else type(value)).__module__
    return str(home).partition(".")[0].lstrip("_") in (package, _ADDED_BY_SITE)


@functools.cache
def _source(module: ModuleType) -> object:
    """Return an object whose attributes are the module's own members, as far as there is one."""
    if module in (cmath, itertools, math) and (spec := module.__spec__) and spec.loader:
        spec.loader.exec_module(fresh := module_from_spec(spec))
        return fresh
    return vars(module).get("_inst") or sys.modules.get(_SOURCES.get(module.__name__, ""))
