"""The disk cache. A new Kernel over a newly run module stands for a new process."""

import errno
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent
from types import SimpleNamespace

import numpy as np
import pytest

import tilery
from tests.support.scripts import run_script
from tilery import pipeline
from tilery.runtime.cache import identity, store
from tilery.tools.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TILERY_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Runs a module and calls its `kernel`; checks the result, and says whether it compiled."""
    lower, compilations = pipeline.lower, []
    monkeypatch.setattr(pipeline, "lower", lambda *args: compilations.append(1) or lower(*args))

    def start(source, *args, options=None, **names):
        path, text = tmp_path / "module.py", dedent(source)
        path.write_text(text)
        scope = {"__name__": "module", "np": np, "tilery": tilery, **names}
        exec(compile(text, str(path), "exec"), scope)
        compilations.clear()
        result = tilery.njit(**options or {})(scope["kernel"])(*args)
        assert repr(result) == repr(scope["kernel"](*args))
        return bool(compilations)

    return start


DOUBLE = "def kernel(x): return x * 2"


def test_the_key_covers_code_types_options_cpu_and_versions(start, monkeypatch):
    assert start(DOUBLE, 1) and not start(DOUBLE, 5)
    assert start("def kernel(x): return x * 3", 1)
    assert start(DOUBLE, 1.0) and start(DOUBLE, np.float64(1))
    assert start(DOUBLE, 1, options={"fastmath": True})
    assert not start(DOUBLE, 1)
    monkeypatch.setenv("TILERY_CPU", tilery.targets.cpu.runnable_models()[-1])
    assert start(DOUBLE, 1)
    monkeypatch.setattr(identity.binding, "llvm_version_info", (99, 0, 0))
    identity.toolchain.cache_clear()
    try:
        assert start(DOUBLE, 1)
    finally:
        identity.toolchain.cache_clear()


def test_globals_count_by_type_unless_they_are_compiled_in(start):
    source = "def kernel(a): return a.sum(axis=AXIS) * settings.scale if MODE == 'on' else a[0]"
    usual = {"AXIS": 0, "settings": SimpleNamespace(scale=2.0), "MODE": "on"}
    a = np.arange(6.0).reshape(2, 3)
    assert start(source, a, **usual)
    assert not start(source, a, **usual | {"settings": SimpleNamespace(scale=3.0)})
    for change in ({"AXIS": 1}, {"MODE": "off"}, {"settings": SimpleNamespace(scale=3j)}):
        assert start(source, a, **usual | change)
    assert not start(source, a, **usual)


@pytest.mark.parametrize("result", ["TABLE[0, 0] * x", "TABLE * x + TABLE.T"])
def test_a_global_array_counts_by_its_kind(start, result):
    source = f"def kernel(x): return {result}"
    assert start(source, 2, TABLE=np.ones((3, 3))) and not start(source, 2, TABLE=np.eye(4))
    start(source, 2, TABLE=np.arange(3.0).reshape(1, 3))


def test_helpers_count_at_any_depth(start):
    source = """
        def inner(x, by={default}): return {function}(x + {shift}) * by
        @tilery.njit
        def outer(x): return inner(x)
        def kernel(x): return outer(x)
    """
    usual = {"default": 2, "function": "f", "shift": 1}
    assert start(source.format(**usual), 2.5, f=np.floor)
    assert not start(source.format(**usual | {"default": 3}), 2.5, f=np.floor)
    assert start(source.format(**usual | {"shift": 2}), 2.5, f=np.floor)
    assert start(source.format(**usual), 2.5, f=np.ceil)


def test_closures_that_share_code_are_not_confused(start):
    source = """
        def adder(n): return lambda x: x + n
        f = adder(1)
        g = f if SAME else adder(10)
        def kernel(x): return f(x) * g(x)
    """
    assert start(source, 1, SAME=True) and start(source, 1, SAME=False)
    assert not start(source, 1, SAME=True) and not start(source, 1, SAME=False)


def test_the_users_classes_are_those_of_this_process(start):
    source = """
        from collections import namedtuple
        Pair = namedtuple("Pair", FIELDS)
        def kernel(x): return Pair(a=x, b=2)
    """
    assert start(source, 1, FIELDS="a b") and not start(source, 1, FIELDS="a b")
    assert start(source, 1, FIELDS="b a")


def test_a_class_counts_by_the_members_that_are_used(start):
    source = """
        from dataclasses import dataclass, field
        class Base:
            rate = RATE
            def value(self): return self.rate * self.x
        def make():
            @dataclass
            class Model(Base):
                x: int = field(default=X, init=INIT)
                def value(self): return super().value() + 1
            return Model
        Model = make()
        def kernel(): return Model().value()
    """
    assert start(source, RATE=2, X=3, INIT=True) and not start(source, RATE=4, X=5, INIT=True)
    assert start(source, RATE=2, X=3, INIT=False)
    assert start(source.replace("rate * self", "rate - self"), RATE=2, X=3, INIT=True)
    assert start(source, RATE=property(lambda self: 7), X=3, INIT=True)


@pytest.mark.parametrize(
    "damage", [lambda d: d[:-9], lambda d: b"", lambda d: d[:99] + b"?" + d[100:]]
)
def test_a_damaged_entry_is_compiled_again(start, folder, damage):
    start(DOUBLE, 1)
    for path in folder.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert start(DOUBLE, 1) and not start(DOUBLE, 1)


def test_another_kernels_entry_is_not_used(start, folder):
    start(DOUBLE, 1)
    start("def kernel(x): return x * 3", 1)
    first, second = folder.glob("*.kernel")
    contents = first.read_bytes(), second.read_bytes()
    second.write_bytes(contents[0])
    first.write_bytes(contents[1])
    assert start(DOUBLE, 1)


def test_entries_are_private(start, folder):
    start(DOUBLE, 1)
    (entry,) = folder.glob("*.kernel")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, entry)] == [0o700, 0o600]
    entry.chmod(0o666)
    assert start(DOUBLE, 1)


@pytest.mark.parametrize(("name", "code"), [("open", errno.EROFS), ("replace", errno.ENOSPC)])
def test_a_disk_that_refuses_costs_only_time(start, folder, monkeypatch, name, code):
    def refuse(*args, **keywords):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, name, refuse)
    assert start(DOUBLE, 1) and start(DOUBLE, 1)
    assert not list(folder.iterdir())


def test_a_file_in_the_folders_place_costs_only_time(start, folder):
    folder.write_text("mine")
    assert start(DOUBLE, 1) and folder.read_text() == "mine"


def test_the_least_recently_used_entries_go_first(start, folder, monkeypatch):
    start(DOUBLE, 1)
    start(DOUBLE, 1.0)
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    assert not start(DOUBLE, 1)
    monkeypatch.setattr(store, "MAX_FILES", 2)
    start(DOUBLE, 1j)
    assert not start(DOUBLE, 1) and start(DOUBLE, 1.0)


def test_info_and_clear(start, folder, capsys):
    start(DOUBLE, 1)
    (folder / "notes.txt").write_text("not Tilery's")
    main(["cache", "info"])
    assert f"folder:  {folder}\nkernels: 1\n" in capsys.readouterr().out
    main(["cache", "clear"])
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]


SCRIPT = """
    @tilery.njit(cache=sys.argv[1] == "on")
    def total(a):
        s = 0.0
        for i in range(len(a)):
            s += np.sqrt(a[i])
        if s < 0:
            raise ValueError(f"{s} is negative")
        print("total", s)

    total(np.full(3, 4.0))
    compiler = {"islpy", "tilery.frontend", "tilery.pipeline", "tilery.backends"}
    print(len(compiler & set(sys.modules)) > 0)
"""


def test_processes_share_the_cache_and_then_import_no_compiler(tmp_path, folder):
    assert run_script(tmp_path, SCRIPT, "off").stdout == "total 6.0\nTrue\n"
    assert not folder.exists()
    with ThreadPoolExecutor() as threads:
        for run in threads.map(lambda _: run_script(tmp_path, SCRIPT, "on"), range(2)):
            assert run.stdout.startswith("total 6.0\n")
    assert run_script(tmp_path, SCRIPT, "on").stdout == "total 6.0\nFalse\n"


def test_a_global_that_outgrows_64_bits_is_compiled_in(start):
    source = "def kernel(x): return x & np.uint64(MASK)"
    assert start(source, np.uint64(7), MASK=3) and start(source, np.uint64(7), MASK=2**64 - 2)
    assert not start(source, np.uint64(7), MASK=2**64 - 2)
