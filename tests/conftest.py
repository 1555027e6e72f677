"""Settings for every test."""

import ctypes
import os
import signal
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

# Set before anything is compiled, and inherited by subprocesses: the user's cache is never touched.
_CACHE = tempfile.TemporaryDirectory(prefix="tilery-tests-")
os.environ["TILERY_CACHE_DIR"] = _CACHE.name

# Vulkan's validation layer needs a newer C++ library than the one that NumPy would load.
for library in Path(sys.prefix).glob("vulkan/lib/libstdc++.so.6"):
    ctypes.CDLL(library)

pytest.register_assert_rewrite("tests.support.oracle")

settings.register_profile(
    "tilery",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("tilery")

# Hypothesis mixes in the constants of whichever modules are loaded, so that its examples would
# change with the order of the tests and with any edit. It has no setting for that.
assert callable(providers.is_local_module_file)
providers.is_local_module_file = lambda path: False


# A script's background jobs start with SIGINT ignored, and a test of Ctrl-C would then never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_unconfigure():
    _CACHE.cleanup()
