"""How a dict or a set reaches its table for one key. Any other use of the table loads it whole."""

from __future__ import annotations

from typing import Any

from tilery.frontend.core import expr_builders
from tilery.frontend.core.boundary import send
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import implements
from tilery.frontend.core.shadows import Use
from tilery.frontend.core.texts import Textual
from tilery.frontend.core.type_sets import TypeSet
from tilery.frontend.core.values import NONE, Scalar, Tuple, Value, alternatives, extent
from tilery.frontend.core.words import to_word
from tilery.frontend.objects.heap_structs import InBlock
from tilery.frontend.objects.on_demand import is_lazy, load, use_of
from tilery.frontend.objects.structs import Struct
from tilery.frontend.objects.tables import TableStorage
from tilery.ir.expressions import AddressOf, Buffer, Const, OwnerOf
from tilery.ir.intrinsics import Intrinsic, intrinsic
from tilery.ir.statements import NO_EFFECTS, Allocate, Store
from tilery.ir.types import INDEX
from tilery.runtime.native.on_demand import ADDED, REMOVED, SOUGHT


def table_for(container: Any, key: Any) -> Any:
    """Return the container's table, which has the key if the container does."""


def note_added(container: Any, key: Any) -> None:
    """Record that a set is getting a key. The order of such changes decides that of its keys."""


def note_removed(container: Any, key: Any) -> None:
    """Record that a key is being removed."""


def size_of(container: Any) -> Any:
    """Return how many keys the container has."""


def _table(b: Builder, container: Struct) -> Value:
    storage = container.storage
    return storage.peek(b, "table") if isinstance(storage, InBlock) else container.load(b, "table")


def _is_plain(key: Value) -> bool:
    """Return whether a new Python object of the same value would find the same entry."""
    return all(
        all(map(_is_plain, x.items))
        if isinstance(x, Tuple)
        else isinstance(x, Scalar | Textual) or x == NONE
        for x in alternatives(key)
    )


def _report(b: Builder, container: Value, key: Value, event: int) -> None:
    assert isinstance(container, Struct)
    storage, use = container.storage, use_of(b) if _is_plain(key) else Use.WALK
    if not (isinstance(storage, InBlock) and is_lazy(b, storage.reference.site, use)):
        return
    if use is Use.WALK:
        return
    sig, slots = send(b, key, exact=True)
    row, probes = Buffer("key", INDEX, 1), b.translation.shadows.probes
    b.emit(Allocate(row, (Const(len(slots) or 1),)))
    for position, slot in enumerate(slots):
        b.emit(Store(row, (Const(position),), to_word(slot)))
    probes.append(sig)
    which = Intrinsic.LOAD_KEY if event == SOUGHT else Intrinsic.LOG_KEY
    load(b, which, OwnerOf(storage.block), Const(len(probes) - 1), AddressOf(row), Const(event))


def _note_lookup(b: Builder, container: Struct, key: Value | None) -> None:
    """Mark an exit's test of a key or else of the size, for which a loop may be waiting."""
    watched, storage = b.translation.watched, container.storage
    if not (watched.in_exit_test and isinstance(storage, InBlock) and (not key or _is_plain(key))):
        return
    if b.translation.has_shadows_at(site := storage.reference.site):
        table = _table(b, container)
        assert isinstance(table, TableStorage)
        watched.containers.add(site)
        watched.sites[table.header] = site
        if key is None:
            watched.sized.add(table.header)
        slots = TypeSet.of(key).pack_all(key) if key else ()
        size = table.read(b, "key_count")
        b.emit(intrinsic(Intrinsic.NOTE_LOOKUP, size, *slots, effects=NO_EFFECTS))


@implements(table_for, unions=True)
def _table_for(b: Builder, container: Struct, key: Value, /) -> Value:
    _note_lookup(b, container, key)
    _report(b, container, key, SOUGHT)
    return _table(b, container)


implements(note_added, unions=True)(lambda b, container, key: _report(b, container, key, ADDED))
implements(note_removed, unions=True)(lambda b, container, key: _report(b, container, key, REMOVED))


@implements(size_of)
def _size_of(b: Builder, container: Struct, /) -> Value:
    _note_lookup(b, container, None)
    table, storage = _table(b, container), container.storage
    assert isinstance(table, TableStorage)
    size = table.read(b, "key_count")
    if isinstance(storage, InBlock) and is_lazy(b, storage.reference.site):
        rest, effects = b.fresh("unloaded"), NO_EFFECTS._replace(opaque=True)
        b.emit(
            intrinsic(
                Intrinsic.COUNT_UNLOADED, OwnerOf(storage.block), result=rest, effects=effects
            )
        )
        size = expr_builders.add(size, rest)
    return extent(size)
