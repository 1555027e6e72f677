"""Arguments that overlap in a file, or in shared memory, overlap for compiled code."""

import mmap
from multiprocessing.shared_memory import SharedMemory

import numpy as np
import pytest

from tests.support.oracle import compiled
from tilery.runtime import file_maps

PAGE = mmap.ALLOCATIONGRANULARITY
COUNT = PAGE // 8


def accumulate(out, source):
    for i in range(1, min(len(out), len(source))):
        out[i] += source[i - 1]
    out[1:-1] = (source[: len(out) - 2] + source[2 : len(out)]) / 2
    return source[1:], out


def memmap(path, mode, first_page=0, pages=3):
    return np.memmap(path, float, mode, first_page * PAGE, pages * COUNT)


def raw(path):
    with open(path, "r+b") as file:
        return np.frombuffer(mmap.mmap(file.fileno(), 3 * PAGE))


PAIRS = {
    "whole": lambda path: (memmap(path, "r+"), memmap(path, "r")),
    "views": lambda path: (memmap(path, "r+")[3:-9], memmap(path, "r")[1:]),
    "neither covers": lambda path: (memmap(path, "r+", 1)[:-COUNT], memmap(path, "r")[COUNT - 1 :]),
    "buffers": lambda path: (raw(path), raw(path)),
    "apart": lambda path: (memmap(path, "r+", 0, 2), memmap(path, "r", 2, 2)),
}


@pytest.mark.parametrize("pair", PAIRS.values(), ids=PAIRS)
def test_two_maps_of_one_file(pair, tmp_path):
    path, stored = tmp_path / "data", []
    for run in (accumulate, compiled(accumulate)):
        np.random.default_rng(0).random(4 * COUNT).tofile(path)
        out, source = pair(path)
        tail, same = run(out, source)
        assert same is out and tail.ctypes.data == source[1:].ctypes.data
        stored.append(np.fromfile(path))
    assert np.array_equal(*stored)


def test_two_attachments_of_one_block():
    first = SharedMemory(create=True, size=800)
    second = SharedMemory(first.name)
    try:
        expected = np.arange(100.0)
        out, source = (np.ndarray(100, float, block.buf) for block in (first, second))
        out[:] = expected
        accumulate(expected, expected)
        compiled(accumulate)(out, source)
        assert np.array_equal(out, expected)
    finally:
        first.unlink()


def test_nothing_moves_between_files_or_within_one_map(tmp_path):
    first, second = (np.memmap(tmp_path / name, float, "w+", shape=9) for name in "ab")
    private = np.memmap(tmp_path / "a", float, "c")
    assert file_maps.shifts_of([first, first[1:], second, private]) is None
