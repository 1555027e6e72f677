"""The case that belongs to a seed, and how the two compilers differ on it."""

import copy
import linecache
from functools import partial
from random import Random
from typing import NamedTuple

import numpy as np

import numba
import tilery.numba
from fuzz.numba.writer import Writer
from numba.core.errors import NumbaError

_CALLS = 6
_TOLERANCE = 1e-5  # It allows for a float32 function, whose result is boxed as a float.


class Case(NamedTuple):
    source: str
    calls: list[tuple]
    error_model: str

    def kernel(self, package):
        name = f"<fuzz {hash(self.source)}>"
        linecache.cache[name] = (len(self.source), None, self.source.splitlines(True), name)
        jit = partial(package.njit, error_model=self.error_model, cache=False)
        scope = {"jit": jit, "types": package.types, "__name__": "fuzzed"}
        exec(compile(self.source, name, "exec"), scope)
        return scope["kernel"]

    def difference(self):
        """Return a description of the first difference, or None. Numba's refusal is raised."""
        ours, theirs = self.kernel(tilery.numba), self.kernel(numba)
        for args in self.calls:
            expected, actual = _outcome(theirs, args), _outcome(ours, args)
            for (what, x), (_, y) in zip(actual, expected, strict=False):
                if not _agree(x, y, _TOLERANCE if what.startswith("rounded") else 0):
                    return (
                        f"{what} is {x!r}, not {y!r}, with {self.error_model} errors for {args!r}"
                    )
        return None


def case_of(seed):
    random = Random(seed)
    writer = Writer(random)
    source, calls = writer.source(), [writer.arguments() for _ in range(_CALLS)]
    return Case(source, calls, random.choice(["python", "numpy", "numpy"]))


def _outcome(kernel, args):
    """Return all that a call shows, each thing with its name."""
    args, found = copy.deepcopy(args), [("the exception", None)]
    try:
        exact, rounded = kernel(*args)
        found += [(f"result {n}", x) for n, x in enumerate(exact)]
        found += [(f"rounded result {n}", x) for n, x in enumerate(rounded)]
    except NumbaError:
        raise
    except Exception as error:
        found = [("the exception", type(error) if isinstance(error, ArithmeticError) else error)]
    return found + [(f"argument {n}", x) for n, x in enumerate(args)]


def _agree(x, y, tolerance):
    if type(x) is not type(y) or not isinstance(x, float | complex | np.ndarray | np.generic):
        return type(x) is type(y) and x == y
    if tolerance:
        return np.allclose([x], [y], tolerance, tolerance, equal_nan=True)
    return all(np.array_equal(f(x), f(y), equal_nan=True) for f in (np.real, np.imag))
