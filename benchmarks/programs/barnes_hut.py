"""Gravitational accelerations from a Barnes-Hut quadtree."""

import math

import numpy as np


class Node:
    def __init__(self, cx, cy, half):
        self.cx, self.cy, self.half = cx, cy, half
        self.mass = self.mx = self.my = 0.0
        self.body = None
        self.children = None

    def child_for(self, x, y):
        return self.children[(x > self.cx) + 2 * (y > self.cy)]

    def insert(self, x, y, m):
        if self.mass == 0:
            self.body = (x, y, m)
        else:
            if self.children is None:
                h = self.half / 2
                self.children = [
                    Node(self.cx + sx * h, self.cy + sy * h, h) for sy in (-1, 1) for sx in (-1, 1)
                ]
                bx, by, bm = self.body
                self.child_for(bx, by).insert(bx, by, bm)
                self.body = None
            self.child_for(x, y).insert(x, y, m)
        self.mass += m
        self.mx += m * x
        self.my += m * y

    def acceleration(self, x, y, theta, soft):
        if self.mass == 0:
            return 0.0, 0.0
        dx, dy = self.mx / self.mass - x, self.my / self.mass - y
        r = math.sqrt(dx * dx + dy * dy + soft * soft)
        if self.children is None or 2 * self.half < theta * r:
            k = self.mass / (r * r * r)
            return k * dx, k * dy
        ax = ay = 0.0
        for child in self.children:
            cx, cy = child.acceleration(x, y, theta, soft)
            ax += cx
            ay += cy
        return ax, ay


def function(pos, mass, theta=0.5, soft=0.01):
    root = Node(0.0, 0.0, float(np.abs(pos).max()) * 1.01)
    for (x, y), m in zip(pos.tolist(), mass.tolist(), strict=True):
        root.insert(x, y, m)
    acc = np.empty_like(pos)
    for i, (x, y) in enumerate(pos.tolist()):
        acc[i] = root.acceleration(x, y, theta, soft)
    return acc


def inputs(n):
    rng = np.random.default_rng(3)
    return rng.normal(size=(n, 2)), rng.uniform(0.5, 1.5, n) / n


SMALL, LARGE = 300, 9000
