"""The use of NVIDIA's driver, its failures, and the double that stands in for it."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from cuda.bindings import driver

import tilery
from benchmarks.case import rand
from tests.gpu.devices import IS_REAL, assert_on_device, gpu, run_script
from tilery.runtime.device import connection
from tilery.runtime.device.cuda import adapters
from tilery.runtime.device.cuda.api import checked
from tilery.runtime.device.cuda.device import CudaDevice
from tilery.tools.cli import main

pytestmark = pytest.mark.only_on("cuda")
DOUBLE = """
@tilery.njit(target="cuda")
def double(a):
    a *= 2
    return a.sum()

def attempt():
    try:
        print(double(np.ones(500)), flush=True)
    except tilery.DeviceError as error:
        print(error, flush=True)
"""
EXCHANGES = b"""
.version 7.0
.target sm_70
.address_size 64
.visible .entry kernel(
    .param .u64 out
)
{
    .reg .pred %p<2>;
    .reg .b32 %r<6>;
    .reg .b64 %rd<4>;
    ld.param.u64 %rd1, [out];
    mov.u32 %r0, %tid.x;
    mul.wide.u32 %rd2, %r0, 16;
    add.s64 %rd3, %rd1, %rd2;
    shfl.sync.down.b32 %r1, %r0, 3, 31, -1;
    shfl.sync.up.b32 %r2, %r0, 3, 0, -1;
    shfl.sync.bfly.b32 %r3, %r0, 5, 31, -1;
    setp.lt.u32 %p1, %r0, 36;
    vote.sync.ballot.b32 %r4, %p1, -1;
    st.global.v4.b32 [%rd3], {%r1, %r2, %r3, %r4};
    ret;
}
"""


def double(a):
    a *= 2


def launch(function, address, threads):
    word = np.array([address], np.uint64)
    pointers = np.array([word.ctypes.data], np.uint64)
    return driver.cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, 0, 0, pointers.ctypes.data, 0)


def test_each_thread_keeps_its_own_context():
    def call():
        gpu(double)(a := np.ones(500))
        return a.sum(), int(checked(driver.cuCtxGetCurrent(), "asking"))

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(call).result() == (1000, 0)


def test_a_grid_beyond_the_devices_limits_takes_several_launches(monkeypatch):
    def f(a):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                for k in range(a.shape[2]):
                    a[i, j, k] += i * j - k

    if IS_REAL:
        gpu(f)(a := np.zeros((2, 300_000, 64), np.int32))
        assert np.array_equal(a, np.fromfunction(lambda i, j, k: i * j - k, a.shape, dtype="i4"))
    choose = adapters.choose
    monkeypatch.setattr(adapters, "choose", lambda *x: replace(choose(*x), max_groups=(2, 2, 2)))
    monkeypatch.setattr(connection, "_devices", {})
    assert assert_on_device(f, rand(5, 21, 1100))["dispatches"] > 8


def test_without_memory_the_arguments_are_intact():
    def f(a, n):
        a *= 2
        return np.arange(n) * a[1]

    if IS_REAL:
        pytest.skip("other tests share the GPU's memory")
    a = rand(500)
    with CudaDevice().context:
        free = driver.cuMemGetInfo()[1]
        taken = checked(driver.cuMemAlloc(free - (1 << 20)), "filling the device")
        try:
            with pytest.raises(tilery.DeviceError, match="no room for an array") as caught:
                gpu(f)(a, 1 << 26)
        finally:
            driver.cuMemFree(taken)
    assert isinstance(caught.value, MemoryError) and np.array_equal(a, rand(500))
    assert_on_device(double, a)


def test_each_thing_that_is_missing_is_named(tmp_path):
    source = f"""{DOUBLE}
sys.modules["cuda"] = None
attempt()
del sys.modules["cuda"]
os.environ["TILERY_DEVICE"] = "Voodoo"
attempt()
del os.environ["TILERY_DEVICE"]
attempt()
if not os.fork():
    attempt()
    os._exit(0)
os.wait()
attempt()
"""
    package, name, works, child, parent = run_script(tmp_path, source).stdout.splitlines()
    assert 'the extra "cuda"' in package and "matches none of the devices: 0 (" in name
    assert works == parent == "1000.0" and "child of a fork" in child
    said = run_script(tmp_path, DOUBLE + "attempt()", CUDA_VISIBLE_DEVICES="").stdout
    assert "CUDA_VISIBLE_DEVICES" in said
    said = run_script(tmp_path, DOUBLE + "attempt()", LD_LIBRARY_PATH="").stdout
    assert "no CUDA driver was found" in said or said == "1000.0\n"  # The machine may have one.


def test_a_gpu_that_is_too_old_is_passed_over_or_refused():
    new = adapters.adapters()[0]
    old = replace(new, capability=(6, 1))
    assert adapters.choose([old, new]) is new
    with pytest.raises(tilery.DeviceError, match=r"capability is 6\.1, and kernels need 7\.0"):
        adapters.choose([old])


def test_a_fault_of_another_librarys_kernel_is_reported_from_then_on(tmp_path, pytestconfig):
    source = f"""{DOUBLE}
from tests.gpu.test_cuda_driver import EXCHANGES, CudaDevice, launch

attempt()
device = CudaDevice()
with device.context:
    launch(device.compile(EXCHANGES, "a kernel"), 1 << 40, 32)
attempt()
attempt()
"""
    paths = os.pathsep.join([str(pytestconfig.rootpath), os.environ.get("PYTHONPATH", "")])
    before, *after = run_script(tmp_path, source, PYTHONPATH=paths).stdout.splitlines()
    assert before == "1000.0" and len(after) == 2
    assert all("ILLEGAL_ADDRESS" in said and "process restarts" in said for said in after)


def test_a_saved_kernel_goes_to_the_driver_which_explains_a_bad_one(saved_shaders, tmp_path):
    def cubed(a):
        a *= a * a

    assert_on_device(cubed, rand(500))
    (saved,) = saved_shaders.glob("*.ptx")
    assert main(["devices", "--compile", str(saved)]) == 0
    (bad := tmp_path / "bad.ptx").write_text(saved.read_text().replace("mul.rn", "mull.rn"))
    with pytest.raises(SystemExit, match=r"(?s)INVALID_PTX.*mull"):
        main(["devices", "--compile", str(bad)])


def test_a_warp_exchanges_values_as_the_manual_says():
    """This holds the double to a real GPU. It also shows that the double waits to be asked."""
    device, found = CudaDevice(), np.zeros((64, 4), np.int32)
    with device.context:
        address = checked(driver.cuMemAlloc(found.nbytes), "allocating")
        function = device.compile(EXCHANGES, "a kernel")
        checked(launch(function, int(address), 64), "launching")
        checked(driver.cuMemcpyDtoHAsync(found.ctypes.data, address, found.nbytes, 0), "copying")
        assert IS_REAL or not found.any()
        checked(driver.cuMemFree(address), "freeing, which waits")
    n = np.arange(64)
    down, up = np.where(n % 32 < 29, n + 3, n), np.where(n % 32 > 2, n - 3, n)
    assert np.array_equal(found.T, [down, up, n ^ 5, np.where(n < 32, -1, 15)])
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(driver.cuMemAlloc, 8).result()[0].name == "CUDA_ERROR_INVALID_CONTEXT"
