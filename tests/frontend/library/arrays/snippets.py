"""Runs a line or two of NumPy code compiled and as it is, and compares all that a caller can see.

A snippet's free names are its arguments, which `SAMPLES` or the caller provides.
"""

import ast
import warnings
from functools import cache

import numpy as np

from tests.frontend.sources import define
from tests.support.oracle import assert_equal, compiled, copy_arguments
from tilery import CompileError
from tilery.errors import InternalError


def grid(*shape, dtype=np.float64, seed=0):
    """Small whole numbers in no order, so that sums and products are exact in any order."""
    values = np.random.default_rng([seed, *shape]).integers(-4, 6, (2, *shape))
    return np.asarray(
        values[0] + 1j * values[1] if np.dtype(dtype).kind == "c" else values[0]
    ).astype(dtype)


def _read_only(array):
    array.flags.writeable = False
    return array


SAMPLES = {
    "v": grid(7),
    "w": grid(7, seed=1),
    "r": np.random.default_rng(0).normal(size=23) * 10,
    "holes": np.array([[1, np.nan, -2, 0.0], [np.nan] * 4, [np.inf, -0.0, 3, -np.inf]]),
    "m": grid(3, 4),
    "f": grid(4, 3, seed=2).T,
    "square": grid(4, 4),
    "cube": grid(2, 3, 4),
    "mixed": grid(4, 2, 3).transpose(1, 2, 0),
    "gaps": grid(6, 9)[::2, 1:5],
    "row": grid(1, 4),
    "column": grid(3, 1),
    "one": grid(1),
    "point": np.array(2.5),
    "empty": grid(0),
    "hollow": grid(3, 0),
    "f32": grid(3, 4, dtype=np.float32),
    "i8": grid(3, 4, dtype=np.int8) * 25,
    "u8": grid(7, dtype=np.uint8),
    "i64": grid(3, 4, dtype=np.int64),
    "u64": grid(7, dtype=np.uint64),
    "z": grid(3, 4, dtype=np.complex128),
    "swapped": grid(3, 4).astype(">f8"),
    "mask": grid(3, 4, seed=3) > 0,
    "picks": np.array([2, 0, -1, 2, 1]),
    "counts": np.array([1, 0, 3, 3, 2, 0, 1], np.int32),
    "rising": np.array([-3.0, -1, 0, 0, 2, 4.5]),
    "frozen": _read_only(grid(7)),
    "k": 2,
    "minus": -1,
    "zero": 0,
    "big": 1000,
    "x": 0.5,
    "yes": True,
}


@cache
def function_of(snippet):
    """Lines may be joined by `;`. If the last is an expression, it is returned."""
    tree = ast.parse(snippet)
    if isinstance(tree.body[-1], ast.Expr):
        tree.body[-1] = ast.Return(tree.body[-1].value)
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    parameters = sorted({name.id for name in names} & {*SAMPLES, "a", "b", "c", "i", "j", "n"})
    body = ast.unparse(tree).replace("\n", "\n    ")
    return define(f"def f({', '.join(parameters)}):\n    {body}\n")


def _outcome(function, args):
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return function(*args)
    except (CompileError, InternalError):
        raise
    except Exception as error:
        return error


def _looks(value, args, layout):
    """What `assert_equal` leaves out."""
    if isinstance(value, tuple | list):
        return [_looks(item, args, layout) for item in value]
    if isinstance(value, Exception):
        return next(
            cls for cls in type(value).__mro__ if not cls.__qualname__.startswith(("_", "UFunc"))
        )
    if not isinstance(value, np.ndarray) or not layout or not value.size:
        return type(value)
    shared = [i for i, arg in enumerate(args) if np.shares_memory(value, arg)]
    return shared, value.flags.c_contiguous, value.flags.f_contiguous, value.flags.writeable


def _difference(own, theirs):
    if isinstance(own, list) and isinstance(theirs, list) and len(own) == len(theirs):
        pairs = enumerate(zip(own, theirs, strict=True))
        return " ".join(f"[{i}] {_difference(x, y)}" for i, (x, y) in pairs if x != y)
    return f"{own}, not {theirs}"


def check(snippet, *, ulps=0, rtol=0, layout=True, **arguments):
    """`layout` also compares the results' memory order, and which arguments they are views of."""
    function = function_of(snippet)
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    args = tuple((SAMPLES | arguments)[name] for name in names)
    own, theirs = copy_arguments(args), copy_arguments(args)
    actual, expected = (
        _outcome(compiled(function), own),
        _outcome(function, theirs),
    )
    looks = _looks(actual, own, layout), _looks(expected, theirs, layout)
    assert looks[0] == looks[1], f"{snippet}: {_difference(*looks)} in {actual!r}"
    if not isinstance(expected, Exception):
        assert_equal(actual, expected, ulps=ulps, rtol=rtol, what=snippet)
    assert_equal(own, theirs, ulps=ulps, rtol=rtol, what=f"{snippet}: arguments")
    return actual


def listed(text):
    """One snippet a line; an indented line goes on from the one before."""
    return text.strip().replace("\n    ", " ").splitlines()
