"""LLVM's full optimiser is kept for irregular scalar loops, and long blocks are split."""

import numpy as np
import pytest

import tilery
from tests.frontend.sources import define
from tilery.backends.llvm import machine


def scale(a):
    for i in range(len(a)):
        a[i] = a[i] * 3 + 1


def chase(a):
    at = 0
    while a[at] > 0:
        at = a[at]
    return at


def recurrence(a):
    for i in range(2, len(a)):
        a[i] = a[i - 1] ^ a[i - 2]


def module_of(function, monkeypatch):
    """Check the kernel against its function, and return what LLVM was given."""
    modules, object_code = [], machine.object_code

    def keeping(module, cpu, **options):
        modules.append(module)
        return object_code(module, cpu, **options)

    monkeypatch.setattr(machine, "object_code", keeping)
    ours, theirs = (np.roll(np.arange(41), -1) for _ in range(2))
    assert tilery.njit(function, cache=False)(ours) == function(theirs)
    assert ours.tolist() == theirs.tolist()
    return next(module for module in modules if "kernel" in module.definitions)


@pytest.mark.parametrize(
    ("function", "is_full"), [(scale, False), (chase, True), (recurrence, True)]
)
def test_which_kernels_get_the_full_optimiser(function, is_full, monkeypatch):
    assert bool(module_of(function, monkeypatch).fully_optimised) == is_full


def test_long_straight_code_is_split_into_blocks(monkeypatch):
    monkeypatch.setattr("tilery.backends.llvm.writer._MAX_BLOCK_LENGTH", 20)
    lines = "".join(f"    a[{k % 8}] ^= a[{k * 3 % 7}] + {k}\n" for k in range(40))
    text = module_of(define(f"def f(a):\n{lines}"), monkeypatch).definitions["kernel"]
    assert "asm sideeffect" in text
    assert max(block.count("\n") for block in text.split(":\n")) < 40


def seldom_shifts(a):
    for i in range(len(a) - 8):
        if a[i] == 7:
            for j in range(a[i]):
                a[i + j] ^= a[i + j + 1]


def stretches(a):
    return int((a * a[: a[0]]).sum())


@pytest.mark.parametrize("function", [seldom_shifts, stretches])
def test_what_llvm_would_make_slower_is_hidden_from_it(function, monkeypatch):
    assert 'asm "", "=r,0"' not in str(module_of(recurrence, monkeypatch))
    assert 'asm "", "=r,0"' in str(module_of(function, monkeypatch))
