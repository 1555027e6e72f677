"""What a call does with no Python, and with no wait."""

import contextlib
from types import SimpleNamespace

import numpy as np
import pytest

import tilery
from benchmarks.case import rand
from tests.gpu.devices import counted, current, gpu, python_calls, to_device
from tests.gpu.producers import Interfaced
from tilery.runtime.device.connection import exclusive


def stepped(u, steps=3):
    for _ in range(steps):
        flux = np.zeros(len(u))
        flux[1:] = u[1:] - u[:-1]
        u = u - 0.25 * flux
    return u


def scale(a, factor):
    a *= factor


def test_a_time_loop_and_its_temporaries_need_no_python():
    kernel, u = gpu(stepped), to_device(rand(70))
    np.asarray(kernel(u, 9))
    with counted() as counts, python_calls() as names:
        result = kernel(u, steps=200)
    assert names == ["__init__"] and counts["dispatches"] >= 400
    assert np.array_equal(result, stepped(rand(70), 200))


@pytest.mark.parametrize("decorate", [tilery.njit, tilery.jit])
def test_a_call_with_no_target_needs_none_either(decorate, target):
    kernel, host = decorate(scale), np.ones(500)
    a = (Interfaced.of if target == "cuda" else to_device)(host)
    for array in a, host, a, a:
        kernel(array, 2.0)
    with python_calls() as names:
        kernel(a, 2.0), kernel(host, 2.0)
    assert not set(names) - {"__cuda_array_interface__", "interface", "address", "data", "__init__"}
    assert np.all(host == 4) and np.all((a.get() if target == "cuda" else np.asarray(a)) == 16)


def test_a_failure_ends_a_loop_that_never_waits():
    def f(a, index):
        while True:
            for i in range(len(index)):
                a[i] = a[i] + index[index[i]]
            index += 1

    with pytest.raises(IndexError, match="index 40 "):
        gpu(f)(to_device(np.zeros(40)), to_device(np.zeros(40, int)))


def test_an_array_made_for_no_target_goes_to_the_first_kernels():
    a = tilery.to_device(np.ones(500))
    gpu(scale)(a, 3.0)
    assert a._target.name == current().name and np.all(np.asarray(a) == 3)


def test_surplus_memory_goes_back_to_the_driver():
    arrays = [to_device(np.ones(40)) for _ in range(300)]
    with exclusive(current()) as device:
        held = device.allocator.held
    del arrays[1:]
    gpu(scale)(arrays[0], 2.0)
    assert device.allocator.held < held and np.all(np.asarray(arrays[0]) == 2)


def test_undoing_the_hosts_writes_keeps_those_of_others():
    def f(a, out, index):
        a[0] = 5.0
        print(a[:1])
        a[1] = 6.0
        for i in range(len(index)):
            out[i] = a[index[i]]

    def meddle(text):
        said.append(text)
        a[500:] = 7

    said = []
    a = np.frombuffer(bytearray(8000))  # Others may be writing such memory.
    with contextlib.redirect_stdout(SimpleNamespace(write=meddle)), pytest.raises(IndexError):
        gpu(f)(a, np.zeros(500), np.arange(500) * 3)
    assert said[0] == "[5.]" and not a[:500].any() and np.all(a[500:] == 7)


@pytest.mark.filterwarnings("ignore::tilery.FallbackWarning")
@pytest.mark.parametrize("k", [3, 1 << 60])
def test_only_a_call_that_may_meet_a_limit_keeps_a_copy(k):
    def f(a, b, k):
        a += 1
        for i in range(len(b)):
            big = i * k
            b[i] += big % 7

    kernel = tilery.jit(f, target=current().name)
    a, b = to_device(np.zeros(500)), to_device(np.zeros(500))
    kernel(a, b, 3)
    with python_calls() as names:
        kernel(a, b, k)
    assert ("_back_up" in names and "copy" in names) == (k > 3)
    assert np.all(np.asarray(a) == 2) and np.array_equal(
        b, [i * 3 % 7 + i * k % 7 for i in range(500)]
    )


@pytest.mark.only_on("cuda")
def test_a_number_and_a_passed_check_come_back_with_no_python():
    kernel = gpu(lambda a, index: a[index].max())
    a, index = to_device(np.arange(500.0)), to_device(np.arange(300))
    kernel(a, index)
    with python_calls() as names:
        assert kernel(a, index) == 299
    assert not names
