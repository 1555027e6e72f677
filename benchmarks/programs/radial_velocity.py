"""Astronomy: search for a planet's orbit in radial velocities over a grid of Keplerian models."""

import itertools
from math import atan2, cos, pi, sin, sqrt
from typing import NamedTuple

import numpy as np

TWO_PI = 2 * pi
stats = {"solves": 0, "iterations": 0}


class Orbit(NamedTuple):
    period: float
    ecc: float
    phase: float

    def true_anomaly(self, t):
        M = (TWO_PI * t / self.period + self.phase) % TWO_PI
        E = solve_kepler(M, self.ecc)
        return 2 * atan2(sqrt(1 + self.ecc) * sin(E / 2), sqrt(1 - self.ecc) * cos(E / 2))


def solve_kepler(M, e, tol=1e-10):
    """Newton's method on M = E - e sin E."""
    assert 0 <= e < 1, "orbit must be bound"
    stats["solves"] += 1
    E = M if e < 0.8 else pi
    while abs(delta := (E - e * sin(E) - M) / (1 - e * cos(E))) > tol:
        E -= delta
        stats["iterations"] += 1
    return E


def fit(orbit, t, rv, err):
    nu = np.array([orbit.true_anomaly(ti) for ti in t])
    A = np.column_stack([np.cos(nu) + orbit.ecc, -np.sin(nu), np.ones_like(nu)])
    coef, *_ = np.linalg.lstsq(A / err[:, None], rv / err, rcond=None)
    chi2 = np.sum(((rv - A @ coef) / err) ** 2)
    return chi2, np.hypot(*coef[:2])


def function(data, n_periods):
    stats.update(solves=0, iterations=0)
    t, rv, err = data.T
    best = None
    periods = np.geomspace(5, 100, n_periods)
    for P, e, phase in itertools.product(periods, (0, 0.2, 0.4, 0.6), np.arange(0, TWO_PI, pi / 2)):
        orbit = Orbit(P, e, phase)
        chi2, K = fit(orbit, t, rv, err)
        if best is None or chi2 < best[0] - 1e-6:
            best = (chi2, K, orbit)
    chi2, K, orbit = best
    summary = "P = %.2f d, e = %.1f, K = %.1f m/s" % (orbit.period, orbit.ecc, K)  # noqa: UP031
    return summary, chi2 / (len(t) - 6), stats["iterations"] / stats["solves"]


def inputs(n):
    rng = np.random.default_rng(5)
    t = np.sort(rng.uniform(0, 200, 60))
    truth = Orbit(23.0, 0.4, 1.5)
    rv = [30 * cos(truth.true_anomaly(x) + 0.7) + rng.normal(0, 3) for x in t]
    return np.column_stack([t, rv, np.full(60, 3.0)]), n


SMALL, LARGE = 5, 230
