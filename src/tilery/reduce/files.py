"""Reduces one file into another with a command as the test, and shows the progress."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from tilery.reduce.command import Command, same_file
from tilery.reduce.engine import Progress, Settings, reduce
from tilery.reduce.language import Language, Opportunity, Program, ReductionError


def reduce_file(
    language: Language[Program, Opportunity],
    source: Path,
    target: Path,
    test: Sequence[str],
    settings: Settings,
    *,
    timeout: float | None = None,
    prefix: str | None = None,
) -> None:
    """Reduce `source` into `target`, which always holds the best result so far."""
    data = source.read_bytes()
    if same_file(source, target):
        raise ReductionError("the output would overwrite the input; give it another name")
    if target.is_dir() or not target.parent.is_dir():
        raise ReductionError(f"the output {target} must be a file in a folder that exists")

    def report(progress: Progress[Program]) -> None:
        save(target, progress.data)
        size = language.describe(progress.program)
        print(f"test {progress.steps}: {size} ({progress.finder})", file=sys.stderr)

    command = Command(
        test, language.suffix, timeout=timeout, prefix=prefix, protected=(source, target)
    )
    with closing(command):
        result = reduce(language, data, command, settings, report)
    ending = "Done" if result.finished else "Stopped at the step limit"
    size = f"{language.describe(result.program)}, {len(result.data)} of {len(data)} bytes"
    print(f"{ending} after {result.steps} tests: {target} has {size}.", file=sys.stderr)


def save(path: Path, data: bytes) -> None:
    """Write the file atomically, so that it is whole whenever the process ends."""
    if path.exists() and not path.is_file():
        path.write_bytes(data)  # A device or a pipe must not be replaced.
        return
    path = path.resolve()
    partial = path.with_name(f".tilery-{os.getpid()}.partial")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
