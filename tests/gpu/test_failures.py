"""Failures of a kernel, and of the device."""

import contextlib
import ctypes
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import tilery
from benchmarks.case import rand
from tests.gpu.devices import (
    IS_REAL,
    assert_on_device,
    counted,
    current,
    gpu,
    run_script,
    to_device,
)
from tilery.runtime.device import connection
from tilery.runtime.device.vulkan import adapters
from tilery.runtime.device.vulkan.api import vulkan

DOUBLE = """
@tilery.njit(target=os.environ["GPU_TARGET"])
def double(a):
    a *= 2
"""


def gather(out, a, index):
    for i in range(len(index)):
        out[i] = a[index[i]]


def double(a):
    a *= 2


@pytest.mark.parametrize("wrong", [500, -501, 1 << 60])
def test_a_bad_subscript_comes_back_with_its_value_and_line(wrong):
    index = np.arange(-200, 300)
    assert_on_device(gather, np.zeros(500), rand(500), index)
    index[321] = wrong
    with counted() as counts, pytest.raises(IndexError, match=f"index {wrong} .* 500") as caught:
        gpu(gather)(np.zeros(500), rand(500), index)
    assert counts["dispatches"]
    assert "a[index[i]]" in str(caught.traceback[-1].statement)


def test_a_load_that_no_invocation_reaches_is_not_made():
    def f(out, a, index, n, k):
        for i in range(len(out)):
            own = np.zeros(4)
            own[i % 4] = 1
            for j in range(n):
                out[i] += a[index[j]] * i
            if out[i] < 0:
                out[i] = own[k]

    index = np.array([1, 2, 1 << 44])
    for a, n, start in (rand(0), 0, 0), (rand(3), 2, 0), (rand(3), 3, 0), (rand(3), 0, -1):
        assert_on_device(f, np.full(500, float(start)), a, index, n, 1 << 30)


def test_nothing_runs_after_a_failure(capfd):
    def f(a, index, later):
        total = 0
        for i in range(len(index)):
            total += 10 // a[index[i]]
        later += 1
        print(total)

    a, later = np.arange(1, 501), np.zeros(500)
    assert_on_device(f, a, -a, later)
    capfd.readouterr()
    with pytest.raises(IndexError):
        gpu(f)(a, a, later)
    assert not later.any() and not capfd.readouterr().out


def test_a_raise_and_a_division_by_zero_come_back():
    def f(a, out):
        for i in range(len(a)):
            if a[i] < 0:
                raise ValueError("negative")
            out[i] = 1.0 / float(a[i])

    for value in (1.0, 0.0, -1.0):
        a = rand(500)
        a[77] = value
        assert_on_device(f, a, np.zeros(500))


def test_a_failure_in_a_shader_leaves_the_arguments_unchanged():
    def f(out, a, index, calls):
        calls[0] += 1
        a *= 2
        gather(out, a, index)

    args = np.zeros(500), rand(500), np.arange(100, 600), np.zeros(1)
    with pytest.raises(IndexError):
        gpu(f)(*args)
    assert not args[0].any() and np.array_equal(args[1], rand(500)) and not args[3].any()


def test_a_loop_that_runs_off_the_end_leaves_what_python_leaves():
    out, expected = np.zeros(400), rand(500)[:400]
    with pytest.raises(IndexError):
        gpu(gather)(out, rand(500), np.arange(500))
    assert np.array_equal(out, expected)


@pytest.fixture
def weaker(monkeypatch):
    """Opens the device anew, as one with other limits."""

    def choose_with(**changes):
        choose = adapters.choose
        monkeypatch.setattr(adapters, "choose", lambda found: replace(choose(found), **changes))
        monkeypatch.setattr(connection, "_devices", {})

    return choose_with


@pytest.mark.only_on("vulkan")
def test_without_float64_only_kernels_that_need_it_fail(weaker):
    def f(single, wide):
        single += 1.5
        wide *= 3

    weaker(abilities=frozenset({"int64", "buffer addresses", "float32"}))
    single, wide = rand(500, dtype=np.float32), rand(500)
    with pytest.raises(tilery.DeviceError, match=r"test_failures.py:\d+ needs float64.*float32"):
        gpu(f)(single, wide)
    assert np.array_equal(single, rand(500, dtype=np.float32)) and np.array_equal(wide, rand(500))
    assert_on_device(f, single, single.copy())


