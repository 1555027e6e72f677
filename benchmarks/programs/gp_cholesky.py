"""Gaussian-process model selection on a grid, adding jitter until the Cholesky factor exists."""

import itertools

import numpy as np
from scipy.linalg import cho_solve


def rbf(x, z, length):
    return np.exp(-0.5 * (x[:, None] - z[None, :]) ** 2 / length**2)


def safe_cholesky(K):
    jitter = 0.0
    for _ in range(8):
        try:
            return np.linalg.cholesky(K + jitter * np.eye(len(K))), jitter
        except np.linalg.LinAlgError:
            jitter = max(10 * jitter, 1e-3)
    raise ValueError("the covariance is not positive definite")


def function(x, y, lengths, noises):
    evidence = np.empty((len(lengths), len(noises)))
    repaired = 0
    for (i, length), (j, noise) in itertools.product(enumerate(lengths), enumerate(noises)):
        K = rbf(x, x, length) + noise * np.eye(len(x))
        L, jitter = safe_cholesky(K)
        repaired += jitter > 0
        alpha = cho_solve((L, True), y)
        evidence[i, j] = (
            -0.5 * y @ alpha - np.log(np.diag(L)).sum() - len(x) / 2 * np.log(2 * np.pi)
        )
    i, j = np.unravel_index(evidence.argmax(), evidence.shape)
    return evidence, lengths[i], noises[j], repaired


def inputs(n):
    rng = np.random.default_rng(13)
    x = np.sort(rng.uniform(0, 10, 60))
    y = np.sin(x) + rng.normal(0, 0.1, 60)
    # The first noise is negative, as a noise estimate by subtraction can be: it needs the jitter.
    return x, y, np.geomspace(0.5, 5, n), np.r_[-5e-3, np.geomspace(1e-3, 1, n - 1)]


SMALL, LARGE = 12, 130
