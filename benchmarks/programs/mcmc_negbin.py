"""Random-walk Metropolis for a negative-binomial regression."""

import numpy as np
from scipy.special import gammaln


def log_posterior(theta, X, y):
    beta, r = theta[:-1], np.exp(theta[-1])
    mu = np.exp(X @ beta)
    loglik = (
        gammaln(y + r)
        - gammaln(r)
        - gammaln(y + 1)
        + r * np.log(r / (r + mu))
        + y * np.log(mu / (r + mu))
    )
    return loglik.sum() - 0.5 * np.sum(theta**2) / 25


def function(X, y, draws, seed):
    rng = np.random.default_rng(seed)
    theta = np.zeros(X.shape[1] + 1)
    current = log_posterior(theta, X, y)
    chain = np.empty((draws, theta.size))
    accepted = 0
    for t in range(draws):
        proposal = theta + 0.1 * rng.standard_normal(theta.size)
        candidate = log_posterior(proposal, X, y)
        if np.log(rng.random()) < candidate - current:
            theta, current = proposal, candidate
            accepted += 1
        chain[t] = theta
    kept = chain[draws // 5 :]
    return {
        "mean": kept.mean(axis=0),
        "interval": np.percentile(kept, [2.5, 97.5], axis=0),
        "acceptance": accepted / draws,
    }


def inputs(n):
    rng = np.random.default_rng(6)
    X = np.column_stack([np.ones(100), rng.normal(size=(100, 2))])
    mu = np.exp(X @ [1.0, 0.5, -0.3])
    return X, rng.negative_binomial(4, 4 / (4 + mu)), n, 42


SMALL, LARGE = 1000, 45000
