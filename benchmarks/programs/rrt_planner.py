"""Robotics: plan a path between obstacles with a rapidly exploring random tree, then shorten it."""

from __future__ import annotations

import math

import numpy as np


class Node:
    __slots__ = ("cost", "parent", "x", "y")

    def __init__(self, x: float, y: float, parent: Node | None = None):
        self.x = x
        self.y = y
        self.parent = parent
        self.cost = parent.cost + self.distance(parent) if parent else 0.0

    def distance(self, other: Node) -> float:
        return math.hypot(self.x - other.x, self.y - other.y)

    def lineage(self):
        node = self
        while node is not None:
            yield node
            node = node.parent


class Planner:
    def __init__(
        self, obstacles: list[tuple[float, float, float]], size: float, reach: float = 2.0
    ):
        self.obstacles, self.size, self.reach = obstacles, size, reach
        self.nodes: list[Node] = []
        self.checks = 0

    def is_free(self, a: Node, b: Node) -> bool:
        self.checks += 1
        for s in np.linspace(0, 1, 2 + int(a.distance(b) * 2)):
            p = (a.x + s * (b.x - a.x), a.y + s * (b.y - a.y))
            if any(math.dist(p, (ox, oy)) <= r for ox, oy, r in self.obstacles):
                return False
        return True

    def grow(self) -> None:
        target = Node(*np.random.uniform(0, self.size, 2))
        near = min(self.nodes, key=target.distance)
        angle = math.atan2(target.y - near.y, target.x - near.x)
        d = min(self.reach, near.distance(target))
        new = Node(near.x + d * math.cos(angle), near.y + d * math.sin(angle), parent=near)
        if self.is_free(near, new):
            self.nodes.append(new)


def function(planner: Planner, start, goal, samples: int):
    np.random.seed(11)
    planner.nodes.append(Node(*start))
    for _ in range(samples):
        planner.grow()
    end = min(planner.nodes, key=Node(*goal).distance)
    path = list(end.lineage())[::-1]
    i = 0
    while i < len(path) - 2:
        if planner.is_free(path[i], path[i + 2]):
            del path[i + 1]
        else:
            i += 1
    return [(n.x, n.y) for n in path], end.cost, planner.checks


def inputs(n):
    rng = np.random.default_rng(6)
    obstacles = [(*rng.uniform(8, 42, 2).tolist(), rng.uniform(1, 3)) for _ in range(20)]
    return Planner(obstacles, 50), (1, 1), (48, 48), n


SMALL, LARGE = 150, 3400
