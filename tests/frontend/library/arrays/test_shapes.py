"""Views, reshaping and joining: what shares memory, and in which order results lie."""

import numpy as np
import pytest

from tests.frontend.library.arrays.snippets import check, listed
from tests.support.oracle import assert_same

EXACT = """
m.T, cube.transpose(1, 0, 2), np.transpose(cube, (2, 0, 1)), cube.swapaxes(0, -1),
    np.moveaxis(cube, 0, -1), np.expand_dims(m, (0, 2)), row.squeeze(), column.squeeze(1),
    np.atleast_2d(v), np.atleast_3d(m), np.flip(m), np.flip(cube, 1), np.fliplr(m),
    np.rot90(m), np.broadcast_to(row, (3, 4)), np.broadcast_to(one, k)
z.real, z.imag, m.real, m.imag, z.conj(), m.conj(), np.real(x), np.imag(z),
    m.view(np.int64), m.view(np.uint8), z.view(float), m.view(complex),
    np.lib.stride_tricks.sliding_window_view(m, (2, k))
m.reshape(4, 3), m.reshape(-1), f.reshape(-1), f.reshape(3, 2, 2), gaps.reshape(3, k, -1),
    gaps.reshape(6, 2), v.reshape(-1, 1), v[1:].reshape(k, 3), v[1:].reshape(3, k),
    one.reshape(()), point.reshape(1, 1), m.reshape((2, 6), order="F"), hollow.reshape(0, 5),
    m[:, ::2].reshape(-1), (m + 1).reshape(k, -1), z.reshape(2, 6)
-f.reshape(3, k, -1), -f.reshape(-1, 4), -f.reshape(k, -1)
v[1:].reshape(2, 3).T.copy('K'), np.arange(24).reshape(k, 3, 4).T + 1
m.reshape(5, -1)
m.reshape(-1, minus)
hollow.reshape(0, -1)
m.ravel(), f.ravel(), f.ravel("F"), f.ravel("K"), v[::2].ravel(), gaps.ravel(),
    m.flatten(), f.flatten("F"), point.ravel(), m[:, :1].ravel(), m[::-1].ravel("K")
np.concatenate((v, w)), np.concatenate([m, row]), np.concatenate((f, f), 1),
    np.concatenate((m, i8), None), np.concatenate(cube), np.concatenate((v, [1])),
    np.stack((v, w)), np.stack([m, f], -1), np.stack((f, f)), np.vstack((v, w)),
    np.hstack((v, k)), np.hstack((m, column)), np.dstack((m, f)), np.column_stack((v, w)),
    np.append(m, 1), np.append(m, row, 0)
np.concatenate([v[:t] for t in range(4)]), np.stack([line + 1 for line in m], 1),
    np.split(m, 2, 1), np.array_split(v, 3), np.split(v, [2, 5])
np.concatenate((u8, big, minus), None), np.concatenate([x, f32], None), np.append(u8, k),
    np.concatenate((i8, k if yes else x), None), np.concatenate((u8, 1), None, dtype=np.uint16)
np.concatenate((u8, x), None, dtype=np.uint8)
np.transpose(v[0]), np.squeeze(u8[0]), v[0].reshape(()), np.reshape(v[0], 1), np.squeeze(k),
    v[0].transpose(), np.moveaxis(v[0], (), ()), np.squeeze(point)
np.concatenate((m, column))
np.array_split(m, 2, minus), cube.sum((zero, minus)), np.frombuffer(v, np.int32, k, 8)
np.frombuffer(f)
np.concatenate((m, v))
np.stack((m, row))
np.roll(v, 1), np.roll(m, k), np.roll(f, minus, 0), np.roll(m, (1, -big), (0, 1)),
    np.roll(empty, 1), np.roll(f, 1), np.tile(v, k), np.tile(m, (2, 1, 2)), np.repeat(m, 2),
    m.repeat(k, 0), np.repeat(v, counts), np.repeat(x, 3)
np.pad(m, 1), np.pad(f, ((1, 0), (k, 3)), constant_values=7),
    np.pad(v, (9, 20), "reflect"), np.pad(m, 5, "wrap"), np.pad(m, k, "edge"),
    np.pad(v, 16, "symmetric"), np.meshgrid(v, picks),
    np.meshgrid(v, one, picks, indexing="ij", sparse=True)
m.shape, m.size, m.ndim, f.strides, m.nbytes, len(m), np.shape(k), np.size(m, 1),
    one.item(), m.item(5), m.item(1, 2), float(point), bool(one), 3 in m, int(point)
np.size(cube, (0, -1)), np.size(cube, ()), np.size(cube, k), np.size(point)
float(one)
bool(v)
bool(empty)
z.reshape(2, 6), m.reshape(2, 6), cube.reshape(4, 6), cube[:, :, ::2].reshape(4, 3),
    cube[::-1].reshape(2, 2, 6), mixed.reshape(6, 4), mixed.reshape(3, 2, 2, 2)
np.hsplit(m, 2), np.vsplit(m, [1]), np.iscomplex(z), np.isreal(m), m.tolist(), counts.tolist()
np.isreal(2), np.isreal(x), np.isreal(k * 1j), np.isreal(z[0, 0]), np.isreal([1, 2j])
t = m if yes else v; t + 1, t.sum(), t[1], np.concatenate((t, t)), t.T.shape
p, q, s = m; p * q + s
np.broadcast_to(x, (2**40, 2**40))
np.pad(v, 2**62)
np.tile(v, 2**61)
np.concatenate(()), 1
np.concatenate((swapped, swapped)), np.stack((swapped, swapped)), swapped[picks],
    np.roll(swapped, 1), np.where(mask, swapped, swapped), swapped.T.reshape(-1),
    swapped.cumsum(), np.tril(swapped), np.zeros_like(swapped)
v.sum().T.round(1), v[0].clip(0, 1), v[0].copy(), v[0].astype(int), v[0].max(),
    v[0].reshape(1), v[0].mean()
np.triu(f), np.tril(f32.T), np.outer(v, w), np.diff(f, axis=0), np.round(f),
    np.nan_to_num(f), np.tile(f, 1), np.kron(f, f), np.take(f, picks, 1), np.delete(f, 1, 1),
    np.isin(f, v), np.round(swapped, 1), np.dot(f.T, f), np.cumsum(f, 0),
    np.append(f, f, 0)
"""


@pytest.mark.parametrize("snippet", listed(EXACT))
def test_same_as_numpy(snippet):
    check(snippet)


def test_the_counter_of_a_short_range_as_an_axis():
    def differences(u):
        out = np.zeros_like(u)
        for axis in range(u.ndim):
            np.moveaxis(out, axis, 0)[1:] += np.swapaxes(u, 0, axis)[:-1]
        return out, axis

    assert_same(differences, np.arange(12.0).reshape(3, 4))
