"""`tilery explain`, and its page in a browser."""

import json
import math
import subprocess
import sys
from html.parser import HTMLParser

import pytest

from tests.support.programs import tool

MARKUP = "</code><script>document.title = 'ran'</script><img src=x>&amp;"
SCRIPT = f"""
import sys
import numpy as np
import tilery

@tilery.njit
def sweep(é):
    for i in range(1, é.shape[0]):  # {MARKUP}
        for j in range(1, é.shape[1]):
            é[i, j] = é[i - 1, j] + é[i, j - 1]

@tilery.njit
def unused(x):
    return x

import os

@tilery.jit
def split(x):
    for i in range(len(x)):
        x[i] += 1
    return os.fspath("x")

for _ in range(2):
    sweep(np.ones((9, 9)))
split(np.ones(9))
print("arguments", sys.argv[1:])
sys.exit(3)
"""


def explain(*words, cwd):
    command = [sys.executable, "-m", "tilery", "explain", *words]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=120)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explain")
    (folder / "<b>.py").write_text(SCRIPT, "utf-8-sig", newline="\r\n")
    words = ["--json", "--html", "page.html", "--show", "scop", "<b>.py", "--json", "1"]
    return folder, explain(*words, cwd=folder)


def test_json_has_each_called_kernel_once_and_nothing_else(run):
    _, done = run
    sweep, split = json.loads(done.stdout)["kernels"]
    assert (sweep["name"], split["name"]) == ("sweep", "split")
    assert "write é[i, j]" in sweep["details"]["scop"]
    assert {"compiled", "vectorised"} <= {note["label"] for note in split["notes"]}
    assert "arguments ['--json', '1']" in done.stderr
    assert done.returncode == 3


class Document(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_page_in_chromium(run):
    folder, _ = run
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder / 'profile'}"]
    command = [tool("chromium"), *flags, "--dump-dom", (folder / "page.html").as_uri()]
    page = Document(subprocess.run(command, capture_output=True, text=True, timeout=120).stdout)
    assert MARKUP in page.text and "<b>.py:7" in page.text
    assert not [tag for tag, given in page.tags if tag == "script" or {"src", "href"} & set(given)]
    classes = [given.get("class") for _, given in page.tags]
    points, tiled, arrows = (classes.count(name) for name in ("point", "tile", "arrow"))
    side = math.isqrt(points)
    assert side > 4 and (points, tiled, arrows) == (side**2, side**2, 2 * side * (side - 1))


def test_script_that_fails_is_still_reported_on(tmp_path):
    (tmp_path / "a.py").write_text(SCRIPT.replace("split(np.ones(9))", "1 / 0"), "utf-8")
    done = explain("a.py", cwd=tmp_path)
    assert done.returncode == 1 and "ZeroDivisionError" in done.stderr
    assert "runpy" not in done.stderr and "+ tiled:" in done.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["b.py"], "there is no file 'b.py'"),
        (["--show", "scoop", "a.py"], "did you mean 'scop'?"),
        (["--html", "a.py", "a.py"], "would overwrite the script"),
    ],
)
def test_misuse_is_refused_before_the_script_runs(tmp_path, words, message):
    (tmp_path / "a.py").write_text("print('ran')")
    done = explain(*words, cwd=tmp_path)
    assert message in done.stderr and (done.returncode, done.stdout) == (1, "")
