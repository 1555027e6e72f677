"""Compares kernels on the device with CPython, and shows where they ran."""

import warnings
from collections import Counter
from contextlib import contextmanager

from tests.support import scripts
from tests.support.oracle import assert_same, remarks_of
from tilery import FallbackWarning
from tilery.runtime.device.connection import exclusive
from tilery.targets.vulkan import VULKAN


@contextmanager
def counted():
    """What the run time did meanwhile: "dispatches", "batches", "bytes in" and "bytes out"."""
    with exclusive(VULKAN) as device:
        counts = device.queue.counts
    before, since = counts.copy(), Counter()
    yield since
    since.update(counts - before)


def assert_on_device(function, *args, **options):
    """It agrees with CPython, and no loop of it is left to the CPU. Gives the counts."""
    with counted() as counts, warnings.catch_warnings(action="error", category=FallbackWarning):
        assert_same(function, *args, target="vulkan", **options)
    assert counts["dispatches"]
    return counts


def done(function, *args, **options):
    """The messages of what the optimiser did, by topic."""
    found = remarks_of(function, *args, target="vulkan", **options)
    return {remark.topic: remark.message for remark in found if remark.done}


def run_script(*args, **keywords):
    result = scripts.run_script(*args, **keywords)
    assert "Validation" not in result.stdout + result.stderr
    return result
