"""The cases of `arrays` that write in place, for JAX: each returns what it would write."""

import jax.numpy as jnp
from jax.lax import fori_loop

from benchmarks.suites.arrays import laplacian


def relax(steps, u):
    def step(_, u):
        mean = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        return u.at[1:-1, 1:-1].set(mean)

    return fori_loop(0, steps, step, u)


def reaction_diffusion(steps, U, V, feed=0.04, kill=0.06):
    def step(_, fields):
        U, V = fields
        u, v = U[1:-1, 1:-1], V[1:-1, 1:-1]
        reaction = u * v * v
        u += 0.16 * laplacian(U) - reaction + feed * (1 - u)
        v += 0.08 * laplacian(V) + reaction - (feed + kill) * v
        return U.at[1:-1, 1:-1].set(u), V.at[1:-1, 1:-1].set(v)

    return fori_loop(0, steps, step, (U, V))


def orthonormalise(A):
    def column(k, A):
        unit = A[:, k] / jnp.sqrt(A[:, k] @ A[:, k])

        def project(j, A):
            return A.at[:, j].set(A[:, j] - jnp.dot(unit, A[:, j]) * unit)

        return fori_loop(k + 1, A.shape[1], project, A.at[:, k].set(unit))

    return fori_loop(0, A.shape[1], column, A)


def clean_columns(table):
    table = jnp.where(table < 0, 0, table)
    table -= table.mean(axis=0)
    table /= table.std(axis=0)
    return table, jnp.count_nonzero(jnp.abs(table) > 1.5)


PORTS = {port.__name__: port for port in (relax, reaction_diffusion, orthonormalise, clean_columns)}
