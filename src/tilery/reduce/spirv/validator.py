"""Runs spirv-val."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Sequence

from tilery.reduce.language import ReductionError

TIME_LIMIT_SECONDS = 120


class Validator:
    def __init__(self, options: Sequence[str] = ()) -> None:
        program = shutil.which("spirv-val")
        if program is None:
            raise ReductionError(
                "spirv-val is not on the PATH\n"
                "Install it with `apt install spirv-tools`, `brew install spirv-tools` or "
                "`conda install -c conda-forge spirv-tools`, or pass --no-validate."
            )
        self._command = [program, *options, "-"]

    def problem(self, data: bytes) -> str | None:
        try:
            done = subprocess.run(
                self._command, input=data, capture_output=True, timeout=TIME_LIMIT_SECONDS
            )
        except subprocess.TimeoutExpired:
            return f"spirv-val did not finish in {TIME_LIMIT_SECONDS} s"
        if done.returncode == 0:
            return None
        output = (done.stderr + done.stdout).decode(errors="replace")
        return f"spirv-val exited with {done.returncode}:\n{output}"
