"""The files that docs/contributor/frontend.md shows work as they stand, and slips are reported."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from tilery.abi.models.ranges import RangeSig
from tilery.errors import InternalError
from tilery.frontend.library.arrays.definitions import NDArray, kernel

PAGE = Path(__file__).parents[2] / "docs" / "contributor" / "frontend.md"


def run_with_example(folder, word, package, script):
    """Return what a script prints, when the package also holds the example that has the word."""
    examples = re.findall(r"(?s)```python\n(.*?)```", PAGE.read_text(encoding="utf-8"))
    (folder / "extra").mkdir(exist_ok=True)
    (folder / "extra" / "example.py").write_text(next(x for x in examples if word in x))
    setup = f"import sys, tilery, {package}\n{package}.__path__.append(sys.argv[1])\n"
    (folder / "script.py").write_text(setup + textwrap.dedent(script))
    run = subprocess.run(
        [sys.executable, folder / "script.py", folder / "extra"],
        env=os.environ | {"TILERY_CACHE_DIR": str(folder / "cache")},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    return run.stdout


def test_the_function(tmp_path):
    script = """
        import numpy as np
        from tilery.frontend.core.registry import FUNCTIONS

        del FUNCTIONS[np.trim_zeros]
        import tilery.frontend.library.arrays.example

        f = tilery.njit(lambda a: (np.trim_zeros(a), np.trim_zeros(a, "f")))
        print(*f(np.array([0, 1, 0, 2, 0])))
    """
    printed = run_with_example(tmp_path, "trim_zeros", "tilery.frontend.library.arrays", script)
    assert printed == "[1 0 2] [1 0 2 0]\n"


def test_the_type_of_value(tmp_path):
    script = """
        from fractions import Fraction

        STEP = Fraction(1, 6)

        def f(x, n):
            total = Fraction(0)
            for k in range(1, n):
                total += x * Fraction(1, k) if k % 2 else 2 * STEP
            return total, [total, x], total.denominator, total == 1, not x, x != x

        for args in [(Fraction(3, 4), 6), (Fraction(0), 1)]:
            assert repr(tilery.njit(f, cache=True)(*args)) == repr(f(*args))
        assert tilery.njit(lambda x: x + x, cache=True)(STEP) == 2 * STEP
        print("tilery.frontend" in sys.modules)
        for refused in (lambda x: -x, lambda x: Fraction(0.5), lambda x: Fraction(1, 2, 3)):
            try:
                tilery.njit(refused)(STEP)
            except tilery.CompileError as error:
                print(error.message)
    """
    for compiles in (True, False):
        printed = run_with_example(tmp_path, "Fraction", "tilery.abi.models", script)
        refusals = [
            f"{x} cannot be compiled" for x in ("Fraction.__neg__", "Fraction.__new__(float)")
        ]
        refusals.append("Fraction.__new__(): too many positional arguments")
        assert printed.splitlines() == [str(compiles), *refusals]


def test_a_second_implementation_of_a_function_is_an_error():
    with pytest.raises(InternalError, match=r"np\.vander has an implementation already"):
        kernel(np.vander)(lambda x: x)


def test_annotations_that_are_not_text_are_an_error():
    def trim_zeros(filt: NDArray):
        return filt

    with pytest.raises(InternalError, match="test_guide needs `from __future__ import annot"):
        kernel(np.trim_zeros)(trim_zeros)


def test_a_method_that_the_real_class_lacks_is_an_error():
    with pytest.raises(InternalError, match="range has no '__add__'"):
        RangeSig.method("__add__")
