"""Economics: a household's savings by value function iteration, then the spread of wealth."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import norm


@dataclass(frozen=True)
class Calibration:
    beta: float = 0.9
    gamma: float = 2.0
    r: float = 0.04
    rho: float = 0.8
    sigma: float = 0.2
    n_income: int = 5


def tauchen(rho, sigma, n, m=3):
    top = m * sigma / np.sqrt(1 - rho**2)
    y, step = np.linspace(-top, top, n, retstep=True)
    P = np.empty((n, n))
    for i in range(n):
        P[i] = norm.cdf((y + step / 2 - rho * y[i]) / sigma) - norm.cdf(
            (y - step / 2 - rho * y[i]) / sigma
        )
    return np.exp(y), P / P.sum(axis=1, keepdims=True)


def function(cal: Calibration, n_assets: int, tol: float = 1e-5):
    def u(c):
        if cal.gamma == 1:
            return np.log(c)
        return c ** (1 - cal.gamma) / (1 - cal.gamma)

    income, P = tauchen(cal.rho, cal.sigma, cal.n_income)
    grid = np.linspace(0, 4, n_assets) ** 2
    V = np.zeros((n_assets, cal.n_income))
    policy = np.zeros_like(V, dtype=int)
    for iteration in range(1000):  # noqa: B007
        EV = V @ P.T
        V_new = np.empty_like(V)
        for j, y in enumerate(income):
            start = 0
            for i, a in enumerate(grid):
                best = -np.inf
                for k in range(start, n_assets):
                    c = (1 + cal.r) * a + y - grid[k]
                    if c <= 0 or (value := u(c) + cal.beta * EV[k, j]) < best:
                        break
                    best, start = value, k
                V_new[i, j], policy[i, j] = best, start
        error = np.abs(V_new - V).max()
        V = V_new
        if error < tol:
            break
    else:
        raise RuntimeError(f"no convergence: error {error:.2e}")
    dist = np.full(V.shape, 1 / V.size)
    for _ in range(50):
        new = np.zeros_like(dist)
        for j in range(cal.n_income):
            np.add.at(new[:, j], policy[:, j], dist[:, j])
        dist = new @ P
    return V, float(dist.sum(1) @ grid), iteration


def inputs(n):
    return Calibration(), n


SMALL, LARGE = 20, 600
