"""Compares a function under `jit` with the same function undecorated, types included."""

import copy
import inspect
import warnings
from dataclasses import dataclass

import numpy as np

import tilery


@dataclass
class Split:
    kernel: object
    result: object
    warnings: list

    def _lines(self, lines):
        """Counted from the `def`, which is 0."""
        return sorted(line - self.kernel.py_func.__code__.co_firstlineno for line in lines)

    @property
    def compiled(self):
        regions = self.kernel.regions
        return self._lines(region.summary.first.lineno for region in regions if region.kernels)

    @property
    def interpreted(self):
        return self._lines(warning.lineno for warning in self.warnings)

    @property
    def reasons(self):
        return "\n".join(str(warning.message) for warning in self.warnings)


def split_kernel(function, **options):
    """Returns a `jit` function that is split, even if it would compile whole."""
    kernel = tilery.jit(function, **options)
    kernel._may_compile, kernel._refusal = False, "a test has asked for its parts"
    return kernel


def same_in_parts(function, *args, **options):
    return same_as_undecorated(function, *args, decorate=split_kernel, **options)


def same_as_undecorated(function, *args, decorate=tilery.jit, **options):
    """Calls each twice, on copies of the arguments. Compares results, exceptions and arguments."""
    kernel = decorate(function, **options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            expected_args, actual_args = copy.deepcopy(args), copy.deepcopy(args)
            expected, actual = _outcome(function, expected_args), _outcome(kernel, actual_args)
            assert_identical(actual, expected, "result")
            assert_identical(actual_args, expected_args, "arguments")
    return Split(kernel, actual, [w for w in caught if w.category is tilery.FallbackWarning])


def _outcome(function, args):
    try:
        result = function(*args)
        return list(result) if inspect.isgenerator(result) else result
    except Exception as error:
        return error


def assert_identical(actual, expected, what):
    message = f"{what}: {actual!r}, not {expected!r}"
    assert type(actual) is type(expected), message
    if isinstance(expected, np.ndarray | np.generic | float | complex):
        got, want = np.asarray(actual), np.asarray(expected)
        assert (got.dtype, got.shape) == (want.dtype, want.shape), message
        assert np.array_equal(got, want, equal_nan=want.dtype.kind in "fc"), message
    elif isinstance(expected, dict):
        assert_identical(sorted(actual), sorted(expected), f"{what}.keys()")
        for key in expected:
            assert_identical(actual[key], expected[key], f"{what}[{key!r}]")
    elif isinstance(expected, tuple | list):
        assert len(actual) == len(expected), message
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_identical(*pair, f"{what}[{index}]")
    elif isinstance(expected, Exception) or callable(expected):
        pass
    elif hasattr(expected, "__dict__"):
        assert_identical(vars(actual), vars(expected), what)
    else:
        assert actual == expected, message
