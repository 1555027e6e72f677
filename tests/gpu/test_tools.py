"""explain, check, the fuzzer, the reducer and the cache, with the device as their target."""

import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import tilery
from benchmarks.case import rand
from benchmarks.suites.loops import matmul
from fuzz.kernels.cases import case_of
from tests.gpu.devices import (
    IS_REAL,
    assert_on_device,
    counted,
    current,
    gpu,
    run_script,
    to_device,
)
from tests.support.scripts import run_command
from tilery.runtime.device.connection import exclusive
from tilery.tools.cli import main

ROOT = Path(__file__).parents[2]


def test_explain_shows_the_mapping_the_transfers_and_the_shader(target):
    report = gpu(matmul, cache=False).explain(rand(9, 9), rand(9, 9), to_device(rand(9, 9)))
    text = " ".join(str(report).replace("|", "").split())
    assert re.search(r"on the GPU: a workgroup for each \d+ by \d+ of \(i, j\), j fastest", text)
    assert "shared memory: holds tiles of 'A', 'B'" in text
    assert "to the device: A, B, C; back: C," in text
    assert "yes the elements of B are aligned" in text
    barrier, entry = {
        "cuda": ("bar.sync", ".entry"),
        "vulkan": ("OpControlBarrier", "OpEntryPoint"),
    }[target]
    assert barrier in report.detail("shader")
    assert entry in report.to_html("shader", "assembly")


def test_explain_shows_what_stays_on_the_cpu_and_where_it_waits():
    def f(a):
        b = a * 2
        for i in range(1, len(b)):
            b[i] += b[i // 2]
        b *= b
        return b[3]

    text = " ".join(str(gpu(f, cache=False).explain(rand(500))).replace("|", "").split())
    assert "on the CPU: its iterations depend on each other" in text
    assert "copied to and fro" in text and "waits for the device here" in text


# Checks run in forked children, where a GPU's driver works only if the parent has not started it.
# So these tests begin with a new process.
CHECK = """
@tilery.njit(target=os.environ["GPU_TARGET"], cache=False)
def shift(a, b):
    a += b

print(tilery.check(shift, np.ones(500), np.ones(500)).detail)
"""


def test_check_takes_resident_arrays_and_leaves_them_alone(tmp_path, target):
    source = f"""{CHECK}
resident = tilery.to_device(np.ones(500), target="{target}")
print(tilery.check(shift, resident, resident).detail, np.asarray(resident).sum())
"""
    first, second = run_script(tmp_path, source).stdout.splitlines()
    assert first == "bit for bit" and second.endswith(" 500.0")
    assert second.startswith(first) or (IS_REAL and target == "vulkan")


@pytest.mark.only_on("vulkan")
def test_a_faulty_shader_is_found(tmp_path):
    fault = """
from tilery.backends.vulkan import arithmetic
arithmetic._ON_FLOATS[arithmetic.Op.ADD] = "FSub"
"""
    assert "a[0] is 0.0, not 2.0" in run_script(tmp_path, fault + CHECK, check=False).stderr


def test_random_kernels_agree(tmp_path, target):
    assert re.search(rf"target=(named_target\()?'{target}'", case_of(0, target).script())
    command = (
        f"-m fuzz.kernels --count 4 --first {4 * (target == 'cuda')} --target {target} --output"
    )
    said = run_command(sys.executable, *command.split(), tmp_path, cwd=ROOT).stdout
    assert re.search(r"4 kernels: [34] same", said), said


def test_devices_are_listed_with_their_abilities(capfd, monkeypatch):
    with exclusive(current()) as device:
        adapter = device.adapter
    monkeypatch.setenv("TILERY_DEVICE", adapter.name[1:-1].swapcase())
    main(["devices"])
    said = capfd.readouterr().out
    assert f"{adapter.number}: {adapter.name}" in said and "MiB" in said
    assert f"run on device {adapter.number}" in said


@pytest.mark.only_on("vulkan")
def test_a_saved_shader_goes_to_the_driver_and_to_the_reducer(saved_shaders, tmp_path):
    def cubed(a):
        a *= a * a

    assert_on_device(cubed, rand(500))
    (saved,) = saved_shaders.glob("*.spv")
    assert main(["devices", "--compile", str(saved)]) == 0
    test = ["sh", "-c", 'spirv-dis "$0" | grep -q OpFMul']
    command = f"-m tilery reduce {shlex.quote(str(saved))} -o small.spv --target-env vulkan1.2 --"
    run_command(sys.executable, *shlex.split(command), *test, cwd=tmp_path)
    assert (tmp_path / "small.spv").stat().st_size < saved.stat().st_size / 3
    assert main(["devices", "--compile", str(tmp_path / "small.spv")]) == 0


def test_a_second_process_compiles_nothing(tmp_path, target):
    source = """
        @tilery.njit(target=os.environ["GPU_TARGET"])
        def total(a):
            return (a * a).sum()

        print(total(np.arange(500)), "tilery.pipeline" in sys.modules)
    """
    cache = tmp_path / "cache"
    said = [run_script(tmp_path, source, TILERY_CACHE_DIR=cache).stdout for _ in range(2)]
    assert said == ["41541750 True\n", "41541750 False\n"]
    assert any(cache.rglob("*.pipeline")) == (target == "vulkan")  # CUDA has a cache of its own.


@pytest.mark.filterwarnings("ignore::tilery.FallbackWarning")
def test_jit_undoes_a_call_whose_shader_meets_a_limit(target):
    def work(a, n):
        for i in range(len(a)):
            product = i * n + n
            a[i] += product // (n + i)

    kernel = tilery.jit(work, target=target)
    for n in (3, 2**55):
        actual, expected = np.ones(500), np.ones(500)
        kernel(actual, n)
        work(expected, n)
        assert np.array_equal(actual, expected)
        resident = to_device(np.ones(500))
        kernel(resident, n)
        assert np.array_equal(np.asarray(resident), expected)
    assert kernel.compiled_for and kernel.regions


def test_jit_and_vectorize_take_the_target(target):
    def mixed(a):
        sizes = {"a": len(a)}
        for i in range(len(a)):
            a[i] = a[i] * 2 + i
        return sizes

    @tilery.vectorize(target=target)
    def hinge(x):
        return max(1 - x, 0.0)

    a = rand(500)
    with counted() as counts:
        assert tilery.jit(mixed, target=target)(a) == {"a": 500}
        assert np.array_equal(hinge(rand(500)), np.maximum(1 - rand(500), 0))
    assert counts["dispatches"] == 2 and np.array_equal(a, rand(500) * 2 + np.arange(500))
    with pytest.warns(tilery.FallbackWarning, match="the call in line") as said:
        hinge(np.ndarray(500, float, np.zeros(4001, np.uint8), 1))
    assert said[0].filename == __file__


@pytest.mark.only_on("vulkan")
def test_the_example_in_the_manual_runs(tmp_path):
    example = (ROOT / "docs/user/gpu.md").read_text().split("```python")[1].partition("```")[0]
    assert run_script(tmp_path, example).stdout == "1.0\n" * 3


def test_the_benchmark_gives_a_stencils_share_of_a_copys_bandwidth(target):
    command = f"-m benchmarks.gpu --small --repeats 1 --only jacobi copy --targets {target}"
    said = run_command(sys.executable, *command.split(), cwd=ROOT).stdout
    assert re.search(rf"jacobi +{target} [\d.]+ ms=", said) and "of a copy's" in said
