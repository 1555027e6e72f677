"""Does work in a new interpreter, whose forks can use a driver that this process has started."""

from __future__ import annotations

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

_SERVE = """
import pathlib, pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
pathlib.Path(sys.argv[1]).write_bytes(pickle.dumps(pickle.load(sys.stdin.buffer)()))
"""


def in_fresh_process(work: Callable[[], T]) -> T | None:
    """Return the result of some work, or None if `cloudpickle` cannot take it there."""
    try:
        sent = pickle.dumps(sys.path) + import_module("cloudpickle").dumps(work)
    except Exception:  # An object may refuse with any error.
        return None
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder) / "answer"
        command = sys.executable, "-c", _SERVE, answer
        has_failed = subprocess.run(command, input=sent, capture_output=True).returncode
        return None if has_failed else pickle.loads(answer.read_bytes())
