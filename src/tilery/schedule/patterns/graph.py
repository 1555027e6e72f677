"""Orders the parts of a dependence graph."""

from __future__ import annotations

from collections.abc import Iterable


def components(count: int, edges: Iterable[tuple[int, int]]) -> list[list[int]]:
    """Return the strongly connected components, sources first and otherwise by lowest node."""
    ancestors = [1 << node for node in range(count)]  # These are bit sets.
    for source, target in edges:
        ancestors[target] |= 1 << source
    for via in range(count):
        for node in range(count):
            if ancestors[node] >> via & 1:
                ancestors[node] |= ancestors[via]
    groups: dict[int, list[int]] = {}
    for node in range(count):
        groups.setdefault(ancestors[node], []).append(node)
    ordered, done = [], 0
    while groups:
        ready = next(
            key for key, nodes in groups.items() if key & ~done == sum(1 << node for node in nodes)
        )
        ordered.append(groups.pop(ready))
        done |= ready
    return ordered
