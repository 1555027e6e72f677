"""Whole-array NumPy code. NumPy runs it with one pass and one temporary per operator."""

import numpy as np

from benchmarks.case import case, rand


@case(lambda n: (min(n // 4, 20), rand(n, n)), large=2400)
def relax(steps, u):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def laplacian(z):
    return z[:-2, 1:-1] + z[2:, 1:-1] + z[1:-1, :-2] + z[1:-1, 2:] - 4 * z[1:-1, 1:-1]


@case(lambda n: (min(n // 4, 30), rand(n, n) - 0.5, rand(n, n, seed=1) / 6), large=1200)
def reaction_diffusion(steps, U, V, feed=0.04, kill=0.06):
    u, v = U[1:-1, 1:-1], V[1:-1, 1:-1]
    for _ in range(steps):
        du, dv = laplacian(U), laplacian(V)
        reaction = u * v * v
        u += 0.16 * du - reaction + feed * (1 - u)
        v += 0.08 * dv + reaction - (feed + kill) * v


def box(p):
    rows = p[:-2] + p[1:-1] + p[2:]
    return rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]


@case(lambda n: (rand(n, n, dtype=np.float32),), large=3500)
def corner_response(image):
    gx = image[1:-1, 2:] - image[1:-1, :-2]
    gy = image[2:, 1:-1] - image[:-2, 1:-1]
    xx, yy, xy = box(gx * gx), box(gy * gy), box(gx * gy)
    return xx * yy - xy * xy - 0.04 * (xx + yy) ** 2


@case(lambda n: (rand(n, n, dtype=np.float32),), large=5000)
def softmax(x):
    e = np.exp(x - x.max(axis=1, keepdims=True))
    return e / e.sum(axis=1, keepdims=True)


@case(lambda n: (rand(n, n // 4 + 1), rand(n // 4 + 1), rand(n // 4 + 1, seed=1)), large=8000)
def layer_norm(x, gain, bias):
    centred = x - np.mean(x, axis=-1, keepdims=True)
    return centred / np.sqrt(np.mean(centred**2, axis=-1, keepdims=True) + 1e-5) * gain + bias


@case(lambda n: (rand(n, 24), rand(n // 3, 24, seed=1)), large=2400)
def nearest_neighbour(queries, points):
    return np.argmin(((queries[:, None, :] - points[None, :, :]) ** 2).sum(axis=2), axis=1)


@case(lambda n: tuple(rand(n, seed=s) for s in range(4)), large=4_000_000)
def great_circle(lat1, lon1, lat2, lon2):
    h = (
        np.sin((lat2 - lat1) / 2) ** 2
        + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    )
    return 2 * 6371.0 * np.arcsin(np.sqrt(h))


@case(lambda n: (rand(n) * 2, rand(n, seed=1)), large=15_000_000)
def huber_loss(prediction, target):
    error = np.abs(prediction - target)
    return np.where(error < 1.0, 0.5 * error**2, error - 0.5).mean()


@case(
    lambda n: (rand(n, n // 2), rand(n // 2, n // 4) - 1, rand(n // 4), rand(n // 4, 10) - 1),
    large=3200,
)
def perceptron(x, w1, b1, w2):
    return np.tanh(np.maximum(x @ w1 + b1, 0) @ w2)


@case(lambda n: (rand(n + 5, n) - 1.0,), large=600)
def orthonormalise(A):
    for k in range(A.shape[1]):
        A[:, k] /= np.sqrt(A[:, k] @ A[:, k])
        for j in range(k + 1, A.shape[1]):
            A[:, j] -= np.dot(A[:, k], A[:, j]) * A[:, k]


@case(lambda n: (rand(n, 3), rand(n)), large=2500)
def forces(pos, mass):
    d = pos[np.newaxis, :, :] - pos[:, np.newaxis, :]
    r2 = np.sum(d * d, axis=-1) + 0.01
    return np.sum(d * (mass / r2**1.5)[:, :, None], axis=1)


@case(lambda n: (rand(n, n) * 2 - 1.2,), large=3500)
def clean_columns(table):
    table[table < 0] = 0
    table -= table.mean(axis=0)
    table /= table.std(axis=0)
    return np.count_nonzero(np.abs(table) > 1.5)
