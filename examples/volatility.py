"""Fits a GARCH(1, 1) model to returns. SciPy optimises and tests; the recurrences compile."""

import numpy as np
from scipy import optimize, stats

import tilery


@tilery.njit
def simulate(days, base, reaction, memory, rng):
    returns, variance = np.empty(days), base / (1 - reaction - memory)
    for day in range(days):
        returns[day] = rng.normal() * np.sqrt(variance)
        variance = base + reaction * returns[day] * returns[day] + memory * variance
    return returns


@tilery.jit
def evaluate(parameters, returns):
    base, reaction, memory = parameters
    variances = np.full(len(returns), stats.tvar(returns))
    for day in range(1, len(returns)):
        shock = returns[day - 1]
        variances[day] = base + reaction * shock * shock + memory * variances[day - 1]
    deviations = np.sqrt(variances)
    cost = -stats.norm.logpdf(returns, scale=deviations).mean()
    return {"cost": cost, "residuals": returns / deviations}


if __name__ == "__main__":
    truth = {"base": 0.05, "reaction": 0.1, "memory": 0.85}
    returns = simulate(50_000, *truth.values(), np.random.default_rng(0))
    fit = optimize.minimize(
        lambda parameters: evaluate(parameters, returns)["cost"],
        [0.2, 0.2, 0.5],
        bounds=[(1e-3, 1), (0, 0.5), (0, 0.95)],
    )
    residuals = evaluate(fit.x, returns)["residuals"]
    assert np.array_equal(residuals, evaluate.py_func(fit.x, returns)["residuals"])
    assert np.allclose(fit.x, [*truth.values()], atol=0.02)

    for (name, true), fitted in zip(truth.items(), fit.x, strict=True):
        print(f"{name:>8}: {fitted:.3f} (simulated with {true})")
    for name, series in (("returns", returns), ("residuals", residuals)):
        print(f"Normality of the {name}: p = {stats.jarque_bera(series).pvalue:.2g}")
