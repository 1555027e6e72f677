"""Lennard-Jones molecular dynamics in 2-D, with cell lists and velocity Verlet."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Params:
    box: float
    dt: float = 0.002
    cutoff: float = 2.5
    epsilon: float = 1.0
    sigma: float = 1.0
    steps: int = 20


def build_cells(pos, p):
    ncell = int(p.box // p.cutoff)
    cells = defaultdict(list)
    for i, (x, y) in enumerate(pos):
        cells[int(x / p.box * ncell) % ncell, int(y / p.box * ncell) % ncell].append(i)
    return cells, ncell


def forces(pos, p):
    cells, ncell = build_cells(pos, p)
    f = np.zeros_like(pos)
    energy = 0.0
    for (cx, cy), members in cells.items():
        for dx in (-1, 0, 1):
            for dy in (-1, 0, 1):
                others = cells.get(((cx + dx) % ncell, (cy + dy) % ncell), [])
                for i in members:
                    for j in others:
                        if j <= i:
                            continue
                        d = pos[i] - pos[j]
                        d -= p.box * np.round(d / p.box)
                        r2 = d @ d
                        if r2 < p.cutoff**2:
                            s6 = (p.sigma**2 / r2) ** 3
                            energy += 4 * p.epsilon * (s6 * s6 - s6)
                            fij = 24 * p.epsilon * (2 * s6 * s6 - s6) / r2 * d
                            f[i] += fij
                            f[j] -= fij
    return f, energy


def function(pos, vel, p):
    pos, vel = pos.copy(), vel.copy()
    f, potential = forces(pos, p)
    energies = []
    for _ in range(p.steps):
        vel += 0.5 * p.dt * f
        pos = (pos + p.dt * vel) % p.box
        f, potential = forces(pos, p)
        vel += 0.5 * p.dt * f
        energies.append(potential + 0.5 * np.sum(vel**2))
    return pos, np.array(energies)


def inputs(n):
    rng = np.random.default_rng(1)
    grid = (np.arange(n) + 0.5) * 1.15
    pos = np.array([(x, y) for x in grid for y in grid]) + rng.normal(0, 0.02, (n * n, 2))
    return pos, rng.normal(0, 0.5, (n * n, 2)), Params(box=1.15 * n, steps=n // 2)


SMALL, LARGE = 8, 28
