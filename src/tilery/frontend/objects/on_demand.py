"""Decides which shadows are loaded on demand, and emits the calls that load them.

A list or a hash table is lazy if the program only probes it. So is a struct that such a container
holds, or that may lead to its own kind. A lazy node's small containers are still loaded whole.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator

from tilery.abi.classes import owner_of
from tilery.abi.crossing import Kind, UnexpectedItemError, kind_of_class
from tilery.abi.models.objects import Link
from tilery.abi.signature import Sig, all_parts
from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.shadows import Source, Use
from tilery.frontend.core.values import Scalar, Slice
from tilery.ir.expressions import Const, Expr, Var
from tilery.ir.intrinsics import Intrinsic, intrinsic
from tilery.ir.statements import CallSummary
from tilery.ir.visit import walk

_LOADS = CallSummary(draws=False)
_PROBED = (Kind.LIST, Kind.DICT, Kind.SET, Kind.FROZEN_SET)
_MAX_STEPS = 64  # So many definitions are followed in search of a loop's counter.


def is_lazy(b: Builder, site: Hashable, use: Use = Use.PROBE) -> bool:
    """Note a use of the objects of a site, and return whether it must load what it needs."""
    translation, shadows = b.translation, b.translation.shadows
    if shadows.is_crossing:
        return False
    use = min(use, shadows.widest_use)
    shadows.uses[site] = max(shadows.uses.get(site, use), use)
    if translation.is_lazy_at(site):
        return True
    shadows.unguarded.add(site)
    return False


def use_of(b: Builder, index: Expr | None = None) -> Use:
    """Return how an access here uses its container."""
    pending, steps = [index] if index and b.counters else [], 0
    while pending and (steps := steps + 1) < _MAX_STEPS:
        for var in (x for x in walk(pending.pop()) if isinstance(x, Var)):
            if var in b.counters:
                return Use.WALK
            pending += [found] if (found := b.definition(var)) is not var else []
    return Use.PROBE_IN_LOOP if b.counters else Use.PROBE


def use_of_slice(b: Builder, part: Slice) -> Use:
    """Return how a slice uses its list. One with an open end may well take most of it."""
    start, stop = (x.expr if isinstance(x, Scalar) else None for x in part.items[:2])
    first = Const(0) if start is None else start
    last = Const(-1) if stop is None else stop
    if isinstance(first, Const) and isinstance(last, Const):
        return Use.WALK if first.value >= 0 > last.value else use_of(b)
    if start is None or stop is None:
        return Use.WALK
    return max(Use.PROBE_IN_LOOP, use_of(b, start), use_of(b, stop))


def load(b: Builder, which: Intrinsic, *args: Expr) -> None:
    """Emit a call of `native.on_demand`."""
    fits = b.fresh("fits")
    b.emit(intrinsic(which, *args, result=fits, effects=_LOADS))
    b.check(expr_builders.ne(fits, 0), UnexpectedItemError, "an item has an unexpected type")


def review_laziness(b: Builder) -> None:
    """Choose the lazy sources. The attempt is stale if it has assumed others."""
    translation, shadows = b.translation, b.translation.shadows
    find = translation.representative
    sites = {source: find(getattr(x, "site", x)) for source, x in shadows.types.items()}
    uses: dict[Hashable, Use] = {}
    tables = ((site, Use.WALK) for site, name in shadows.reads if name == "table")
    for site, use in (*shadows.uses.items(), *tables):
        uses[find(site)] = max(uses.get(find(site), use), use)
    containers = [x for x in sites if x.shape.items and not _has_fields(b, x)]
    large = {sites[source] for source in containers if source.shape.is_large}
    for source in containers:
        use = uses.get(sites[source], Use.PROBE)
        if use is Use.WALK or kind_of_class(source.shape.cls) not in _PROBED:
            shadows.eager.add(source)
        elif (use is Use.PROBE_IN_LOOP or shadows.has_effects) and sites[source] not in large:
            shadows.small.add(source)
    keys = (
        x
        for one in containers
        if one.shape.cls is not list
        for x in _linked(one, one.shape.items[:1])
    )
    shadows.eager |= {x for x in _reached(keys) if owner_of(x.shape.cls, "__hash__") is not object}
    eager = {sites[source] for source in shadows.eager | shadows.small if source in sites}
    probed = [x for x in containers if sites[x] not in eager]
    held = _reached(x for container in probed for x in _children(container))
    structs = (x for x in sites if x not in containers)
    follows_links = not shadows.has_effects
    deferred = [x for x in structs if x in held or (follows_links and x in _reached(_children(x)))]
    chosen = {sites[x] for x in (*probed, *deferred)} - eager if shadows.may_be_lazy else set()
    old, shadows.lazy = shadows.lazy, {source for source in sites if sites[source] in chosen}
    is_guarded = not chosen.intersection(map(find, shadows.unguarded))
    translation.is_stale |= not is_guarded or bool((old & sites.keys()) - shadows.lazy)


def _has_fields(b: Builder, source: Source) -> bool:
    return getattr(b.translation.shadows.types[source], "site", None) == source


def _linked(source: Source, sigs: Iterable[Sig]) -> Iterator[Source]:
    parts = (part for sig in sigs for part in all_parts(sig))
    return (source._replace(number=x.number) for x in parts if isinstance(x, Link))


def _children(source: Source) -> Iterator[Source]:
    return _linked(source, (*(sig for _, sig in source.shape.fields), *source.shape.items))


def _reached(starts: Iterable[Source]) -> set[Source]:
    found, pending = set(), list(starts)
    while pending:
        if (source := pending.pop()) not in found:
            found.add(source)
            pending += _children(source)
    return found
