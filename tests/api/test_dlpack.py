"""Other libraries' arrays on the CPU."""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

import tilery


class Bare:
    """It has nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **keywords):
        return self.array.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return 1, 0


class Tensor(Bare):
    requires_grad = False

    @classmethod
    def from_dlpack(cls, other):
        return cls(np.from_dlpack(other))

    def __getitem__(self, index):
        return self.array[index]

    def __setitem__(self, index, value):
        self.array[index] = value

    def __len__(self):
        return len(self.array)

    def own_method(self):
        return "own"


class Unversioned(Bare):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


def update(out, pair):
    for i in range(len(out)):
        out[i] += pair[0][i] * pair[1]
    return out, out[1:], out * 2, out[0]


@pytest.mark.parametrize("decorate", [tilery.njit, tilery.jit])
@pytest.mark.parametrize("kind", [Bare, Tensor])
def test_they_are_used_in_place_and_results_have_their_kind(kind, decorate):
    base, expected = np.arange(20.0), np.arange(20.0)
    out = kind(base[::2])
    same, view, fresh, first = decorate(update)(out, pair=(kind(base[::-2]), 2))
    wanted = update(expected[::2], (expected[::-2], 2))
    assert same is out and first == wanted[3] and np.array_equal(base, expected)
    assert type(view) is type(fresh) is (Tensor if kind is Tensor else np.ndarray)
    assert np.shares_memory(np.from_dlpack(view), base)
    assert np.array_equal(np.from_dlpack(fresh), wanted[2])
    assert "float64" in str(decorate(update).explain(out, (out, 2)))


def test_what_must_not_be_written_or_passed_is_refused():
    kernel, frozen, tensor = tilery.njit(update), np.ones(3), Tensor(np.ones(3))
    frozen.flags.writeable = False
    for out in Tensor(frozen), Unversioned(np.ones(3)):
        with pytest.raises(ValueError, match="read-only"):
            kernel(out, (frozen, 2))
    tensor.requires_grad = True
    with pytest.raises(ValueError, match="requires gradients"):
        kernel(tensor, (frozen, 2))
    with pytest.raises(TypeError, match=r"a Bare .* no dtype"):
        kernel(Bare(np.array(["a"])), (frozen, 2))


def test_a_library_that_narrows_by_default_is_asked_not_to(monkeypatch):
    state = SimpleNamespace(dtype=np.int32)

    @contextmanager
    def enable_x64(is_on):
        with monkeypatch.context() as patch:
            patch.setattr(state, "dtype", np.int64 if is_on else np.int32)
            yield

    class Narrow(Bare):
        def __array_namespace__(self):
            return SimpleNamespace(from_dlpack=from_dlpack, enable_x64=enable_x64)

    def from_dlpack(other):
        return Narrow(np.from_dlpack(other).astype(state.dtype))

    result = tilery.njit(lambda a: a.cumsum() << 40)(Narrow(np.ones(2, np.int32)))
    assert type(result) is Narrow and np.from_dlpack(result).tolist() == [1 << 40, 2 << 40]


def test_a_ufunc_takes_them():
    mix, out = tilery.vectorize(lambda x, y: x * 2 + y), Tensor(np.zeros(3))
    assert mix(Tensor(np.ones(3)), 1.0, out=out) is out
    assert mix(out, np.ones(3)).array.tolist() == [7, 7, 7]


@pytest.mark.filterwarnings("error")
def test_the_interpreter_keeps_the_callers_own_array_and_its_loops_are_compiled():
    @tilery.jit
    def f(a):
        for i in range(len(a)):
            a[i] = i * 0.5
        return a, a.own_method()

    a = Tensor(np.zeros(300_000))
    assert f(a) == (a, "own") and np.array_equal(a.array, np.arange(300_000) * 0.5)
    assert all(region.kernels for region in f.regions) and f.regions


@pytest.mark.filterwarnings("ignore::tilery.FallbackWarning")
def test_arrays_that_a_function_makes_for_itself_are_left_alone():
    def first(a):
        return a[0]

    @tilery.jit
    def f(n):
        a = eval("Tensor")(np.ones(n))
        a.requires_grad = True
        total = 0.0
        for i in range(n):
            total += a[i] + first(a)
        return total

    assert f(30_000) == 60_000
