"""Settings for the tests of Numba's dialect."""

import pytest

from tilery.runtime.threads import limits


@pytest.fixture(autouse=True)
def restore_thread_limit():
    """`set_num_threads` can raise this thread's limit, but not remove it for later tests."""
    before = limits().this_thread
    yield
    limits().this_thread = before
