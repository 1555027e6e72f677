"""Compares kernels on the device with CPython, and shows where they ran."""

import os
import sys
import warnings
from collections import Counter
from contextlib import contextmanager

import tilery
from tests.support import scripts
from tests.support.oracle import assert_same, remarks_of
from tilery import FallbackWarning
from tilery.runtime.device.connection import exclusive
from tilery.targets import named_target

TARGETS = "cuda", "vulkan"
IS_REAL = bool(os.environ.get("REAL_GPU"))


def current():
    """The target that the test at hand runs on."""
    return named_target(os.environ["GPU_TARGET"])


def gpu(function, **options):
    return tilery.njit(function, target=current().name, **options)


def to_device(array):
    return tilery.to_device(array, current().name)


@contextmanager
def counted():
    """What the run time did meanwhile: "dispatches", "batches", "bytes in" and "bytes out"."""
    with exclusive(current()) as device:
        before, since = device.queue.counts, Counter()
    yield since
    since.update(device.queue.counts - before)


@contextmanager
def python_calls():
    """The names of the Python functions that run meanwhile."""
    names = []
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        yield names
    finally:
        sys.setprofile(None)
        del names[-2:]  # They leave this `with`.


def assert_on_device(function, *args, **options):
    """It agrees with CPython, and no loop of it is left to the CPU. Gives the counts."""
    with counted() as counts, warnings.catch_warnings(action="error", category=FallbackWarning):
        assert_same(function, *args, target=current().name, **options)
    assert counts["dispatches"]
    return counts


def done(function, *args, **options):
    """The messages of what the optimiser did, by topic."""
    found = remarks_of(function, *args, target=current().name, **options)
    return {remark.topic: remark.message for remark in found if remark.done}


def run_script(*args, **keywords):
    result = scripts.run_script(*args, **keywords)
    assert "Validation" not in result.stdout + result.stderr
    return result
