"""Recognises SciPy's own functions and classes, without importing SciPy."""

from __future__ import annotations

import sys
from functools import cache
from itertools import takewhile
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

# Besides Python's functions and classes, SciPy exports callables whose classes are from these.
_MAKERS = ("scipy", "uarray", "builtins", "_cython")
_Cached: Any = type(cache(len))


def is_scipys(module: object) -> bool:
    """Return whether it is the name of one of SciPy's modules."""
    return isinstance(module, str) and module.partition(".")[0] == "scipy"


def scipy_version() -> str:
    return str(getattr(sys.modules.get("scipy"), "__version__", ""))


def public_name(value: Any) -> tuple[str, str] | None:
    """Return the package that exports a callable of SciPy's, and its name there.

    A user's wrapper may have taken both from the function that it replaces, and gets None.
    """
    if type(value) is FunctionType:
        is_genuine = is_scipys(value.__globals__.get("__name__"))
    elif type(value) is MethodType:
        is_genuine = False
    elif type(value) is _Cached:
        is_genuine = type(value.__wrapped__) is BuiltinFunctionType
    else:
        maker = str(type(value).__module__)  # Of Cython's functions, this may be a descriptor.
        is_genuine = isinstance(value, type) or maker.startswith(_MAKERS)
    module = getattr(value, "__module__", None) if is_genuine else None
    if not (is_scipys(module) and isinstance(name := getattr(value, "__name__", None), str)):
        return None
    return ".".join(takewhile(lambda part: part[:1] != "_", str(module).split("."))), name
