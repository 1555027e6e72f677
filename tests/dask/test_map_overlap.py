"""Chunked runs equal the run on the whole array, with a halo that is derived and no larger."""

import cloudpickle
import dask.array as da
import numpy as np
import pytest

import tilery
from tests.support.oracle import assert_equal, compiled
from tests.support.scripts import run_script
from tilery.dask.halo import Stencil

RADIUS = 3


def relax(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def swaps(u, steps):
    v = u.copy()
    for _ in range(steps):
        for i in range(1, len(u) - 1):
            for j in range(u.shape[1]):
                v[i, j] = u[i - 1, j] - 0.5 * u[i + 1, j]
        u, v = v, u
    return u


def step(u):
    new = u.copy()
    new[:, 2:] += 0.1 * u[:, :-2]
    return new


def rebinds(u, steps):
    for _ in range(steps):
        u = step(u)
    return u


def convolves(u, weights):
    n, m = u.shape
    out, r = np.empty((n, m), np.float32), len(weights) // 2
    for i in range(n):
        for j in range(m):
            s = 0.0
            for k in range(-r, r + 1):
                if 0 <= i + k < n:
                    s += u[i + k, j] * weights[k + r]
            out[i, j] = s + u[i, max(j - 1, 0)] - u[i, min(j + 1, m - 1)]
    return out


def window_maximum(u):
    out = np.zeros_like(u)
    for i in range(len(u)):
        for k in range(max(i - RADIUS, 0), min(i + RADIUS + 1, len(u))):
            for j in range(u.shape[1]):
                out[i, j] = max(out[i, j], u[k, j])
    return out


def has_edges(u):
    out = np.sqrt(u)
    out[0] = u[4]
    out[:, -2:] = 0.0
    return out


def has_a_wide_border(u):
    for i in range(5, len(u) - 1):
        for j in range(u.shape[1]):
            while u[i, j] < 9.0:
                u[i, j] += 0.75


@pytest.mark.parametrize(
    ("function", "args", "depths"),
    [
        (relax, (3,), [3, 3]),
        (swaps, (5,), [5, 0]),
        (rebinds, (2,), [0, 4]),
        (convolves, (np.arange(5.0),), [2, 1]),
        (window_maximum, (), [3, 0]),
        (has_edges, (), [4, 2]),
        (has_a_wide_border, (), [5, 0]),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_chunks_give_the_whole_arrays_result(function, args, depths):
    kernel, u = compiled(function), np.random.default_rng(0).random((31, 26))
    stencil = Stencil(kernel, (None, *args), {0: u.dtype}, u.shape, {0, 1})
    assert [stencil.halo(axis).depth for axis in range(2)] == depths
    expected = u.copy()
    result = function(expected, *args)
    for chunks in [(10, 9), ((1, 29, 1), 2), -1]:
        lazy = tilery.dask.map_overlap(kernel, da.from_array(u, chunks), *args)
        assert_equal(lazy.compute(), expected if result is None else result)


def test_several_arrays_and_keywords():
    @tilery.njit
    def flux(u, k, out, *, scale=1.0):
        out[1:] = scale * k[1:] * (u[1:] - u[:-1])

    u, k, out = np.random.default_rng(0).random((3, 40))
    lazy = [da.from_array(x.copy(), size) for x, size in ((u, 7), (k, 11), (out, 40))]
    result = tilery.dask.map_overlap(flux, *lazy, scale=2.0).compute()
    flux(u, k, out, scale=2.0)
    assert_equal(result, out)


def recurrence(u):
    for i in range(1, len(u)):
        u[i] += u[i - 1]


def periodic(u):
    out = u.copy()
    for i in range(len(u)):
        out[i] = u[i - 1]
    return out


def ramp(u):
    for i in range(len(u)):
        u[i] *= i


def converges(u):
    t = 1.0
    while t > 0.01:
        u[1:] = u[:-1] * 0.5
        t *= 0.9


def stops(u):
    for i in range(len(u)):
        if u[i] > 0.5:
            break
        u[i] = 0.0


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (recurrence, "hands to the next"),
        (periodic, "wrap around"),
        (ramp, "the position along the axis"),
        (converges, "whose length is unknown"),
        (stops, "ends early"),
        (lambda u: u - u.mean(), "no halo is enough"),
        (lambda u: u - u[0], "one end of the axis"),
        (lambda u: u / len(u), "its length"),
        (lambda u: u * tilery.get_num_threads(), "number of threads"),
        (lambda u: u[::-1] + 1, "anywhere"),
        (lambda u: u[::-1], "another shape, or a part"),
        (lambda u: u[1:] - u[:-1], "another shape"),
        (lambda u: u.sum(), "no single array"),
    ],
)
def test_a_kernel_without_a_bounded_halo_is_refused(function, reason):
    with pytest.raises(tilery.CompileError, match=rf"test_map_overlap.py:\d+: .*{reason}"):
        tilery.dask.map_overlap(tilery.njit(function), da.ones(40, chunks=10))


def test_an_axis_in_one_chunk_may_be_used_freely():
    u = np.random.default_rng(0).random((12, 9))
    lazy = tilery.dask.map_overlap(tilery.njit(recurrence), da.from_array(u, (-1, 2)))
    assert_equal(lazy.compute(), u.cumsum(axis=0))


CLUSTER = """
    import signal
    import dask.array as da
    from distributed import Client, LocalCluster
    DEFINE

    def count_compilations():
        from tilery import pipeline
        lower, pipeline.count = pipeline.lower, 0
        def counting(*args):
            pipeline.count += 1
            return lower(*args)
        pipeline.lower = counting

    def survey():
        return getattr(sys.modules.get("tilery.pipeline"), "count", 0), tilery.get_num_threads()

    def die_once(block, block_id=None):
        if block_id == (5, 0) and not os.path.exists("died"):
            open("died", "w").close()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    if __name__ == "__main__":
        u = np.random.default_rng(0).random((80, 60))
        expected = kernel.py_func(u)
        options = dict(host="127.0.0.1", dashboard_address=None, threads_per_worker=1)
        with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
            client.run(count_compilations)
            lazy = tilery.dask.map_overlap(kernel, da.from_array(u, (10, 30)))
            assert np.array_equal(lazy.compute(), expected)
            print(sorted(set(client.run(survey).values()) - {(0, 1)}))
            assert np.array_equal(lazy.map_blocks(die_once, meta=u[:0]).compute(), expected)
            print(os.path.exists("died"))
"""

CELL = """
def neighbours(u):
    return u[:-2] + u[2:]

@tilery.njit(cache=False)
def kernel(u):
    out = np.zeros(u.shape)
    out[1:-1] = neighbours(u)
    return out
"""


def test_a_cluster_that_loses_a_worker(tmp_path):
    """The kernel comes from a cell that only the client has, and each worker compiles it once."""
    define = f"""if __name__ == "__main__":
        import linecache
        cell = {CELL!r}
        linecache.cache["<cell>"] = (len(cell), None, cell.splitlines(True), "<cell>")
        exec(compile(cell, "<cell>", "exec"))"""
    done = run_script(tmp_path, CLUSTER.replace("DEFINE", define), TILERY_NUM_THREADS="")
    assert done.stdout == "[(1, 1)]\nTrue\n"


@pytest.mark.parametrize("travels", [False, True])
def test_a_global_that_changes_before_the_graph_is_computed(travels):
    @tilery.njit
    def shift(a):
        out = a.copy()
        for i in range(lag, len(a)):
            out[i] = a[i - lag]
        return out

    def compute():
        return (cloudpickle.loads(cloudpickle.dumps(lazy)) if travels else lazy).compute()

    lag, x = 2, np.arange(100.0)
    lazy = tilery.dask.map_overlap(shift, da.from_array(x, chunks=15))
    assert_equal(compute(), shift.py_func(x))
    lag = 1
    assert_equal(compute(), shift.py_func(x))
    lag = 5
    with pytest.raises(RuntimeError, match="call map_overlap again"):
        compute()
