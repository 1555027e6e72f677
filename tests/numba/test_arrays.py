"""NumPy's operators and functions in Numba's dialect, against Numba."""

import numba
import numpy as np
import pytest

import tilery.numba
from tests.numba.recorded import assert_as_recorded
from tilery.numba.cpython.unsafe.tuple import tuple_setitem
from tilery.numba.np.extensions import cross2d
from tilery.numba.np.unsafe.ndarray import to_fixed_tuple

RNG = np.random.default_rng(0)
SINGLES = RNG.normal(size=200).astype(np.float32) * 100
BYTES = RNG.integers(0, 256, 200).astype(np.uint8)
FORTRAN = np.asfortranarray(RNG.normal(size=(20, 30)))
HOLES = np.where(np.arange(200) % 7 == 3, np.nan, SINGLES.round(-2))


def assert_as_numba(function, *args):
    """The function returns a tuple, whose items must have Numba's types, layouts and bits."""
    wanted, found = (
        engine.njit(function)(*(np.copy(x) for x in args)) for engine in (numba, tilery.numba)
    )
    for n, (x, y) in enumerate(zip(wanted, found, strict=True)):
        assert type(x) is type(y), n
        assert np.isfortran(np.asarray(x)) == np.isfortran(np.asarray(y)), n
        np.testing.assert_array_equal(y, x, err_msg=f"item {n}", strict=True)


def test_an_array_expression_is_converted_only_at_its_end():
    def expressions(f, u, m):
        named = u + u
        in_place = f.copy()
        in_place //= 0.1
        in_place[1:] += in_place[:-1]
        u[u > 99] = (u[u > 99] + u[u > 99]) // 3
        return (
            *((u + u) // 2, named // 2, np.asarray(u + u) // 2, u + 1, np.sqrt(u), u),
            *((f * 3 + 1) / 7, f * 0.1, in_place, np.power(u - 9, -1), m + m[0], m * m),
        )

    assert_as_numba(expressions, SINGLES, BYTES, FORTRAN)


def test_sums_take_their_terms_in_the_order_of_memory():
    def sums(f, m, holes):
        walked = 0.0
        for x in np.nditer(m):
            walked = walked / 2 + x.item()
        return f.sum(), f.var(), m.sum(), m[1:].sum(), m.sum(0), np.nanstd(holes), walked

    assert_as_numba(sums, SINGLES, FORTRAN, HOLES)


def test_ties_and_nans_end_where_numba_leaves_them():
    def sorts(a):
        return np.argsort(a), np.argsort(a[:0]), np.median(a)

    assert_as_numba(sorts, HOLES)


def plain(results):
    return [(x.dtype.name, x.tolist()) if isinstance(x, np.ndarray) else x for x in results]


def test_other_functions():
    @assert_as_recorded
    def scenario(engine):
        """
        [('float64', [0.0, -1.5, 0.25]), ('int8', [-1, 1, 1]), 2.67, ('uint8', [255, 2]),
        ('uint8', [255]), ('int8', []), 255, ('float64', [0.1, 0.2, 0.30000000000000004, 0.4]),
        -0.34499999999999975, ('int64', [1, 2]), ('int64', [[[0]], [[1]]]), True]
        """

        @engine.njit
        def run(f, i, k):
            pair = np.zeros(2, np.uint8)
            pair[:] = (-1, 256 + k)
            return (
                *(np.where(i > 0, f, 0), np.clip(i, -1.5, 1.5), np.round(f[0], k), pair),
                *(np.full(1, -1, np.uint8), np.array(list(i[:0])), np.ptp(i)),
                *(np.arange(0.1, 0.4, 0.1), np.percentile(f, 33), np.histogram(i, k)[0]),
                np.swapaxes(np.arange(2).reshape(1, 1, 2), 0, k),
                np.linalg.norm(np.array([3e200, 4e200])) < 1e201,
            )

        return plain(run(np.float32([2.675, -1.5, 0.25]), np.int8([-128, 1, 127]), 2))


def test_linalg_rejects_what_numba_rejects():
    inverse = tilery.numba.njit(lambda a: np.linalg.inv(a))
    eigenvalues = tilery.numba.njit(lambda a: np.linalg.eigvals(a))
    assert inverse(np.diag([2.0, 4.0])).flags.f_contiguous
    with pytest.raises(np.linalg.LinAlgError, match="infs or NaNs"):
        inverse(np.diag([1.0, np.nan]))
    rotation = np.array([[0.0, -1.0], [1.0, 0.0]])
    if np.iscomplexobj(np.linalg.eigvals(np.eye(2))):
        assert sorted(eigenvalues(rotation).imag) == [-1, 1]
    else:
        with pytest.raises(ValueError, match="domain change"):
            eigenvalues(rotation)


def test_what_numba_adds_to_numpy():
    @tilery.numba.njit
    def run(v, k):
        return tuple_setitem(to_fixed_tuple(v, 3), k, 9.5), cross2d(v[:2], v[1:]).item()

    assert run(np.array([1, 2, 5]), 1) == ((1, 9, 5), 1)
    with pytest.raises(IndexError):
        run(np.array([1, 2, 5]), 3)


def test_fmod_reads_integers_as_unsigned_and_int64_gives_a_times_ticks():
    def both(n, t):
        return np.fmod(n, np.int8(5)), np.fmod(np.int64(7), n), np.int64(t[0]), np.int64(t[1])

    assert_as_numba(both, np.array([-7, 7, 0, -128], np.int8), np.array([5, "NaT"], "m8[s]"))
