"""Poisson's equation on linear triangles: assembly into CSR, then Jacobi-preconditioned CG."""

import numpy as np
import scipy.sparse as sp


def element(xy):
    B = np.column_stack([np.ones(3), xy])
    area = 0.5 * abs(np.linalg.det(B))
    grads = np.linalg.inv(B)[1:]
    return area * grads.T @ grads, area


def conjugate_gradient(A, b, tol=1e-12, maxiter=5000):
    x = np.zeros_like(b)
    r = b - A @ x
    inverse_diagonal = 1 / A.diagonal()
    z = inverse_diagonal * r
    p, rz = z.copy(), r @ z
    for _ in range(maxiter):
        Ap = A @ p
        alpha = rz / (p @ Ap)
        x += alpha * p
        r -= alpha * Ap
        if np.linalg.norm(r) < tol * np.linalg.norm(b):
            break
        z = inverse_diagonal * r
        rz, old = r @ z, rz
        p = z + rz / old * p
    return x


def function(nodes, triangles, boundary):
    n = len(nodes)
    rows, cols, values = [], [], []
    load = np.zeros(n)
    for tri in triangles:
        ke, area = element(nodes[tri])
        x, y = nodes[tri].mean(axis=0)
        load[tri] += area / 3 * np.sin(np.pi * x) * np.sin(np.pi * y)
        for a in range(3):
            for b in range(3):
                rows.append(tri[a])
                cols.append(tri[b])
                values.append(ke[a, b])
    K = sp.csr_matrix((values, (rows, cols)), shape=(n, n))
    free = np.flatnonzero(~boundary)
    u = np.zeros(n)
    u[free] = conjugate_gradient(K[free][:, free], load[free])
    return u


def inputs(n):
    x, y = np.meshgrid(np.linspace(0, 1, n), np.linspace(0, 1, n))
    nodes = np.column_stack([x.ravel(), y.ravel()])
    boundary = ((nodes == 0) | (nodes == 1)).any(axis=1)
    nodes[~boundary] += np.random.default_rng(8).uniform(-0.2, 0.2, ((~boundary).sum(), 2)) / n
    corner = np.arange(n * n).reshape(n, n)[:-1, :-1].ravel()
    lower = np.column_stack([corner, corner + 1, corner + n + 1])
    upper = np.column_stack([corner, corner + n + 1, corner + n])
    return nodes, np.vstack([lower, upper]), boundary


SMALL, LARGE = 16, 140
