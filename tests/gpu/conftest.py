"""Runs each test on lavapipe under the validation layer, and gives its shaders to spirv-val.

With REAL_GPU set, as by `make test-gpu`, the machine's own driver takes lavapipe's place.
"""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import missing, tool

PREFIX = Path(sys.prefix) / "vulkan"


@pytest.fixture(scope="session")
def driver():
    """The environment variables that select the driver."""
    if os.environ.get("REAL_GPU"):
        return {}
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


@pytest.fixture(autouse=True)
def saved_shaders(driver, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("shaders")
    settings = {**driver, "TILERY_SAVE_SHADERS": folder}
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    yield folder
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    for path in folder.glob("*.spv"):
        subprocess.run([tool("spirv-val"), "--target-env", "vulkan1.2", path], check=True)


@pytest.fixture(autouse=True)
def silent_layer(capfd):
    yield
    said = "".join(capfd.readouterr())
    assert "Validation" not in said, said
