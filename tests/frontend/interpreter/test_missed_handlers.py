"""A failure from which no jump leads to its handler is a limit."""

import contextlib
import io
import sys

import numpy as np
import pytest
import scipy.special

import tilery
from tests.support.scripts import run_script


def assert_is_limit(function, cause, *args):
    """Check both decorators. The function counts in its first argument what it has run."""
    expected, counts = np.zeros(3), np.zeros(3)
    assert tilery.jit(function)(counts, *args) == function(expected, *args) == "caught"
    assert counts.tolist() == expected.tolist()
    with pytest.raises(tilery.UnsupportedValueError, match="cannot take this") as raised:
        tilery.njit(function)(counts, *args)
    assert isinstance(raised.value.__cause__, cause)


def test_a_temporary_that_does_not_fit():
    def f(counts, a):
        for k in range(3):
            counts[k] += 1
        try:
            return np.sort(a + 1)[-1]
        except Exception:
            return "caught"

    assert_is_limit(f, MemoryError, np.broadcast_to(1.0, 1 << 47))


SHORT_OF_MEMORY = """
import resource, numpy as np, tilery

@tilery.jit
def relax(a, k):
    try:
        a[:] = np.minimum(a, a[:, k, None] + a[k])
    except Exception:
        return "caught"

relax(np.ones((200, 1000)), 0)
# A row does not fit under the limit, but the compiler, which runs after the failure, does.
a = np.zeros((2, 100_000_000))
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + (500 << 20), resource.RLIM_INFINITY))
print(relax(a, 0))
"""


def test_a_buffer_that_a_pass_has_made(tmp_path):
    assert run_script(tmp_path, SHORT_OF_MEMORY, TILERY_NUM_THREADS="1").stdout == "caught\n"


class Full(io.StringIO):
    def write(self, text):
        raise OSError("no space is left")


def test_a_file_that_is_full():
    def f(counts):
        for k in range(3):
            counts[k] += 1
        try:
            print("done")
        except OSError:
            return "caught"

    def other(counts):
        try:
            print("done")
        except KeyError:
            counts[0] = 1

    with contextlib.redirect_stdout(Full()):
        assert_is_limit(f, OSError)
        with pytest.raises(OSError, match="no space"):
            tilery.njit(other)(np.zeros(1))


def test_an_error_in_the_loop_of_a_ufunc():
    def f(counts, x):
        for k in range(3):
            counts[k] += 1
        try:
            return scipy.special.gammaln(x)
        except Exception:
            return "caught"

    with scipy.special.errstate(all="raise"):
        assert_is_limit(f, scipy.special.SpecialFunctionError, 0.0)


def test_a_bad_array_as_a_seed():
    def f(counts, seed):
        for k in range(3):
            counts[k] += 1
        try:
            np.random.seed(seed)
        except ValueError:
            return "caught"

    assert_is_limit(f, ValueError, np.array([1, -1]))


def test_ctrl_c_within_a_call_of_numpy_reaches_its_handler():
    def f(a):
        try:
            return np.unwrap(a)[-1]
        except KeyboardInterrupt:
            return "caught"

    def interrupt(frame, event, argument):
        if frame.f_code.co_name == "unwrap":
            raise KeyboardInterrupt  # This also takes the profiler off.

    kernel = tilery.njit(f)
    assert kernel(np.ones(3)) == 1
    sys.setprofile(interrupt)
    try:
        assert kernel(np.ones(3)) == "caught"
    except KeyboardInterrupt:
        pytest.fail("the handler was skipped")
    finally:
        sys.setprofile(None)


def test_text_that_cannot_be_decoded():
    def f(data):
        try:
            return data.decode()
        except UnicodeDecodeError:
            return "caught"

    assert tilery.jit(f)(b"\xff") == "caught"
    with pytest.raises(tilery.UnsupportedValueError, match="cannot catch"):
        tilery.njit(f)(b"\xff")
