"""Lets an operand take over the call of a ufunc, as NumPy's `__array_ufunc__` protocol says."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

# Each reducing method has these inputs, and then these other parameters.
_PARAMETERS = {
    "reduce": (("array",), ("axis", "dtype", "out", "keepdims", "initial", "where")),
    "accumulate": (("array",), ("axis", "dtype", "out")),
    "reduceat": (("array", "indices"), ("axis", "dtype", "out")),
}
REDUCTIONS = tuple(_PARAMETERS)
_DEFAULT = np.ndarray.__array_ufunc__


def normalised(
    ufunc: Any, method: str, args: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Return the inputs, and all else as keywords. Raises TypeError if there are too many or few.

    The outputs become a tuple, or are left out if all are None.
    """
    name, named = ufunc.__name__ if method == "__call__" else method, dict(keywords)
    if method in _PARAMETERS:
        inputs, others = _PARAMETERS[method]
        args += tuple(named.pop(x) for x in inputs[len(args) :] if x in named)
        fewest, most = len(inputs), len(inputs) + len(others)
        rest = dict(zip(others, args[fewest:], strict=False))
    else:
        fewest = {"outer": 2, "at": min(ufunc.nin, 2) + 1}.get(method, ufunc.nin)
        most = ufunc.nargs if method == "__call__" else fewest
        rest = {"out": args[fewest:] + (None,) * (most - len(args))} if args[fewest:] else {}
    if not fewest <= len(args) <= most:
        wanted = f"from {fewest} to {most}" if fewest < most else str(most)
        raise TypeError(f"{name}() takes {wanted} positional arguments but {len(args)} were given")
    if twice := sorted(rest.keys() & named.keys()):
        raise TypeError(f"{name}() got '{twice[0]}' both by position and by name")
    named |= rest
    out = named.pop("out", None)
    if out is ... or any(x is not None for x in (out if isinstance(out, tuple) else [out])):
        named["out"] = out if out is ... or isinstance(out, tuple) else (out,)
    return args[:fewest], named


def overriders(inputs: Sequence[Any], keywords: dict[str, Any]) -> list[Any]:
    """Return an operand of each class that overrides ufuncs, subclasses first."""
    out = keywords.get("out")
    found: list[Any] = []
    for x in (*inputs, *(out if isinstance(out, tuple) else ()), keywords.get("where")):
        cls: Any = type(x)
        if getattr(cls, "__array_ufunc__", _DEFAULT) is _DEFAULT or cls in map(type, found):
            continue
        if cls.__array_ufunc__ is None:
            raise TypeError(f"operand '{cls.__name__}' does not support ufuncs")
        bases = (n for n, other in enumerate(found) if isinstance(x, type(other)))
        found.insert(next(bases, len(found)), x)
    return found


def call_overriders(
    owners: Sequence[Any], ufunc: Any, method: str, inputs: Sequence[Any], keywords: dict[str, Any]
) -> Any:
    """Return the first result that is not `NotImplemented`. Raises TypeError if there is none."""
    named = {key: x for key, x in keywords.items() if not (key == "out" and x is ...)}
    for owner in owners:
        result = type(owner).__array_ufunc__(owner, ufunc, method, *inputs, **named)
        if result is not NotImplemented:
            return result
    names = ", ".join(repr(type(owner).__name__) for owner in owners)
    raise TypeError(f"operand type(s) all returned NotImplemented from __array_ufunc__: {names}")


class Renamed:
    """A ufunc under another name: pandas and Dask would take an `add` for NumPy's."""

    def __init__(self, ufunc: Any) -> None:
        self._ufunc, self.__name__ = ufunc, f"tilery_{ufunc.__name__}"

    def __reduce__(self) -> tuple[Any, ...]:
        return Renamed, (self._ufunc,)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._ufunc, name)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._ufunc(*args, **keywords)
