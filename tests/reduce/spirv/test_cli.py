"""`tilery reduce` on SPIR-V: spirv-reduce's options, protocol and exit codes."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.assembly import Example, opcodes
from tests.support.programs import tool
from tilery.tools.cli import main

BODY = "%a = OpIAdd %int %one %one; %b = OpIMul %int %a %a; OpReturn"
KEEP = ["sh", "-c", 'spirv-dis "$1" | grep -qw "$0"']


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    tool("spirv-dis")
    monkeypatch.chdir(tmp_path)
    Path("in.spv").write_bytes(data := Example(BODY).data)
    return data


@pytest.fixture
def tilery(capsys):
    def run(*arguments):
        try:
            status = main(["reduce", *arguments])
        except SystemExit as stop:
            status = stop.code
        if isinstance(status, str):
            return 1, status
        return status, capsys.readouterr().err

    return run


def test_a_reduction_leaves_only_its_output(tilery, source):
    status, said = tilery("in.spv", "-o", "out.spv", "--relax-block-layout", "--", *KEEP, "OpIMul")
    assert status == 0
    assert "(used_instruction)" in said
    assert "out.spv has 12 instructions" in said
    assert {"OpIMul", "OpIAdd"} & opcodes(Path("out.spv").read_bytes()) == {"OpIMul"}
    assert Path("in.spv").read_bytes() == source
    assert sorted(os.listdir()) == ["in.spv", "out.spv"]


def test_the_step_limit_is_a_success(tilery):
    status, said = tilery("--step-limit=2", "--temp-file-prefix=t", "in.spv", "-o", "o.spv", "true")
    assert status == 0
    assert "step limit after 2 tests" in said
    assert sorted(os.listdir()) == ["in.spv", "o.spv", "t0000.spv", "t0001.spv", "t0002.spv"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.spv -- true", "required: -o"),
        ("in.spv -o out.spv", "required: TEST"),
        ("--bogus in.spv -o out.spv -- true", "unrecognized arguments: --bogus"),
        ("--step-limit=-1 in.spv -o out.spv -- true", "not a whole number"),
        ("--jobs=0 in.spv -o out.spv -- true", "at least one job"),
        ("--timeout=nan in.spv -o out.spv -- true", "not a positive number"),
        ("--timeout=soon in.spv -o out.spv -- true", "not a positive number"),
        ("absent.spv -o out.spv -- true", "No such file"),
        ("in.spv -o ./in.spv -- true", "would overwrite the input"),
        ("in.spv -o absent/out.spv -- true", "a folder that exists"),
        ("--target-function=2 in.spv -o out.spv -- true", "The functions are: 1."),
        ("in.spv -o out.spv -- ./absent", "cannot run the test"),
        ("in.spv -o out.spv -- ls absent", "not interesting"),
    ],
)
def test_every_failure_exits_with_1(tilery, arguments, message):
    status, said = tilery(*arguments.split())
    assert status == 1
    assert message in said
    assert os.listdir() == ["in.spv"]


def test_a_damaged_input_is_refused_with_the_offset(tilery, source):
    Path("in.spv").write_bytes(source[:-4])
    offset = len(source) // 4 - 1
    assert tilery("in.spv", "-o", "out.spv", "true") == (
        1,
        f"tilery: in.spv: word {offset}: the file ends inside a function",
    )


def test_an_invalid_input_needs_no_validate(tilery, source, monkeypatch):
    Path("in.spv").write_bytes(source[:20] + source[28:])  # without its capability
    assert "the input is not valid" in tilery("in.spv", "-o", "out.spv", "true")[1]
    monkeypatch.setenv("PATH", "")
    assert "apt install spirv-tools" in tilery("in.spv", "-o", "out.spv", "true")[1]
    assert tilery("--no-validate", "in.spv", "-o", "out.spv", "--", "/bin/sh", "-c", ":")[0] == 0
    assert "OpIMul" not in opcodes(Path("out.spv").read_bytes())


@pytest.mark.parametrize(("jobs", "number"), [("1", signal.SIGINT), ("2", signal.SIGTERM)])
def test_an_interruption_loses_nothing(jobs, number):
    os.mkfifo("pipe")
    # It hangs once the declarations begin to go, which is after the code has gone.
    test = 'spirv-dis "$0" | grep -q OpTypeBool || { exec >pipe; echo; sleep 600; }'
    command = [sys.executable, "-m", "tilery", "reduce", "-j", jobs, "in.spv", "-o", "out.spv"]
    with subprocess.Popen(
        [*command, "--", "sh", "-c", test],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        with open("pipe") as pipe:
            pipe.readline()
            process.send_signal(number)
            pipe.read()  # ends when the test and its child have
        assert b"Interrupted" in process.stderr.read()
    assert process.returncode == 130
    assert "OpIMul" not in opcodes(Path("out.spv").read_bytes())
