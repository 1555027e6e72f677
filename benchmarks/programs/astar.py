"""A* on a terrain with walls, using a heap and dictionaries."""

import heapq
import math

import numpy as np

MOVES = [(-1, 0), (1, 0), (0, -1), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1)]


def heuristic(a, b):
    return math.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2)


def neighbours(cost, node):
    rows, cols = cost.shape
    for dr, dc in MOVES:
        r, c = node[0] + dr, node[1] + dc
        if 0 <= r < rows and 0 <= c < cols and np.isfinite(cost[r, c]):
            yield (r, c), cost[r, c] * math.sqrt(dr * dr + dc * dc)


def function(cost, start, goal):
    frontier = [(heuristic(start, goal), start)]
    best = {start: 0.0}
    came_from = {}
    closed = set()
    while frontier:
        _, node = heapq.heappop(frontier)
        if node == goal:
            break
        if node in closed:
            continue
        closed.add(node)
        for nxt, step in neighbours(cost, node):
            g = best[node] + step
            if g < best.get(nxt, math.inf):
                best[nxt] = g
                came_from[nxt] = node
                heapq.heappush(frontier, (g + heuristic(nxt, goal), nxt))
    path = [goal]
    while path[-1] in came_from:
        path.append(came_from[path[-1]])
    return best.get(goal, math.inf), np.array(path[::-1]), len(closed)


def inputs(n):
    rng = np.random.default_rng(2)
    cost = 1 + 4 * rng.random((n, n))
    cost[rng.random((n, n)) < 0.15] = np.inf
    cost[:2, :2] = cost[-2:, -2:] = 1.0
    return cost, (0, 0), (n - 1, n - 1)


SMALL, LARGE = 40, 340
