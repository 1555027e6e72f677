"""Computes control-flow graphs and dominators, without recursion, so at any depth."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property

from tilery.spirv.module import NO_ID, Id


class FlowGraph:
    """Holds edges between labels. The first is the entry. Edges to unknown labels are ignored."""

    def __init__(self, edges: Mapping[Id, Iterable[Id]]) -> None:
        self.successors = {
            label: [target for target in dict.fromkeys(targets) if target in edges]
            for label, targets in edges.items()
        }
        self.predecessors: dict[Id, list[Id]] = {label: [] for label in edges}
        for label, targets in self.successors.items():
            for target in targets:
                self.predecessors[target].append(label)

    @cached_property
    def dominators(self) -> Dominators:
        return Dominators(self)


class Dominators:
    """Holds the dominator tree of the reachable blocks, by Lengauer and Tarjan's algorithm."""

    def __init__(self, graph: FlowGraph) -> None:
        self.parent = _immediate_dominators(graph)  # The entry's parent is NO_ID.
        self.children: dict[Id, list[Id]] = {label: [] for label in (NO_ID, *self.parent)}
        for label, parent in self.parent.items():
            self.children[parent].append(label)
        self.preorder = list(_search(self.children, NO_ID))[1:]
        self._number = {label: number for number, label in enumerate(self.preorder)}
        self._size = dict.fromkeys(self.children, 1)
        for label in reversed(self.preorder):
            self._size[self.parent[label]] += self._size[label]

    def is_reachable(self, label: Id) -> bool:
        return label in self.parent

    def dominates(self, above: Id, below: Id) -> bool:
        """Return whether both blocks are reachable and `above` is or dominates `below`."""
        if above not in self.parent or below not in self.parent:
            return False
        return 0 <= self._number[below] - self._number[above] < self._size[above]

    def dominated(self, label: Id, without: Id = NO_ID) -> list[Id]:
        """Return the blocks that `label` dominates and `without` does not."""
        if not self.is_reachable(label) or self.dominates(without, label):
            return []
        start, stop = self._number[label], self._number[label] + self._size[label]
        if not self.dominates(label, without):
            return self.preorder[start:stop]
        cut = self._number[without]
        return self.preorder[start:cut] + self.preorder[cut + self._size[without] : stop]


def _search(edges: Mapping[Id, list[Id]], root: Id) -> dict[Id, Id]:
    """Return each node's parent in a depth-first search, in the order of the visits."""
    parents: dict[Id, Id] = {}
    stack = [(root, NO_ID)]
    while stack:
        node, parent = stack.pop()
        if node not in parents:
            parents[node] = parent
            stack += [(target, node) for target in reversed(edges[node])]
    return parents


def _immediate_dominators(graph: FlowGraph) -> dict[Id, Id]:
    if not graph.successors:
        return {}
    tree = _search(graph.successors, next(iter(graph.successors)))
    labels = list(tree)
    number = {label: at for at, label in enumerate(labels)}
    semi, lowest = list(range(len(labels))), list(range(len(labels)))
    ancestor, dominator = [-1] * len(labels), [0] * len(labels)
    waiting: list[list[int]] = [[] for _ in labels]

    def evaluate(node: int) -> int:
        """Return the ancestor with the lowest semidominator, and compress the path to it."""
        path, top = [], node
        while ancestor[top] >= 0 and ancestor[ancestor[top]] >= 0:
            path.append(top)
            top = ancestor[top]
        for step in reversed(path):
            above = ancestor[step]
            if semi[lowest[above]] < semi[lowest[step]]:
                lowest[step] = lowest[above]
            ancestor[step] = ancestor[above]
        return lowest[node]

    for node in range(len(labels) - 1, 0, -1):
        for source in graph.predecessors[labels[node]]:
            if source in number:
                semi[node] = min(semi[node], semi[evaluate(number[source])])
        waiting[semi[node]].append(node)
        parent = ancestor[node] = number[tree[labels[node]]]
        while waiting[parent]:
            other = waiting[parent].pop()
            best = evaluate(other)
            dominator[other] = best if semi[best] < semi[other] else parent
    for node in range(1, len(labels)):
        if dominator[node] != semi[node]:
            dominator[node] = dominator[dominator[node]]
    return {label: labels[dominator[at]] if at else NO_ID for at, label in enumerate(labels)}