@pytest.mark.only_on("vulkan")
def test_without_memory_the_arguments_are_intact(weaker):
    def f(a, n):
        a[0] = 7.0
        for i in range(1, len(a)):
            a[i] += a[i - 1]
        a *= 2
        return np.arange(n) * a[1]

    weaker(memory=1 << 20)
    a = rand(500)
    with pytest.raises(tilery.DeviceError, match="no room for an array") as caught:
        gpu(f)(a, 1 << 20)
    assert isinstance(caught.value, MemoryError) and np.array_equal(a, rand(500))
    assert_on_device(double, a)


@pytest.mark.only_on("vulkan")
def test_a_lost_device_spares_the_arguments_and_is_opened_again(weaker):
    lose = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: vulkan().lib.VK_ERROR_DEVICE_LOST)
    weaker()
    a, resident = rand(500), to_device(rand(500))
    with connection.exclusive(current()) as device:
        device.queue.finish()
        device.queue.native.vkQueueSubmit = ctypes.cast(lose, ctypes.c_void_p).value
    with pytest.raises(tilery.DeviceError, match="was lost"):
        gpu(double)(a)
    assert np.array_equal(a, rand(500))
    with pytest.raises(tilery.DeviceError, match="has been lost"):
        np.asarray(resident)
    assert_on_device(double, a)


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"VK_DRIVER_FILES": "none.json"}, "no Vulkan driver was found"),
        ({"TILERY_DEVICE": "Voodoo"}, "matches none of the devices: 0 ("),
    ],
)
@pytest.mark.only_on("vulkan")
def test_without_a_device_the_error_says_why(tmp_path, environment, message):
    source = DOUBLE + "double(np.ones(500))"
    said = run_script(tmp_path, source, check=False, **environment).stderr
    assert message in said.splitlines()[-1]


@pytest.mark.only_on("vulkan")
def test_an_old_lavapipe_is_refused_by_name():
    assert "lavapipe" in adapters.known_fault("llvmpipe", "Mesa 22.3.6 (LLVM 15.0.6)")
    assert not adapters.known_fault("radv", "Mesa 22.3.6")


def test_ctrl_c_ends_an_endless_shader_and_the_next_call_works(tmp_path):
    source = f"""{DOUBLE}
import signal

@tilery.njit(target=os.environ["GPU_TARGET"])
def settle(a):
    for i in range(len(a)):
        while a[i] > 0:
            a[i] = a[i] * a[i]

signal.signal(signal.SIGINT, signal.default_int_handler)
settle(np.zeros(500))
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    settle(np.ones(9))
except KeyboardInterrupt:
    double(a := np.ones(500))
    print(a.sum())
"""
    assert run_script(tmp_path, source).stdout == "1000.0\n"


@pytest.mark.only_on("vulkan")
def test_the_validation_layer_is_listening(capfd):
    if IS_REAL:
        pytest.skip("a real GPU runs without the layer")
    vk = vulkan()
    with connection.exclusive(current()) as device:
        handle = device.pipelines._device
        pool = vk.VkCommandPoolCreateInfo(flags=1 << 20)
        vk.vkDestroyCommandPool(handle, vk.vkCreateCommandPool(handle, pool, None), None)
    assert "Validation Error" in capfd.readouterr().out


@pytest.mark.parametrize("place", [np.array, to_device])
def test_errstate_is_obeyed(place):
    kernel, ordinary, huge = gpu(double), place([1.0, 2.0]), place([1.0, 1e308])
    with np.errstate(over="raise"):
        kernel(ordinary)
        with pytest.raises(FloatingPointError):
            kernel(huge)
    kernel(huge)
    assert np.array_equal([ordinary, huge], [[2, 4], [4, np.inf]])


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_elements_that_the_device_leaves_alone_are_not_copied_back(dtype):
    def double_half(a):
        for i in range(500):
            a[i] = a[i] * 2 + 1
        print(end="")

    a = np.frombuffer(bytearray(16_000), dtype)  # Others may be writing such memory.
    meddler = SimpleNamespace(write=lambda text: a[500:].fill(7))
    with contextlib.redirect_stdout(meddler):
        gpu(double_half)(a)
    assert np.all(a[:500] == 1) and np.all(a[500:] == 7)
