"""Slices, masks and integer arrays, read and written."""

import pytest

from tests.frontend.library.arrays.snippets import check, listed

EXACT = """
m[1], m[:, 1], m[1:, ::2], m[::-1], m[..., None], m[None, 1, ...], m[-2:, :-1], m[5:], m[()]
v[k:], v[:minus], v[::k], v[::minus], v[k:zero:minus], v[-big:big], v[big::minus],
    v[2**70:], v[:-2**70:-1]
v[::zero]
v[x:]
m[1, 2, 3]
m[..., ...]
m[x]
point[()], point[...], point[None]
m[picks], m[:, picks], m[picks, picks], m[picks[:, None], picks], m[1, picks],
    cube[:, picks, picks], cube[1, :, picks]
f[picks], f[:, picks], mixed[:, picks], mixed[picks % 2], cube[..., picks],
    cube[[0, 1], None, [1, 2]], v[i64], v[i64.T]
m[mask], m[mask[:, 0]], m[:, mask[0]], cube[:, mask], cube[1, mask], m[mask[:, 0], 1],
    m[True], m[False], m[yes, 1]
m[mask[:, 0], picks[:1]], m[[0, 2]], m[[]], v[np.array(1)], m[np.array(1)], m[(0, 1),]
m[picks + 1]
m[mask.T]
m[v]
m[picks, counts]
hollow[picks], m[picks[:0], [9]]
hollow[picks + 5]
v[u64 % 7], v[u8 % 7]
m[picks] = row; m[:, picks] += 1; f[mask] = 7; m[mask] *= 2; m
v[picks] = w[:5]; w[counts] = w; m[mask[:, 0]] = row; m[:, mask[0]] = 3; f[mask] = one
hollow[picks[:1]] = cube[:, :1, :0]; hollow
m[picks[:1]] = cube[:, :1]
m[mask] = v
m[mask] = row
picks[picks] = 4
v[picks + 5] = 0
i8[:] = 300
i8[0] = 2.7; i8[1] = m[1] * 1.5; i8[2] = (1, 2.5, 3, 4); u8[1:] = np.int64(3)
i8[:] = np.int64(300)
u8[:] = np.int64(300)
i64[:] = np.nan
m[:] = cube[:1]; f[...] = column; square[1] = row; v[0] = point
m[:] = v
v[0] = one
v[1:] = v[:-1]; w[::-1] = w; square[...] = square.T; m[1:] += m[:-1]; f[:, 0] -= f[:, 1]
frozen[1:] = 0
frozen += 1
m[1.5:]
m[None, None].shape, m[1][2], m[1, 2, ...], m[yes]
m["a"]
v[0][...], v[0][None]
t = None if yes else 2; v[t:], v[:t], v[::t], m.sum(t), v[t]
m[mask[:0, 0]], m[:, mask[0, :0]]
mask[0, 0] = one; m[mask[:0]] = 1
"""


@pytest.mark.parametrize("snippet", listed(EXACT))
def test_same_as_numpy(snippet):
    check(snippet)
