"""Running the user's test."""

import os
import select
from contextlib import closing

import pytest

from tilery.reduce.command import SHOWN_BYTES, Command
from tilery.reduce.language import ReductionError


def verdict(script, *arguments, **options):
    with closing(Command(["sh", "-c", script, "sh", *arguments], ".txt", **options)) as command:
        return command(b"candidate")


def test_the_path_comes_last_and_is_removed_afterwards():
    result = verdict('printf "%s\\n" "$1"; cat "$2"; echo; echo "$2" >&2', "$(one) argument")
    _, argument, content, path = result.output.splitlines()
    assert result.interesting
    assert (argument, content) == ("$(one) argument", "candidate")
    assert path.endswith(".txt")
    assert not os.path.exists(os.path.dirname(path))


@pytest.mark.parametrize(
    ("script", "told"), [("exit 3", "exited with 3"), ("kill -9 $$", "ended by signal 9")]
)
def test_only_zero_is_interesting(script, told):
    result = verdict(script)
    assert not result.interesting
    assert told in result.output


def test_only_the_end_of_a_long_output_is_kept():
    output = verdict("seq 100000; printf '\\377'").output
    assert len(output) < SHOWN_BYTES + 100
    assert "100000" in output


@pytest.mark.parametrize(("ending", "interesting"), [("sleep 600", False), ("true", True)])
def test_children_end_with_the_test(tmp_path, ending, interesting):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        script = f'exec 3>"$1"; sleep 600 & {ending}'
        result = verdict(script, str(pipe), timeout=60 if interesting else 1)
        assert result.interesting == interesting
        assert interesting or "did not finish in 1 s" in result.output
        # The pipe reports its end when the last process that holds it is gone.
        assert select.select([reader], [], [], 30)[0]


def test_a_prefix_keeps_candidates_and_spares_protected_files(tmp_path):
    (source := tmp_path / "t0000.txt").write_text("input")
    verdict("true", prefix=str(tmp_path / "t"), protected=[source])
    assert source.read_text() == "input"
    assert (tmp_path / "t0001.txt").read_text() == "candidate"


def test_a_test_that_cannot_run_is_explained(tmp_path):
    command = Command([str(tmp_path / "absent")], ".txt")
    with closing(command), pytest.raises(ReductionError, match=r"cannot run the test .*absent"):
        command(b"")
