"""Runs each test on each GPU target, or on those that its mark `only_on` names.

Vulkan's driver is lavapipe, under the validation layer, and spirv-val sees each shader. CUDA's is
`cuda_double`. With REAL_GPU set, as by `make test-gpu`, the machine's own drivers take their
places, and a target is skipped only if it has none.
"""

import ctypes
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from tests.gpu import cuda_double, devices
from tests.support.programs import missing, tool
from tests.support.scripts import run_command

PREFIX = Path(sys.prefix) / "vulkan"
# These messages say that a target has no driver here, or no package to reach one.
ABSENT = ("driver was found", "needs the extra", "finds no GPU")


def pytest_generate_tests(metafunc):
    mark = metafunc.definition.get_closest_marker("only_on")
    metafunc.parametrize("target", mark.args if mark else devices.TARGETS, indirect=True)


@cache
def _lavapipe():
    if not PREFIX.is_dir():
        missing("lavapipe (make lavapipe)")
    for name in ("libvulkan.so.1", "libVkLayer_khronos_validation.so"):
        ctypes.CDLL(PREFIX / "lib" / name)  # LD_LIBRARY_PATH is read only when a process starts
    return {
        "LD_LIBRARY_PATH": PREFIX / "lib",
        "VK_ICD_FILENAMES": next(PREFIX.glob("share/vulkan/icd.d/lvp_*.json")),
        "VK_LAYER_PATH": PREFIX / "share/vulkan/explicit_layer.d",
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_KHRONOS_VALIDATION_REPORT_FLAGS": "error,warn",
        "VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "true",
        "VK_KHRONOS_VALIDATION_CHECK_SHADERS_CACHING": "false",
        "MESA_SHADER_CACHE_DISABLE": "true",
    }


@cache
def _double():
    tool(cuda_double.COMPILER)
    ctypes.CDLL(path := cuda_double.library())
    return {"LD_LIBRARY_PATH": path.parent}


@cache
def _absence(target):
    """Why the machine has no driver for a target, or "". A driver that crashes is not absent."""
    source = f"from tilery.targets import TARGETS; TARGETS[{target!r}].open_device()"
    said = run_command(sys.executable, "-c", source, cwd=None, check=False).stderr
    return said.splitlines()[-1] if any(words in said for words in ABSENT) else ""


@pytest.fixture(autouse=True)
def target(request, monkeypatch):
    """The name of this test's target. `devices` and scripts find it in the environment."""
    name = request.param
    if devices.IS_REAL and (reason := _absence(name)):
        pytest.skip(reason)
    settings = {} if devices.IS_REAL else _double() if name == "cuda" else _lavapipe()
    for variable, value in {**settings, "GPU_TARGET": name}.items():
        monkeypatch.setenv(variable, str(value))
    return name


@pytest.fixture(autouse=True)
def saved_shaders(target, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("shaders")
    monkeypatch.setenv("TILERY_SAVE_SHADERS", str(folder))
    yield folder
    if devices.IS_REAL and not shutil.which("spirv-val"):
        return
    plain = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}
    for path in folder.glob("*.spv"):
        command = [tool("spirv-val"), "--target-env", "vulkan1.2", path]
        subprocess.run(command, check=True, env=plain)


@pytest.fixture(autouse=True)
def silent_layer(capfd):
    yield
    said = "".join(capfd.readouterr())
    assert "Validation" not in said, said
