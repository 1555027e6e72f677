"""The text that is compiled is the text that Python runs."""

import importlib.util
import linecache

import pytest

from tests.frontend.sources import define
from tests.support.oracle import assert_same, compiled
from tilery import CompileError


def load(path, content):
    path.write_bytes(content)
    namespace = {"__name__": "loaded"}
    exec(compile(importlib.util.decode_source(content), str(path), "exec"), namespace)
    return namespace["f"]


TEXT = "import math\ndef f(größe):\n\tπ = 'é\x0c'; return math.sqrt(größe) + open(1)\n"


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.rstrip().encode(),
        lambda text: f"# coding: latin-1\n{text}".replace("π", "p").encode("latin-1"),
    ],
)
def test_encodings_and_line_endings(tmp_path, encode):
    assert compiled(load(tmp_path / "ok.py", encode(TEXT.replace("open(1)", "1"))))(4) == 3
    with pytest.raises(CompileError) as caught:
        compiled(load(tmp_path / "bad.py", encode(TEXT)))(4)
    loc = caught.value.loc
    assert linecache.getline(loc.file, loc.line)[loc.column : loc.end_column] == "open(1)"


@pytest.mark.parametrize("edited", [b"def f(x):\n    return x + 2\n", b"def f(:", b"\n"])
def test_a_file_that_was_edited_after_it_was_loaded(tmp_path, edited):
    f = load(tmp_path / "module.py", b"def f(x):\n    return x + 1\n")
    (tmp_path / "module.py").write_bytes(edited)
    assert compiled(f)(1) == 2


def test_an_edited_file_whose_code_cannot_be_decompiled(tmp_path):
    f = load(tmp_path / "module.py", b"def f(x):\n    class A: pass\n")
    (tmp_path / "module.py").write_bytes(b"\n")
    with pytest.raises(CompileError, match="not what Python loaded"):
        compiled(f)(1)


def test_a_file_that_was_edited_and_loaded_again(tmp_path):
    for step in (1, 22):
        f = load(tmp_path / "module.py", b"def f(x):\n    return x + %d\n" % step)
        assert compiled(f)(0) == step


def test_lambdas_on_one_line():
    first, second, nested = (lambda x: x + 1), (lambda x: x * 5), (lambda n: lambda x: x - n)
    assert [assert_same(f, 2) for f in (first, second, nested(7))] == [3, 10, -5]


def test_a_function_whose_asserts_pytest_has_rewritten():
    def f(x):
        assert x > 0
        return x

    assert assert_same(f, 1) == 1
    assert isinstance(assert_same(f, 0), AssertionError)


@pytest.mark.parametrize(
    "body",
    [
        "if x == 0: x = 1\n" + "".join(f"    elif x == {k}: x *= {k}\n" for k in range(1, 200)),
        "x = " + " + ".join(["x"] * 600) + "\n",
        "x = x * 0.5 + 1\n    " * 1000 + "pass\n",
    ],
    ids=["branches", "terms", "statements"],
)
def test_long_code(body):
    assert_same(define(f"def f(x):\n    {body}    return x"), 199.0, optimise=False, verify=False)
