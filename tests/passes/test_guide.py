"""The pass that docs/contributor/passes.md shows works with only its line in the pipeline."""

import re
from pathlib import Path

import tilery
from tests.support.oracle import assert_same
from tilery import pipeline

PAGE = Path(__file__).parents[2] / "docs" / "contributor" / "passes.md"


def test_the_pass_runs_and_explain_shows_its_remark(monkeypatch):
    section = PAGE.read_text(encoding="utf-8").partition("## Adding a pass")[2]
    example = {}
    exec(re.search(r"(?s)```python\n(.*?)```", section)[1], example)
    passes = pipeline.passes

    def with_example(options, remarks):
        yield pipeline._each(example["remove_empty_loops"], remarks)
        yield from passes(options, remarks)

    def idle(n):
        for _ in range(n):
            pass
        return n

    monkeypatch.setattr(pipeline, "passes", with_example)
    assert_same(idle, 3)
    assert "+ removed: the loop does nothing" in str(tilery.njit(idle).explain(3))
