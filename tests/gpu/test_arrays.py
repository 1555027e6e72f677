"""What is copied, and when; and arrays that stay on the device."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilery
from benchmarks.case import rand
from tests.gpu.devices import assert_on_device, counted, current, gpu, to_device
from tests.support.oracle import assert_same
from tilery.runtime.device.connection import exclusive

pytestmark = pytest.mark.filterwarnings("error::tilery.FallbackWarning")


def add_into(out, a, b):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] += a[i, j] * b[i, j]


def smoothed(u, steps):
    for _ in range(steps):
        u = np.concatenate((u[:1], (u[:-2] + u[2:]) / 2, u[-1:]))
    return u


def test_arguments_are_copied_in_and_back_only_if_written():
    out, a, b = (rand(20, 30, seed=n) for n in range(3))
    counts = assert_on_device(add_into, out, a, b)
    assert (counts["bytes in"], counts["bytes out"]) == (3 * a.nbytes, out.nbytes)


def test_the_steps_of_a_time_loop_are_batched_and_their_data_stays():
    u = rand(1000)
    counts = assert_on_device(smoothed, u, 200)
    assert counts["dispatches"] >= 200 > 20 * counts["batches"]
    assert counts["bytes in"] == counts["bytes out"] == u.nbytes


def test_resident_arrays_are_not_copied_and_results_stay_beside_them():
    u, kernel = rand(1000), gpu(smoothed)
    resident = to_device(u)
    with counted() as counts:
        result = kernel(kernel(resident, 3), 2)
    assert counts["bytes in"] == counts["bytes out"] == 0
    assert isinstance(result, tilery.DeviceArray)
    assert (result.shape, result.dtype, len(result)) == (u.shape, u.dtype, 1000)
    assert np.array_equal(np.asarray(result), smoothed(u, 5))
    assert kernel(resident, 0) is resident


def test_resident_and_numpy_arguments_mix():
    out, a, b = (rand(20, 30, seed=n) for n in range(3))
    resident = to_device(out)
    gpu(add_into)(resident, a, to_device(b))
    add_into(out, a, b)
    assert np.array_equal(resident, out)


def test_a_returned_view_shares_its_base_on_the_device():
    def corner(a):
        return a[1::2, ::-3], a[2, 2]

    a = rand(20, 30)
    resident = to_device(a)
    view, element = gpu(corner)(resident)
    gpu(add_into)(view, *[np.ones(view.shape)] * 2)
    a[1::2, ::-3] += 1
    assert element == a[2, 2]
    assert np.array_equal(resident, a) and np.array_equal(view, a[1::2, ::-3])


@pytest.mark.parametrize(
    "array",
    [
        rand(4, 5).T,
        rand(6, 6)[::-2, 1::2],
        np.broadcast_to(np.arange(3, dtype=np.int8), (2, 3)),
        np.empty((0, 3)),
        np.array(True),
        np.array([1 + 2j]),
        np.arange(5, dtype=">i4"),
    ],
    ids=["fortran", "strided", "broadcast", "empty", "no axes", "complex", "swapped"],
)
def test_an_array_comes_back_as_it_went(array):
    resident = to_device(array)
    for back in map(np.asarray, (resident, pickle.loads(pickle.dumps(resident)))):
        assert back.dtype.type is array.dtype.type and np.array_equal(back, array)


@pytest.mark.parametrize(
    "array", [np.array([None]), np.array(["a"]), np.ma.masked_array([1.0], [True])]
)
def test_what_no_kernel_takes_is_not_sent(array):
    with pytest.raises(TypeError, match="the array is"):
        to_device(array)


def test_a_kernel_with_no_target_runs_where_its_arrays_are():
    kernel, u = tilery.njit(smoothed), rand(900)
    for place in (to_device, np.array) * 2:
        with counted() as counts:
            result = kernel(place(u), 2)
        assert bool(counts["dispatches"]) == (place is to_device)
        assert type(result) is type(place(u)) and np.array_equal(result, smoothed(u, 2))


def test_the_gaps_of_a_strided_argument_keep_their_values():
    whole, expected = rand(40, 40), rand(40, 40)
    gpu(add_into)(whole[::2, ::-2], rand(20, 20), rand(20, 20).T)
    add_into(expected[::2, ::-2], rand(20, 20), rand(20, 20).T)
    assert np.array_equal(whole, expected)


def test_overlapping_or_unaligned_arguments_run_on_the_cpu_with_a_warning(target):
    a = rand(21, 20)
    unaligned = np.ndarray((20, 20), float, np.zeros(3201, np.uint8), 1)
    for args in (a[1:], a[:-1], a[:-1]), (unaligned, a[1:], a[1:]):
        with pytest.warns(tilery.FallbackWarning, match="aligned, do not overlap"):
            assert_same(add_into, *args, target=target)


def test_a_global_array_is_read_afresh_by_each_call():
    table = rand(500)

    def scaled(a):
        return a * table

    assert_on_device(scaled, rand(500))
    table *= 2
    assert_on_device(scaled, rand(500))


@pytest.mark.only_on("vulkan")
def test_an_array_larger_than_a_binding_takes_a_grid_larger_than_a_dispatch():
    @gpu
    def mark(a):
        for i in range(len(a) // 2):
            a[2 * i + 1] = i % 251

    a = np.zeros((128 << 20) + 4096, np.uint8)
    with counted() as counts:
        mark(a)
    assert counts["dispatches"] > 1
    assert np.array_equal(a[1::2], np.resize(np.arange(251, dtype=a.dtype), len(a) // 2))
    assert not a[::2].any()


def test_the_device_does_not_fill_up():
    kernel, u = gpu(smoothed), rand(1000)
    kernel(u, 20)
    with exclusive(current()) as device:
        held = device.allocator.held
        for _ in range(5):
            kernel(to_device(u), 50)
        assert device.allocator.held <= held + 2 * u.nbytes


def test_threads_share_the_device():
    kernel, u = gpu(smoothed), rand(300)
    with ThreadPoolExecutor(4) as pool:
        for steps, result in enumerate(pool.map(kernel, [u] * 12, range(12))):
            assert np.array_equal(result, smoothed(u, steps))
