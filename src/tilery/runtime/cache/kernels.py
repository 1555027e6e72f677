"""Finds and saves the compiled code of one specialisation.

The key covers all that is known before compiling. Which globals, cells and helpers matter is known
only afterwards, so each variant under a key lists them, and they are looked up again to choose one.
"""

from __future__ import annotations

import io
import pickle
from collections import deque
from contextlib import suppress
from itertools import chain
from types import FunctionType
from weakref import WeakSet

from tilery.abi.introspection import changeable_parts
from tilery.abi.models.texts import texts_in
from tilery.abi.models.tuples import TupleSig
from tilery.abi.references import Query, Reference, passes_property, resolve
from tilery.abi.signature import Sig, UnsupportedTypeError
from tilery.options import Options
from tilery.runtime import draws
from tilery.runtime.artifact import Artifact
from tilery.runtime.cache import store
from tilery.runtime.cache.identity import Description, ObjectTable, Uncacheable, toolchain

# A pickled `Reference`, and what must be found there. Earlier conditions number what it refers to.
_Condition = tuple[bytes, Description]
_VERSIONED = (
    "builtins",
    "functools",
    "_operator",
    "numpy",
    "scipy",
    "statistics",
    "tilery",
)  # The key or the conditions cover the versions of these packages.


# Functions from other processes, which may arrive anew with every task. Their entries are kept in
# memory too, so that they are compiled once even without the disk.
RECEIVED: WeakSet[FunctionType] = WeakSet()
_remembered: deque[tuple[str, bytes]] = deque(maxlen=256)


class CacheSlot:
    def __init__(
        self, function: FunctionType, arguments: tuple[Sig, ...], options: Options, *, disk: bool
    ) -> None:
        self._disk, self._arguments = disk, arguments
        self._objects = ObjectTable()
        self._key: str | None = None
        self._objects.constant(draws.reference)  # Some captures are this function's globals.
        self._remembers = False
        with suppress(Uncacheable):
            call = self._objects.constant(function), self._objects.sig(TupleSig(arguments))
            functions = (x for x in self._objects.objects if isinstance(x, FunctionType))
            self._remembers = any(x in RECEIVED for x in functions)
            if disk or self._remembers:
                self._key = store.digest((toolchain(), options, call))

    def load(self) -> Artifact | None:
        if not self._key:
            return None
        in_memory = [(None, payload) for key, payload in list(_remembered) if key == self._key]
        for path, payload in chain(store.read(self._key) if self._disk else (), in_memory):
            stream, objects = io.BytesIO(payload), self._objects.copy()
            if all(_holds(condition, objects) for condition in pickle.load(stream)):
                artifact: Artifact = _Unpickler(stream, objects).load()
                texts = zip(texts_in(artifact.arguments), texts_in(self._arguments), strict=True)
                if not all(assumed.allows(given) for assumed, given in texts):
                    continue
                if path:
                    store.mark_used(path)
                return artifact
        return None

    def save(self, artifact: Artifact) -> None:
        """Save the code, unless it depends on an object that only this process has."""
        if not self._key:
            return
        stream, objects = io.BytesIO(), self._objects.copy()
        conditions: list[_Condition] = []
        with suppress(Uncacheable, pickle.PicklingError, AttributeError, TypeError):
            for capture in artifact.captures:
                conditions.append((_pickled(capture.reference, objects), objects.sig(capture.sig)))
            pickle.dump(conditions, stream)
            _Pickler(stream, objects).dump(artifact)
            if self._remembers:
                _remembered.append((self._key, stream.getvalue()))
            if self._disk:
                variant = store.digest((conditions, list(texts_in(artifact.arguments))))
                store.write(self._key, variant, "kernel", stream.getvalue())


def _pickled(reference: Reference, objects: ObjectTable) -> bytes:
    source = reference.source
    needed = changeable_parts(source.arguments) if isinstance(source, Query) else [source]
    if any(id(part) not in objects.numbers for part in needed):
        raise Uncacheable
    stream = io.BytesIO()
    _Pickler(stream, objects).dump(reference)
    return stream.getvalue()


def _holds(condition: _Condition, objects: ObjectTable) -> bool:
    pickled, expected = condition
    reference = _Unpickler(io.BytesIO(pickled), objects).load()
    try:
        if passes_property(reference):  # Its code would have been compiled.
            return False
        value = resolve(reference)
        return objects.value(value, expected) == expected
    except (NameError, AttributeError, UnsupportedTypeError, Uncacheable):
        return False


class _Pickler(pickle.Pickler):
    """Saves the user's objects as their numbers."""

    def __init__(self, stream: io.BytesIO, objects: ObjectTable) -> None:
        super().__init__(stream)
        self._objects = objects

    def persistent_id(self, obj: object) -> int | None:
        number = self._objects.numbers.get(id(obj))
        is_named = number is None and isinstance(obj, type | FunctionType)
        if is_named and obj.__module__.partition(".")[0] not in _VERSIONED:
            raise Uncacheable  # It would be found again by name, whatever has become of it.
        return number


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, objects: ObjectTable) -> None:
        super().__init__(stream)
        self._objects = objects

    def persistent_load(self, pid: int) -> object:
        return self._objects.objects[pid]
