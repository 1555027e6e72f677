"""The benchmarks' kernels, unchanged."""

import re

import pytest

from benchmarks.case import ints
from benchmarks.suites import cases_of
from tests.gpu.cuda_double import toolkit_file
from tests.gpu.devices import IS_REAL, assert_on_device
from tests.support.scripts import run_command
from tilery.backends.ptx import machine
from tilery.runtime.device.cuda.sharing import copy_kernel

# These call library functions or NumPy's reductions.
ROUNDED = {"kernel_density", *cases_of("arrays")}
CASES = {**cases_of("loops"), **cases_of("arrays"), **cases_of("irregular")}


def assembled(code, folder):
    """What NVIDIA's assembler says of some PTX."""
    (folder / "kernel.ptx").write_text(code)
    command = toolkit_file("bin/ptxas"), "--gpu-name=sm_90", "--verbose", "kernel.ptx"
    return run_command(*command, cwd=folder).stderr


@pytest.fixture(autouse=True)
def no_spills(target, monkeypatch, tmp_path):
    """NVIDIA's assembler takes all the PTX of a test, and finds registers for its values."""
    assemble, made = machine.assemble, []
    monkeypatch.setattr(machine, "assemble", lambda *x: made.append(assemble(*x)) or made[-1])
    yield made
    assert bool(made) == (target == "cuda")
    if IS_REAL and not toolkit_file("bin/ptxas"):
        return
    for code in made:
        said = assembled(code, tmp_path)
        assert re.findall(r"(\d+) bytes spill", said) == ["0", "0"], said


@pytest.mark.only_on("cuda")
def test_the_run_times_own_kernels_are_assembled_too(no_spills):
    no_spills += (copy_kernel(*x).decode() for x in [(1, 1, True), (2, 0, False), (8, 3, False)])
    assert ".entry" in no_spills[0]


@pytest.mark.only_on("cuda")
def test_two_workgroups_of_a_float32_product_fit_a_multiprocessor(no_spills, tmp_path):
    a = ints(9, 40, 40).astype("float32")
    assert_on_device(lambda a, b: a @ b, a, a.copy())
    tiled = max(no_spills, key=lambda code: code.count("fma"))
    assert "bar.sync" in tiled
    if not IS_REAL or toolkit_file("bin/ptxas"):
        assert int(re.search(r"Used (\d+) registers", assembled(tiled, tmp_path))[1]) <= 128


@pytest.mark.parametrize("name", CASES)
def test_it_runs_on_the_device_and_agrees_with_cpython(name, target):
    """One target has small tiles, since inputs so small would not be tiled otherwise."""
    case = CASES[name]
    args = case.inputs(case.small)
    is_single = any(getattr(arg, "dtype", None) == "float32" for arg in args)
    rtol = (1e-5 if is_single else 1e-12) * (name in ROUNDED)
    assert_on_device(case.function, *args, rtol=rtol, small_tiles=target == "vulkan")
