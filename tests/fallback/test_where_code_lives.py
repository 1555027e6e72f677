"""Scripts, packages, notebooks and the other homes of a function."""

import functools
import importlib
import os
import pickle
import sys
from textwrap import dedent

import numpy as np
import pytest
from jupyter_client.manager import KernelManager

import tilery
from tests.support.scripts import run_command, run_script
from tests.support.undecorated import same_as_undecorated

TOTAL = """
import pprint

@tilery.jit
def total(x):
    s = 0
    for value in x:
        s += value * 2
    return pprint.pformat({"total": int(s)})
"""


def has_compiled(kernel):
    return kernel.runs_whole or any(region.kernels for region in kernel.regions)


def test_a_script_is_served_from_the_cache_the_second_time(tmp_path):
    source = TOTAL + "print(total(np.arange(4)), 'tilery.frontend' in sys.modules)"
    runs = [run_script(tmp_path, source) for _ in range(2)]
    assert [run.stdout for run in runs] == ["{'total': 12} True\n", "{'total': 12} False\n"]
    assert [run.stderr for run in runs] == ["", ""]


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Writes the module `model.core`, and imports it."""
    folder = tmp_path / "model"
    folder.mkdir()
    (folder / "__init__.py").write_text("FACTOR = 3\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(text):
        (folder / "core.py").write_bytes(("import tilery\n" + text).encode())
        return importlib.import_module("model.core")

    yield load
    del sys.modules["model"], sys.modules["model.core"]


def test_a_package_with_unusual_text(load):
    source = """
        @tilery.jit
        def größe(n):
        \t"Its docstring."
        \tfrom . import FACTOR
        \tσ = 0; text = "é\x0c"
        \tfor i in range(n): σ += i * FACTOR
        \treturn {text: σ}
    """  # noqa: RUF001
    kernel = load(dedent(source).replace("\n", "\r\n")).größe
    assert kernel(4) == {"é\x0c": 18} and has_compiled(kernel)
    assert kernel.__doc__ == "Its docstring."
    assert pickle.loads(pickle.dumps(kernel)) is kernel


def test_a_file_that_was_edited_after_import(load):
    core = load(TOTAL)
    load(TOTAL.replace("* 2", "* 100"))
    assert core.total(np.arange(4)) == "{'total': 12}" and has_compiled(core.total)
    importlib.reload(core)
    assert core.total(np.arange(4)) == "{'total': 600}" and has_compiled(core.total)


def test_a_file_that_is_edited_between_two_regions(load):
    source = """
        @tilery.jit
        def work(n, second):
            for i in range(n):
                n += 1
            if second:
                for i in range(n):
                    n += 2
            return {"n": n}
    """
    kernel = load(dedent(source)).work
    assert kernel(1, False) == {"n": 2}
    load(dedent(source).replace("+= 2", "+= 100"))
    assert kernel(1, True) == {"n": 6} and all(region.kernels for region in kernel.regions)


def test_no_source():
    exec(TOTAL, namespace := {"tilery": tilery})
    assert namespace["total"](np.arange(4)) == "{'total': 12}" and has_compiled(namespace["total"])


def test_no_source_and_code_that_cannot_be_decompiled():
    exec(TOTAL.replace("s = 0", "s = 0\n    class Local: pass"), namespace := {"tilery": tilery})
    with pytest.warns(tilery.FallbackWarning, match="cannot be found") as caught:
        assert [namespace["total"]([n]) for n in (1, 2)] == ["{'total': 2}", "{'total': 4}"]
    assert len(caught) == 1


def test_the_command_line(tmp_path):
    source = f"import tilery{TOTAL}print(total(range(4)))"
    assert run_command(sys.executable, "-c", source, cwd=tmp_path).stdout == "{'total': 12}\n"


def test_methods_of_each_kind():
    class Series:
        scale = 2

        def __init__(self, values):
            self.values = values

        @tilery.jit
        def total(self, start=0, *, step=1):
            for i in range(0, len(self.values), step):
                start += self.values[i] * self.scale
            return start

        @staticmethod
        @tilery.njit
        def square(x):
            return x * x

        @classmethod
        @tilery.jit
        def squares(cls, n):
            values = np.zeros(n)
            for i in range(n):
                values[i] = cls.square(i) * cls.scale
            return cls(values)

    series = Series.squares(4)
    assert (series.total(), series.total(1, step=2), series.square(3)) == (56, 17, 9)
    assert has_compiled(Series.total) and has_compiled(Series.squares.__func__)


def test_lambdas():
    double, wrap = tilery.njit(lambda x: x * 2), tilery.jit(lambda x: {"x": x * 3})
    assert (double(4), wrap(4)) == (8, {"x": 12})


def test_nested_functions_have_their_own_cells():
    def make(factor):
        @tilery.jit
        def work(n):
            s = 0
            for i in range(n):
                s += i * factor
            return {"s": s, "name": (lambda: 0).__qualname__}

        return work

    first, second = make(2), make(0.5)
    assert (first(4), second(4)) == (first.py_func(4), second.py_func(4))
    assert has_compiled(first) and has_compiled(second)


def test_under_another_decorator():
    def counted(function):
        @functools.wraps(function)
        def wrapper(*args, **keywords):
            return 1, function(*args, **keywords)

        return wrapper

    assert same_as_undecorated(counted(lambda x: x + 1), 2).result == (1, 3)


def test_cells_of_a_jupyter_kernel(tmp_path, monkeypatch):
    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    manager = KernelManager(ip="127.0.0.1", connection_file=str(tmp_path / "kernel.json"))
    manager.start_kernel(cwd=tmp_path, env=dict(os.environ))
    client = manager.client()

    def run(cell):
        output = []

        def collect(message):
            content = message["content"]
            output.extend([content.get("text", ""), *content.get("traceback", ())])

        client.execute_interactive(dedent(cell), output_hook=collect, timeout=120)
        return "".join(output)

    check = "print(total(np.arange(4)), bool(total.regions[0].kernels))"
    try:
        client.start_channels()
        client.wait_for_ready(120)
        run("%colors nocolor\nimport asyncio, numpy as np, tilery")
        assert run(f"%cd -q .\nawait asyncio.sleep(0){TOTAL}{check}") == "{'total': 12} True\n"
        run(TOTAL.replace("* 2", "* 3"))
        assert run(check) == "{'total': 18} True\n"
        assert "FallbackWarning: the loop on line 6" in run("total(np.ma.arange(4))")

        run("def helper(x, i):\n    return x[i] + SHIFT")
        run("@tilery.njit\ndef pick(x, i):\n    return helper(x, i)")
        assert run("SHIFT = 1\nprint(pick(np.arange(4), 2))") == "3\n"
        failure = run("pick(np.arange(4), 9)")
        assert "IndexError" in failure and "return x[i] + SHIFT" in failure
        assert "{'total': 12} True" in run(f"%%time{TOTAL}{check}")
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
