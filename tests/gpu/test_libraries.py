"""CuPy, PyTorch and JAX themselves. They need a real GPU."""

import contextlib
import os

import numpy as np
import pytest

import tilery
from benchmarks.case import rand
from tests.gpu.devices import IS_REAL, counted, to_device

pytestmark = [pytest.mark.only_on("cuda"), pytest.mark.skipif(not IS_REAL, reason="no REAL_GPU")]
A = rand(300, 200, dtype=np.float32)
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


class CuPy:
    def __init__(self):
        self.xp = pytest.importorskip("cupy")
        self.send, self.fetch = self.xp.asarray, self.xp.asnumpy

    def side_stream(self):
        return self.xp.cuda.Stream(non_blocking=True)


class Torch:
    def __init__(self):
        self.xp = pytest.importorskip("torch")

    def send(self, array):
        return self.xp.tensor(array, device="cuda")

    def fetch(self, tensor):
        return tensor.cpu().numpy()

    def side_stream(self):
        return self.xp.cuda.stream(self.xp.cuda.Stream())


class Jax:
    def __init__(self):
        self.xp = pytest.importorskip("jax.numpy")
        self.send, self.fetch, self.side_stream = self.xp.array, np.asarray, contextlib.nullcontext


@tilery.njit
def several(a, b):
    return a * 2 + b, a, a[1::2], a.T + 1, a[:0] * 2


@tilery.njit
def increment(a, steps):
    for _ in range(steps):
        a += 1


@pytest.mark.parametrize("library", [CuPy, Torch, Jax])
def test_results_have_the_callers_kind(library):
    kind = library()
    for stream in (contextlib.nullcontext, kind.side_stream) * 2:
        with stream(), counted() as counts:
            a = kind.send(A) + 1
            results = several(a, a[0])
            for found, expected in zip(results, several.py_func(A + 1, A[0] + 1), strict=True):
                assert type(found) is type(a) and np.array_equal(kind.fetch(found), expected)
        assert results[1] is a and counts["dispatches"]
        assert not counts["bytes in"] + counts["bytes out"]
    assert np.array_equal(kind.fetch(kind.xp.from_dlpack(to_device(A))), A)
    assert np.array_equal(kind.fetch(tilery.vectorize(lambda x: x * 2)(kind.send(A))), A * 2)


@pytest.mark.parametrize("library", [CuPy, Torch])
def test_writes_are_in_order_with_a_busy_stream(library):
    kind = library()
    for stream in (contextlib.nullcontext, kind.side_stream) * 2:
        with stream():
            a = kind.send(np.zeros(1 << 24, np.float32))
            for _ in range(5):
                for _ in range(20):
                    a += 1
                increment(a[::2], 20)
                a *= 2
            assert np.all(kind.fetch(a).reshape(-1, 2) == [40 * 62, 20 * 62])


def test_what_must_not_be_written_or_passed_is_refused():
    torch, jax = Torch().xp, pytest.importorskip("jax")
    for device in jax.devices()[0], jax.devices("cpu")[0]:
        frozen = jax.device_put(A, device)
        with pytest.raises(ValueError, match="read-only"):
            increment(frozen, 1)
        assert np.array_equal(frozen, A)
    with pytest.raises(ValueError, match="requires gradients"):
        increment(torch.ones(9, device="cuda", requires_grad=True), 1)
    with pytest.raises(tilery.DeviceError, match="different devices"):
        several(torch.ones(9, 9, device="cuda"), torch.ones(9))


def test_jax_can_compute_with_each_result_and_loses_no_bits():
    jax, kernel = Jax(), tilery.njit(lambda a: ((a * 2).ravel()[1:], a.T + 1, a / np.float64(3)))
    shifted, turned, wide = kernel(jax.send(A))
    assert np.array_equal(shifted + 1, A.ravel()[1:] * 2 + 1)
    assert np.array_equal(turned * 2, (A.T + 1) * 2) and np.array_equal(wide, A / np.float64(3))


def test_on_the_cpu():
    torch, jax = Torch().xp, pytest.importorskip("jax")
    tensor = torch.tensor(A)
    increment(tensor.T, 1)
    for a in tensor, jax.device_put(A + 1, jax.devices("cpu")[0]):
        for found, expected in zip(several(a, a[0]), several.py_func(A + 1, A[0] + 1), strict=True):
            assert type(found) is type(a) and np.array_equal(found, expected)
