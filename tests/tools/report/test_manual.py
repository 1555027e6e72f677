"""Keeps docs/user/explain.md true."""

import json
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import tilery
from tests.support.oracle import assert_equal

PAGE = (Path(__file__).parents[3] / "docs" / "user" / "explain.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)


SLOW, SCHEDULED, SAVING = blocks("python")
BEFORE, AFTER, REFUSAL = blocks("text")


def run(script, name):
    Path(name).write_text(script, encoding="utf-8")
    return runpy.run_path(name)


def patched(script, diff):
    lines = diff.splitlines(keepends=True)
    old = "".join(line[1:] for line in lines if line[0] != "+")
    return script.replace(old, "".join(line[1:] for line in lines))


def assert_quotes(excerpt, text):
    """`...` stands for lines left out. The sizes in a note of success depend on the CPU."""
    excerpt, text = (re.sub(r"\+ [a-z ]+: .*", without_numbers, x) for x in (excerpt, text))
    assert re.search(".*".join(map(re.escape, excerpt.split("...\n"))), text + "\n", re.DOTALL), (
        text
    )


def without_numbers(match):
    return re.sub(r"\d+", "N", match[0])


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")


def test_the_slow_kernel_is_explained_changed_and_confirmed():
    results = []
    for script, name, excerpt in (
        (SLOW, "slow.py", BEFORE),
        (patched(SLOW, *blocks("diff")), "fast.py", AFTER),
    ):
        found = run(script, name)
        arguments = found["A"], found["B"], np.zeros((400, 400))
        assert_quotes(excerpt, str(found["product"].explain(*arguments)))
        found["product"](*arguments)
        results.append(arguments[-1])
    assert_equal(*results)


def test_schedules_as_verbs_and_as_an_edited_file():
    found = run(f"import numpy as np, tilery\n\n\n{SCHEDULED}{SAVING}", "saving.py")
    document = json.loads(Path("sweep.jscop").read_text())
    document["statements"][0] |= json.loads(f"{{{blocks('json')[0]}}}")
    Path("sweep.jscop").write_text(json.dumps(document))
    A = np.random.default_rng(0).random((40, 70))
    for kernel in (found["sweep"], tilery.njit(found["sweep"], schedule="sweep.jscop")):
        assert tilery.check(kernel, A)


def test_the_refusal():
    sweep = run(f"import tilery\n{SCHEDULED}", "sweep.py")["sweep"]
    with pytest.raises(tilery.CompileError) as caught:
        tilery.njit(sweep, schedule="reorder(j, i)")(np.ones((9, 9)))
    assert_quotes(REFUSAL, str(caught.value))
