"""Validates and tests candidates: each at most once, and several side by side."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from hashlib import sha256
from typing import NamedTuple


class Verdict(NamedTuple):
    interesting: bool
    output: str = ""  # This tells the user why.
    valid: bool = True


Test = Callable[[bytes], Verdict]


class Judge:
    """Gives verdicts on candidates. Work that `prepare` began counts only once `verdict` asks.

    So the number of jobs changes neither the result nor the count of steps.
    """

    def __init__(self, problem: Callable[[bytes], str | None], test: Test, jobs: int) -> None:
        self._problem = problem
        self._test = test
        self._pool = ThreadPoolExecutor(jobs) if jobs > 1 else None
        self._started: dict[bytes, Future[Verdict]] = {}
        self._judged: set[bytes] = set()

    def is_new(self, data: bytes) -> bool:
        return sha256(data).digest() not in self._judged

    def prepare(self, data: bytes) -> None:
        key = sha256(data).digest()
        if self._pool and key not in self._started:
            self._started[key] = self._pool.submit(self._judge, data)

    def verdict(self, data: bytes) -> Verdict:
        key = sha256(data).digest()
        self._judged.add(key)
        started = self._started.pop(key, None)
        return started.result() if started else self._judge(data)

    def drop_waiting(self) -> None:
        """Forget what was prepared but has not begun."""
        self._started = {key: work for key, work in self._started.items() if not work.cancel()}

    def close(self) -> None:
        """Stop the workers. Tests that are still running are for their owner to end."""
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)

    def _judge(self, data: bytes) -> Verdict:
        problem = self._problem(data)
        return self._test(data) if problem is None else Verdict(False, problem, valid=False)
