"""Takes objects apart into plain values, which can be compared and sent between processes."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from reprlib import repr as brief
from types import BuiltinFunctionType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np

from tilery.abi.decorated import Decorated
from tilery.abi.models.arrays import ARRAY_CLASSES
from tilery.abi.models.device_arrays import OnDevice
from tilery.abi.models.records import RECORDS

Part = tuple[str, Any]  # A part is a value under the name that a user would give it.

_SCALARS = frozenset((NoneType, bool, int, float, complex, str, bytes, *np.sctypeDict.values()))
_FUNCTIONS = (FunctionType, BuiltinFunctionType, type(np.empty_like))
_OPAQUE = (type, *_FUNCTIONS, ModuleType, Decorated, OnDevice)
_LONGEST_NAME = 200


@dataclass(frozen=True)
class Header:
    """Stands for an object, and comes ahead of its parts."""

    text: str

    def __repr__(self) -> str:
        return self.text


def parts_of(roots: Iterable[Part]) -> Iterator[Part]:
    """Yield the parts depth first. Each is an array, a scalar, a list of scalars or a `Header`."""
    seen: dict[int, Part] = {}  # Holding the values keeps their ids from being reused.
    waiting = list(roots)[::-1]
    while waiting:
        name, value = waiting.pop()
        name = name if len(name) <= _LONGEST_NAME else f"...{name[-_LONGEST_NAME:]}"
        if _is_plain(value):
            yield name, np.asarray(value) if type(value) is np.memmap else value
        elif isinstance(value, _OPAQUE):
            yield name, Header("a class" if isinstance(value, type) else "code or a resource")
        elif id(value) in seen:
            yield name, Header(seen[id(value)][0])
        else:
            # Compiled code need not keep the identity of a tuple or a record.
            if not isinstance(value, tuple) and type(value) not in RECORDS:
                seen[id(value)] = name, value
            inner = list(_inside(name, value))
            yield name, Header(f"a {type(value).__name__} of {len(inner)}")
            waiting += reversed(inner)


def _is_plain(value: Any) -> bool:
    if type(value) is list:
        return _SCALARS.issuperset(map(type, value))
    if type(value) in ARRAY_CLASSES:
        return not value.dtype.hasobject
    return type(value) in _SCALARS or isinstance(value, np.dtype)


def _is_constant(value: object) -> bool:
    return all(map(_is_constant, value)) if isinstance(value, tuple) else type(value) in _SCALARS


def _inside(name: str, value: Any) -> Iterator[Part]:
    state = getattr(value, "__dict__", None)
    if isinstance(value, tuple | list):
        yield from ((f"{name}[{place}]", item) for place, item in enumerate(value))
    elif isinstance(value, dict):
        yield f"list({name})", list(value)
        yield from ((f"{name}[{brief(key)}]", item) for key, item in value.items())
    elif isinstance(value, set | frozenset):  # Other items may be ordered by their addresses.
        scalars = [item for item in value if _is_constant(item)]
        yield from [(f"len({name})", len(value)), (name, sorted(scalars, key=repr))]
    elif isinstance(value, np.ndarray):
        yield name, value.tolist() if value.dtype.hasobject else np.asarray(value)
    else:
        with suppress(Exception):  # An object such as a lock or a file has no state to show.
            if isinstance(recipe := value.__reduce_ex__(pickle.DEFAULT_PROTOCOL), tuple):
                made_from, state, items, pairs = (*recipe[1:], None, None, None)[:4]
                yield from ((f"the state of {name}", item) for item in made_from or ())
                yield from _inside(name, [*(items or ()), *(pairs or ())])
    if isinstance(state, dict):
        yield from ((f"{name}.{key}", item) for key, item in state.items())
    elif state is not None:
        yield f"the state of {name}", state
