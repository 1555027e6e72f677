"""Keeps the docs' links, paths and walk-through true."""

import re
from pathlib import Path

import pytest

from tests.support.scripts import run_script

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*/*.md")])
FOLDERS = "benchmarks", "fuzz", "scripts", "src", "tests"


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    text = re.sub(r"`[^`]*`", "", prose(page))
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_files_that_contributors_are_sent_to_exist():
    files = "\n".join(
        path.as_posix() + "/" * path.is_dir()
        for folder in FOLDERS
        for path in (ROOT / folder, *(ROOT / folder).rglob("*"))
    )
    missing = [
        (page.name, name)
        for page in ROOT.glob("docs/contributor/*.md")
        for name in re.findall(r"`([a-z_/]+(?:\.py|/))`", prose(page))
        if f"/{name}\n" not in files + "\n"
    ]
    assert missing == []


def test_the_walk_through_shows_the_real_ir(tmp_path):
    page = (ROOT / "docs/contributor/architecture.md").read_text(encoding="utf-8")
    script = page.split("```python\n")[1].partition("```")[0]
    parts = re.split(r"(?m)^after (\w+):$", run_script(tmp_path, script).stdout)
    stages = list(zip(parts[1::2], parts[2::2], strict=True))
    excerpts = re.findall(r"(?s)### After `(\w+)`.*?```\n(.*?)```", page)
    assert len(excerpts) == 5
    for name, excerpt in excerpts:
        printed = iter(next(text for stage, text in stages if stage == name).splitlines())
        for line in excerpt.splitlines():
            if line.strip() != "...":
                pattern = ".*".join(map(re.escape, line.strip().split("...")))
                assert any(re.fullmatch(pattern, real.strip()) for real in printed), (name, line)
