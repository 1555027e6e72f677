"""Settings for every test."""

import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

# Set before anything is compiled, and inherited by subprocesses: the user's cache is never touched.
_CACHE = tempfile.TemporaryDirectory(prefix="tilery-tests-")
os.environ["TILERY_CACHE_DIR"] = _CACHE.name

pytest.register_assert_rewrite("oracle")

settings.register_profile(
    "tilery",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("tilery")


def pytest_unconfigure():
    _CACHE.cleanup()
