"""`overload` and its kin."""

import operator
import subprocess
import sys

import numpy as np
import pytest

import tilery.numba as ours
from tests.numba.recorded import assert_as_recorded


def _dispatch(nb):
    """(((32, 192, inf, 128, 17, 6), 2, 1, 3, 15), 'aa', True)"""
    types, extending = nb.types, nb.extending

    def kind(x, scale=2):
        raise NotImplementedError

    @extending.overload(kind)
    def _(x, scale=2):
        if isinstance(x, types.Integer):
            bits = x.bitwidth
            return lambda x, scale=2: bits * scale
        if isinstance(x, types.Float):
            raise nb.TypingError("left to the next")

    @extending.overload(kind, jit_options={"error_model": "numpy"})
    def _(x, scale=2):
        if isinstance(x, types.Float):
            return lambda x, scale=2: x / (scale - 2)
        if isinstance(x, types.Array):
            return lambda x, scale=2: x.no_such_attribute

    @extending.overload(kind)
    def _(x, scale=2):
        if isinstance(x, types.List | types.ListType):
            bits = x.dtype.bitwidth + isinstance(x, types.List)
            return lambda x, scale=2: bits

    @extending.register_jitable
    def twice(x):
        return 2 * x

    @extending.overload_method(types.Array, "last_but")
    def _(a, n=1):
        return lambda a, n=1: a[-1 - n]

    @extending.overload_attribute(types.UniTuple, "head_item")
    def _(t):
        return lambda t: t[0]

    @extending.overload(operator.matmul)
    def _(x, y):
        if isinstance(x, types.UniTuple):
            return lambda x, y: x[0] * y[0] + x[1] * y[1]

    @nb.njit
    def kernel(a, n):
        maybe = n if n < 5 else None
        found = kind(a[0]), kind(n, scale=3), kind(1.5), kind(maybe), kind([a[0]]), twice(n)
        return found, a.last_but(), a.last_but(n=2), (n, n).head_item, (n, n) @ (2, 3)

    @nb.njit
    def refused(x):
        return kind(x)

    with pytest.raises(nb.TypingError, match="No implementation"):
        refused("text")
    return kernel(np.arange(4, dtype=np.int16), 3), twice("a"), extending.is_jitted(kernel)


def _literals(nb):
    """(('float64', 'Literal[int](7)', 'Literal[str](s)', 'Literal[int](3)', 2.25, 2.25),
    ('float64', 'Literal[int](7)', 'Literal[str](s)', 'Literal[int](3)', 2.25, -1.5),
    ('float64', 'Literal[int](7)', 'Literal[str](s)', 'Literal[int](3)', 6.25, 6.25), 32930)
    """
    types, overload = nb.types, nb.extending.overload
    literally, literal_unroll = nb.literally, nb.literal_unroll

    def name_of(x): ...

    def power(x, n): ...

    @overload(name_of, prefer_literal=True)
    def _(x):
        text = str(x)
        return lambda x: text

    @overload(power)
    def _(x, n):
        if not isinstance(n, types.Literal):
            return lambda x, n: literally(n)
        if n.literal_value == 2:
            return lambda x, n: x * x
        return lambda x, n: -x

    three = 3

    @nb.njit
    def kernel(x, n):
        return name_of(x), name_of(7), name_of("s"), name_of(three), power(x, 2), power(x, n)

    @nb.njit
    def tests(items):
        found = 0
        for item in literal_unroll(items):
            found = found * 8 + isinstance(item, int) + 2 * isinstance(item, (float, str))
            found += 4 * isinstance(item, types.float32)
        return found

    mixed = (1, np.int32(1), True, 1.0, np.float32(1), "s")
    return kernel(1.5, 2), kernel(1.5, 3), kernel(2.5, 2), tests(mixed)


@pytest.mark.parametrize("scenario", [_dispatch, _literals])
def test_as_numba(scenario):
    assert_as_recorded(scenario)


def test_a_sentry_makes_an_argument_a_literal():
    def repeated(x, n): ...

    @ours.extending.overload(repeated)
    def typer(x, n):
        ours.extending.SentryLiteralArgs(["n"]).for_function(typer).bind(x, n)
        count = n.literal_value
        return lambda x, n: (x,) * count

    kernel = ours.njit(lambda x, n: repeated(x, n=n))
    assert [kernel(5, 1), kernel(6, 2), kernel(7, 1)] == [(5,), (6, 6), (7,)]


def test_a_loaded_or_refused_kernel_sees_a_new_overload():
    def helper(x):
        return 1

    def stub(x):
        return open(x)

    first, second = ours.njit(lambda x: helper(x)), ours.njit(lambda x: stub(x))
    assert first(0) == 1
    with pytest.raises(ours.TypingError):
        second(0)
    ours.extending.overload(helper)(lambda x: lambda x: 2)
    ours.extending.overload(stub)(lambda x: lambda x: 3)
    assert (first(0), second(0)) == (2, 3)


_SCRIPT = """
import sys, numpy as np, tilery.numba as nb
from tilery.numba.extending import overload
def stub(x): ...
@overload(stub)
def _(x):
    return (lambda x: x + 1) if sys.argv[1] == "a" else (lambda x: x + 2)
if sys.argv[1] == "c":
    overload(np.sum)(lambda x: lambda x: 100)
@nb.njit(cache=True)
def kernel(a):
    return stub(np.sum(a))
print(kernel(np.arange(3)), "tilery.frontend" in sys.modules)
"""


def test_the_disk_cache_asks_the_overloads_again(tmp_path):
    (script := tmp_path / "script.py").write_text(_SCRIPT)

    def run(choice):
        command = [sys.executable, str(script), choice]
        return subprocess.check_output(command, text=True).strip()

    assert list(map(run, "abca")) == ["4 True", "5 True", "102 True", "4 False"]
