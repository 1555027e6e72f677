"""Each transformation fires on the benchmarks that call for it, and keeps CPython's bits."""

import numpy as np
import pytest

from benchmarks.case import ints, rand
from benchmarks.suites import loops, variants
from tests.schedule.probes import EAGER, assert_optimised_same, fired
from tilery.remarks import Topic

TILES = {Topic.REGISTER_TILING, Topic.PACKING, Topic.THREADING}
BLOCKED = TILES | {Topic.SPLITTING}
LANES = {Topic.VECTORISATION, Topic.THREADING}
DIAGONALS = {Topic.WAVEFRONT, Topic.THREADING}

EXPECTED = {
    loops.matmul: TILES | {Topic.SCALAR_EXPANSION, Topic.DISTRIBUTION, Topic.TILING},
    loops.rank_k_update: TILES,
    loops.mode_product: TILES,
    loops.covariance: TILES,
    loops.convolution: TILES,
    loops.pairwise_distances: TILES,
    variants.scaled_product: TILES | {Topic.DISTRIBUTION},
    variants.min_plus: TILES,
    loops.triangular_product: BLOCKED,
    loops.lu: BLOCKED | {Topic.INTERCHANGE},
    loops.cholesky: BLOCKED,
    variants.elimination: BLOCKED | {Topic.SCALAR_EXPANSION},
    variants.forward_substitution: BLOCKED | {Topic.SCALAR_EXPANSION},
    loops.shortest_paths: LANES | {Topic.SPLITTING},
    variants.widest_paths: LANES | {Topic.SPLITTING},
    loops.matrix_chain: DIAGONALS | {Topic.SPLITTING, Topic.REGISTER_TILING},
    loops.jacobi: LANES | {Topic.TIME_TILING},
    loops.diffusion_3d: LANES | {Topic.TIME_TILING},
    loops.maxwell: LANES | {Topic.TIME_TILING},
    variants.wave: LANES | {Topic.TIME_TILING},
    variants.heat_rod: LANES | {Topic.TIME_TILING},
    loops.gauss_seidel: DIAGONALS | {Topic.JAMMING},
    loops.time_warp: DIAGONALS | {Topic.JAMMING},
    variants.edit_distance: DIAGONALS | {Topic.JAMMING, Topic.DISTRIBUTION},
    variants.nine_point_sweep: DIAGONALS | {Topic.JAMMING},
    variants.unsharp_mask: LANES | {Topic.STORAGE_FOLDING},
    loops.blur: LANES,
    variants.erosion: LANES,
    loops.gravity: LANES | {Topic.SCALAR_REPLACEMENT},
    loops.two_sided_matvec: LANES | {Topic.INTERCHANGE},
    loops.column_tridiagonal: LANES | {Topic.INTERCHANGE},
    variants.finite_impulse_response: LANES,
    variants.correlate_2d: LANES | {Topic.SCALAR_REPLACEMENT},
    variants.normal_equations: LANES | {Topic.DISTRIBUTION, Topic.INTERCHANGE},
    variants.pair_energy: LANES | {Topic.DISTRIBUTION},
    loops.transpose: LANES | {Topic.TILING},
    variants.rotate_axes: LANES | {Topic.TILING},
    variants.polynomial_product: LANES | {Topic.INTERCHANGE},
    variants.greatest_gain: LANES | {Topic.INTERCHANGE},
    variants.flat_product: TILES | {Topic.DELINEARISATION},
    variants.flat_relaxation: LANES | {Topic.DELINEARISATION, Topic.TIME_TILING},
}


@pytest.mark.parametrize("kernel", EXPECTED, ids=lambda kernel: kernel.__name__)
def test_fires_and_keeps_the_bits(kernel):
    for size in (kernel.case.small, kernel.case.small - 3):
        args = kernel.case.inputs(size)
        assert_optimised_same(kernel, *args, threads=(1, 2, 5, 64), **EAGER)
    assert fired(kernel, *args, **EAGER) >= EXPECTED[kernel]


def test_time_tiles_follow_the_layout_of_the_arrays():
    steps, *arrays = loops.diffusion_3d.case.inputs(13)
    args = steps, *map(np.asfortranarray, arrays)
    assert fired(loops.diffusion_3d, *args, **EAGER) >= {Topic.INTERCHANGE, Topic.TIME_TILING}
    assert_optimised_same(loops.diffusion_3d, *args, **EAGER)


def test_a_count_under_a_condition_is_a_contraction():
    def differences(X, D):
        for i in range(len(X)):
            for j in range(len(X)):
                count = 0
                for k in range(X.shape[1]):
                    if X[i, k] != X[j, k]:
                        count += 1
                D[i, j] = count

    args = ints(2, 19, 11, dtype=np.uint8), np.zeros((19, 19), np.int64)
    assert Topic.REGISTER_TILING in fired(differences, *args, **EAGER)
    assert_optimised_same(differences, *args, **EAGER)


def test_a_fresh_array_for_each_step_is_time_tiled():
    def smooth(steps, u):
        for _ in range(steps):
            new = np.zeros_like(u)
            for i in range(1, len(u) - 1):
                new[i] = 0.5 * (u[i - 1] + u[i + 1])
            u = new
        return u

    assert Topic.TIME_TILING in fired(smooth, 7, rand(50), **EAGER)
    assert_optimised_same(smooth, 7, rand(50), **EAGER)
