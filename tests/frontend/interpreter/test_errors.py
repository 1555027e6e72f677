import numpy as np
import pytest

from tests.frontend.sources import define
from tests.support.oracle import assert_same, compiled
from tilery import CompileError


@pytest.mark.parametrize(
    ("statement", "marked", "message"),
    [
        ("yield 1", "yield 1", "cannot leave compiled code"),
        ("x = np.bmat(a)", "np.bmat(a)", "np.bmat() cannot be compiled"),
        ("x = open('file')", "open('file')", "open() cannot be compiled"),
        ("x = np.zeros(3, like=a)", "np.zeros(3, like=a)", "unexpected keyword argument 'like'"),
        ("x = np.zeros(3, object)", "np.zeros(3, object)", "dtype object"),
        ("x = n + 2**64", "n + 2**64", "64 bits"),
        ("items = a.flat", "items", "would hold an iterator"),
        ("a.flags = 1", "a.flags", "assigning to an attribute"),
        ("return lambda: 1", "return lambda: 1", "cannot leave compiled code"),
        ("for _ in a: n = (n,)", "for _ in a: n = (n,)", "'n' takes too many different types"),
    ],
)
def test_what_cannot_be_compiled_is_named_and_marked(statement, marked, message):
    f = define(f"def f(a, n):\n    {statement}\n    return n\n")
    with pytest.raises(CompileError) as caught:
        compiled(f)(np.ones(3), 2)
    error = caught.value
    assert message in error.message
    assert (error.loc.line, f"    {statement}"[error.loc.column : error.loc.end_column]) == (
        2,
        marked,
    )
    assert error.hint


@pytest.mark.parametrize(
    "statement",
    [
        "list[int]",
        "LINE[n]",
        "LINE[n] = 1",
        "len(LINE)",
        "n * LINE",
        "a * LINE",
        "list(Step)",
        "n == Step.WHOLE",
        "math.sqrt(Step.WHOLE)",
        "a.flat == n",
    ],
)
def test_what_python_accepts_is_refused_and_never_a_type_error(statement):
    f = define(f"""
        import enum
        LINE, Step = np.poly1d([1, 2]), enum.Enum("Step", {{"WHOLE": 1.0}}, type=float)
        def f(a, n):
            {statement}
    """)
    f(np.ones(2), 1)
    with pytest.raises(CompileError):
        compiled(f)(np.ones(2), 1)


def test_an_error_in_a_helper_shows_the_call():
    f = define("""
        def helper(x):
            return open(x)
        def f(x):
            return sum(helper(k) for k in range(x))
    """)
    with pytest.raises(CompileError, match=r"(?s):3: \S*open\(\) cannot.*called from .*:5"):
        compiled(f)(1)


def test_a_global_of_an_unsupported_type():
    with pytest.raises(CompileError, match="'TABLE' is of type bytearray"):
        compiled(define("TABLE = bytearray(2)\ndef f(): return TABLE[1]"))()


def test_helpers_that_nest_without_end():
    f = define("def f(x): return f((x,))")
    with pytest.raises(CompileError, match="nested too deeply"):
        compiled(f)(1)


@pytest.mark.parametrize(
    "expression",
    ["a[x]", "range(x)", "x + None", "len(x)", "x[0]", "x.shape", "a[0, 0]", "x << 1", "1 / 0"],
)
def test_what_python_rejects_is_raised_only_if_it_is_reached(expression):
    f = define(f"def f(a, x):\n    if x > 0: {expression}\n    return x")
    assert assert_same(f, np.ones(3), -1.0) == -1
    assert isinstance(assert_same(f, np.ones(3), 1.0), Exception)
