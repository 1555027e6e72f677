"""Reads a ufunc's arguments as NumPy does, and lets one take over by `__array_ufunc__`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tilery.runtime.numpy_ufuncs import OperandTypes

# Each reducing method has these inputs, and then these other parameters.
_PARAMETERS = {
    "reduce": (("array",), ("axis", "dtype", "out", "keepdims", "initial", "where")),
    "accumulate": (("array",), ("axis", "dtype", "out")),
    "reduceat": (("array", "indices"), ("axis", "dtype", "out")),
}
REDUCTIONS = tuple(_PARAMETERS)
_WEAK = (int, float, complex)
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


def operand_types(
    ufunc: Any, method: str, inputs: Sequence[Any], keywords: dict[str, Any]
) -> tuple[OperandTypes, OperandTypes]:
    """Return the types of a call's operands, and the dtypes that its keywords ask for."""
    outputs = keywords.get("out")
    outputs = outputs if isinstance(outputs, tuple) else ()
    if method != "__call__":
        chosen = {"outer": inputs, "at": inputs[::2]}.get(method, [inputs[0]] * 2)
        inputs = [np.asarray(x) for x in chosen]
    given = (*map(operand_type, inputs), *[None] * ufunc.nin)[: ufunc.nin]
    given += (*map(operand_type, outputs), *[None] * ufunc.nout)[: ufunc.nout]
    asked: Any = keywords.get("signature", keywords.get("sig", ()))
    asked = asked.replace("->", "") if isinstance(asked, str) else asked
    if (dtype := keywords.get("dtype")) is not None:
        # As for most of NumPy's own, the inputs are cast to it too, unless it is the result's.
        inner = None if np.dtype(dtype) == bool and method not in REDUCTIONS else dtype
        asked = [inner] * ufunc.nin + [dtype] * ufunc.nout
    elif method in REDUCTIONS and given[-1] is not None:
        asked = [np.result_type(given[0], given[-1])] * ufunc.nargs
    asked = asked if len(asked) == ufunc.nargs else [None] * ufunc.nargs
    return given, tuple(map(_asked_dtype, asked))


def operand_type(value: Any) -> Any:
    """Return an operand's dtype, or its class if it is one of Python's weak numbers."""
    if value is None or type(value) in _WEAK:
        return None if value is None else type(value)
    return np.asarray(value).dtype


def _asked_dtype(asked: Any) -> np.dtype[Any] | None:
    is_class = isinstance(asked, type) and issubclass(asked, np.dtype)
    return None if asked is None else np.dtype(asked.type if is_class else asked)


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
