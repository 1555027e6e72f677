"""Runs the user's test command, which is given a candidate and exits with 0 if interesting."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from tilery.reduce.judge import Verdict
from tilery.reduce.language import ReductionError

SHOWN_BYTES = 8192  # This much of the end of a test's output is shown.


class Command:
    """Serves as the engine's test. Close it to end the tests that still run, and to tidy up.

    With a `prefix`, candidates are named by it and kept. None overwrites a `protected` file.
    """

    def __init__(
        self,
        arguments: Sequence[str],
        suffix: str,
        *,
        timeout: float | None = None,
        prefix: str | None = None,
        protected: Collection[Path] = (),
    ) -> None:
        self._arguments = arguments
        self._timeout = timeout
        self._folder = tempfile.TemporaryDirectory(prefix="tilery-", ignore_cleanup_errors=True)
        self._keeps_files = prefix is not None
        stem = os.path.join(self._folder.name, "temp_") if prefix is None else prefix
        paths = (Path(f"{stem}{number:04}{suffix}") for number in count())
        self._paths = (path for path in paths if not any(same_file(path, p) for p in protected))
        self._lock = threading.Lock()
        self._running: set[subprocess.Popen[bytes]] = set()
        self._closed = False

    def __call__(self, data: bytes) -> Verdict:
        # Output goes to a file, since a child that outlives the test would hold a pipe open.
        with tempfile.TemporaryFile() as output:
            with self._start(data, output.fileno()) as process:
                ending = self._wait(process)
            output.seek(max(0, os.fstat(output.fileno()).st_size - SHOWN_BYTES))
            text = output.read().decode(errors="replace")
        said = f"Its output:\n{text}" if text.strip() else "It printed nothing."
        return Verdict(process.returncode == 0, f"The test {ending}. {said}")

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._running:
                _end(process)
            self._folder.cleanup()

    @contextmanager
    def _start(self, data: bytes, output: int) -> Iterator[subprocess.Popen[bytes]]:
        with self._lock:
            if self._closed:
                raise ReductionError("the reduction is over")
            path = next(self._paths)
            path.write_bytes(data)
            try:
                process = subprocess.Popen(
                    [*self._arguments, path],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            except OSError as error:
                raise ReductionError(
                    f"cannot run the test {self._arguments[0]}: {error.strerror}\n"
                    "Give the path of an executable file, such as ./test.sh. "
                    "A script needs a #! line."
                ) from None
            self._running.add(process)
        try:
            yield process
        finally:
            with self._lock:
                _end(process)
                self._running.remove(process)
            if not self._keeps_files:
                path.unlink(missing_ok=True)

    def _wait(self, process: subprocess.Popen[bytes]) -> str:
        # A wait with a timeout polls, and would notice the end of a test up to 50 ms late.
        waiter = threading.Thread(target=process.wait, daemon=True)
        waiter.start()
        waiter.join(self._timeout and min(self._timeout, threading.TIMEOUT_MAX))
        if (status := process.returncode) is None:
            return f"did not finish in {self._timeout:g} s"
        return f"exited with {status}" if status >= 0 else f"was ended by signal {-status}"


def same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()


def _end(process: subprocess.Popen[bytes]) -> None:
    """End the test and its children, which share its process group."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
