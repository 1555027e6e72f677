"""Arrays that are plain in all but name compile. Those with rules of their own never do."""

import numpy as np
import pandas as pd
import pytest

import tilery
from tests.support.undecorated import assert_identical, same_as_undecorated

X = np.arange(300.0)


def scale(x, factor):
    for i in range(len(x)):
        x[i] *= factor


def total(x):
    s = 0.0
    for i in range(len(x)):
        s = s + x[i]
    return s


def squares(x, extra):
    y = x * x + 1
    return y, extra


scale_strictly, total_strictly = tilery.njit(scale), tilery.njit(total)


def test_memory_maps(tmp_path):
    path = tmp_path / "data.npy"
    np.save(path, X)
    mapped = np.load(path, mmap_mode="r+")
    scale_strictly(mapped, 2.0)
    mapped.flush()
    read_only = np.load(path, mmap_mode="r")
    assert total_strictly(read_only) == 2 * X.sum()
    with pytest.raises(ValueError, match="read-only"):
        scale_strictly(read_only, 2.0)
    assert_identical(tilery.jit(squares)(read_only, {}), squares(read_only, {}), "result")


def fill_and_flush(x):
    for i in range(len(x)):
        x[i] = i
    x.flush()
    return x.filename, x.mode, x.offset


def test_what_only_a_memory_map_has_is_left_to_the_interpreter(tmp_path):
    mapped = np.memmap(tmp_path / "data", float, "w+", shape=300)
    assert tilery.jit(fill_and_flush)(mapped) == fill_and_flush(mapped)
    with pytest.raises(tilery.CompileError, match="memory map"):
        tilery.njit(fill_and_flush)(mapped)


def test_read_only_arrays():
    for array in (np.frombuffer(X.tobytes()), np.broadcast_to(1.0, 5)):
        before = array.copy()
        assert total_strictly(array) == total(array)
        with pytest.raises(ValueError, match="read-only"):
            scale_strictly(array, 2.0)
        assert np.array_equal(array, before)


class Doubled(np.ndarray):
    def __getitem__(self, index):
        return 2 * np.asarray(self)[index]


class Negated(float):
    def __rmul__(self, other):
        return -other * float(self)


OWN_RULES = {
    "masked": lambda: np.ma.masked_less(X, 100),
    "matrix": lambda: np.eye(20).view(np.matrix) + 1,
    "series": lambda: pd.Series(X, index=np.arange(300)[::-1]),
    "frame": lambda: pd.DataFrame({0: [1.0, 2.0], 1: [3.0, 5.0]}),
    "subclass": lambda: X.view(Doubled),
}


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize("kind", OWN_RULES)
def test_rules_of_their_own(kind):
    value = OWN_RULES[kind]()
    with pytest.raises(tilery.CompileError, match=type(value).__name__):
        total_strictly(value)
    with pytest.warns(tilery.FallbackWarning, match=type(value).__name__):
        assert repr(tilery.jit(total)(value)) == repr(total(value))
    assert repr(tilery.jit(squares)(value, {})) == repr(squares(value, {}))


def test_a_subclass_of_float():
    def work(factor):
        s = 1.0
        for _ in range(3):
            s = s * factor
        return s

    assert same_as_undecorated(work, Negated(2)).result == -8


def test_the_columns_of_a_frame_compile_once_they_are_arrays():
    @tilery.jit
    def smooth(frame, weight):
        x = frame["x"].to_numpy()
        level = np.zeros(len(x))
        for i in range(1, len(x)):
            level[i] = last = weight * x[i] + (1 - weight) * level[i - 1]  # noqa: F841
        return frame.assign(level=level).query("x < @last")

    frame = pd.DataFrame({"x": X})
    assert smooth(frame, 0.5).equals(smooth.py_func(frame, 0.5)) and smooth.regions[0].kernels
