"""Viscous Burgers' equation: pseudo-spectral, 2/3 dealiasing, integrating-factor RK4."""

import numpy as np


def nonlinear(u_hat, k, keep):
    u = np.fft.irfft(u_hat)
    return -0.5j * k * keep * np.fft.rfft(u * u)


def function(u0, nu, dt, steps, save_every=100):
    n = u0.size
    k = 2 * np.pi * np.fft.rfftfreq(n, d=2 * np.pi / n)
    keep = k < (2 / 3) * k.max()
    half = np.exp(-nu * k**2 * dt / 2)
    full = half**2
    u_hat = np.fft.rfft(u0)
    energy = []
    for step in range(steps):
        a = dt * nonlinear(u_hat, k, keep)
        b = dt * nonlinear(half * (u_hat + a / 2), k, keep)
        c = dt * nonlinear(half * u_hat + b / 2, k, keep)
        d = dt * nonlinear(full * u_hat + half * c, k, keep)
        u_hat = full * u_hat + (full * a + 2 * half * (b + c) + d) / 6
        if step % save_every == 0:
            energy.append(np.sum(np.abs(u_hat) ** 2) / n**2)
    return np.fft.irfft(u_hat), np.array(energy)


def inputs(n):
    rng = np.random.default_rng(5)
    x = np.linspace(0, 2 * np.pi, 512, endpoint=False)
    u0 = sum(rng.normal() / m * np.sin(m * x + rng.uniform(0, 6)) for m in range(1, 5))
    return u0, 0.02, 1.0 / 8000, n


SMALL, LARGE = 200, 9000
