"""What a user types in `tilery gdb`, and what perf is told."""

import re
import sys
from pathlib import Path

import pytest

from tests.support.programs import tool
from tests.support.scripts import run_command, run_script
from tilery.tools.cli import main

SCRIPT = """\
import sys, numpy as np, tilery
def twice(x):
    y = x * 2
    return y
@tilery.njit
def scale(A, B, wide, same):
    for i in range(A.shape[0]):
        gone = i + 1
        for j in range(A.shape[1]):
            B[i, j] = twice(A[i, j])
    return wide[0, 0] + same[1, 0]
@tilery.njit
def earlier(n):
    for i in range(n):
        n += i
    return n
earlier(3)
A = np.arange(48.0).reshape(6, 8)[::-2, 1:5]
B, wide = np.zeros((3, 4)), np.arange(10**6).reshape(1000, 1000)
scale(A, B, wide, np.broadcast_to(np.arange(3), (2, 3)))
print("result", B[2, 3], sys.argv[1:])
"""
SESSION = [
    ("break 10 if i == 2 && A[i][j] > 10", ""),
    ("tbreak earlier", ""),
    ("run", "def earlier(n)"),
    ("print n", "= 3"),
    ("continue", "B[i, j] = twice(A[i, j])"),
    ("print j", "= 2"),
    ("print gone", "= <optimized out>"),
    ("print A", "= [[41.0, 42.0, 43.0, 44.0], [25.0, 26.0, 27.0, 28.0], [9.0, 10.0, 11.0, 12.0]]"),
    ("print wide[999][2]", "= 999002"),
    ("array A[i, j]", "A[i, j] = 11.0"),
    ("array A[:i, ::-2]", "has shape (2, 2)\n[[44.0, 42.0],\n [28.0, 26.0]]"),
    ("array B[-1]", "[18.0, 20.0, 0.0, 0.0]"),
    ("array wide", " ...,\n [997000, 997001, 997002, ..., 997997, 997998, 997999],"),
    ("array A[3]", "index 3 is out of bounds"),
    ("array A[", "Usage: array NAME"),
    ("array same", "broadcast"),
    ("print same[1][0]", "Cannot access memory"),
    ("delete", ""),
    ("step", "def twice(x)"),
    ("next", "y = x * 2"),
    ("next", "return y"),
    ("print y", "= 22"),
    ("backtrace 2", "#1  scale () at"),
    ("continue", "result 24.0 ['--flag', 'a b']"),
]


def test_a_session(tmp_path):
    tool("gdb")
    name = "naïve $file{}.py"
    (tmp_path / name).write_bytes(SCRIPT.replace("\n", "\r\n").encode("utf-8-sig"))
    commands = [text.replace("break 10", f"break '{name}':10") for text, _ in SESSION]
    options = [word for text in commands for word in ("-ex", text, "-ex", r"echo @@\n")]
    command = [sys.executable, "-m", "tilery", "gdb", "--batch", *options, name, "--flag", "a b"]
    output = run_command("sh", "-c", '"$@" 2>&1', "sh", *command, cwd=tmp_path).stdout
    for (text, expected), answer in zip(SESSION, output.split("@@\n")[:-1], strict=True):
        assert expected in answer, f"{text}\n{output}"


def test_what_is_missing_is_named(tmp_path, monkeypatch):
    tool("gdb")
    with pytest.raises(SystemExit, match="there is no file"):
        main(["gdb", str(tmp_path / "absent.py")])
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit, match="gdb is not installed"):
        main(["gdb", __file__])


@pytest.mark.skipif(sys.platform != "linux", reason="perf is Linux's")
def test_perf_is_told_where_kernels_lie(tmp_path):
    source = """
        @tilery.njit
        def triple(x):
            return 3 * x
        triple(1)
        print(os.getpid(), triple._entries[0]._image.address("kernel"))
    """
    for setting in ("1", "1", ""):  # the second run finds the code in the cache
        pid, address = run_script(tmp_path, source, TILERY_PERF=setting).stdout.split()
        path = Path(f"/tmp/perf-{pid}.map")
        assert path.exists() == bool(setting)
        if setting:
            found = re.search(r"^(\w+) (\w+) tilery:triple$", path.read_text(), re.MULTILINE)
            path.unlink()
            assert 0 <= int(address) - int(found[1], 16) < int(found[2], 16)
