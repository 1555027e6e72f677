"""Tries each finder's opportunities in shrinking chunks, until no finder helps."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Generic

from tilery.reduce.judge import Judge, Test
from tilery.reduce.language import Finder, Language, Opportunity, Program, ReductionError


@dataclass(frozen=True)
class Settings:
    jobs: int = 1
    step_limit: int | None = None  # A step is one test of a candidate.
    fail_on_invalid: bool = False


@dataclass(frozen=True)
class Progress(Generic[Program]):
    """Holds the best program so far, and what led to it."""

    program: Program
    data: bytes
    finder: str
    steps: int


@dataclass(frozen=True)
class Result(Generic[Program]):
    program: Program
    data: bytes
    steps: int
    finished: bool  # This is false if the step limit was reached.


def reduce(
    language: Language[Program, Opportunity],
    data: bytes,
    test: Test,
    settings: Settings | None = None,
    report: Callable[[Progress[Program]], None] = lambda progress: None,
) -> Result[Program]:
    """Shrink `data`. `report` is called for the accepted input, and then for each improvement."""
    settings = settings or Settings()
    program = language.read(data)
    with closing(Judge(language.problem, test, settings.jobs)) as judge:
        verdict = judge.verdict(data)
        if not verdict.interesting:
            fault = "not interesting" if verdict.valid else "not valid"
            raise ReductionError(f"the input is {fault}\n{verdict.output}".rstrip())
        report(Progress(program, data, "input", 0))
        return _Search(language, judge, settings, report, program, data).run()


class _StepLimitError(Exception):
    pass


@dataclass(frozen=True)
class _Candidate(Generic[Program]):
    start: int  # This is the index at which its chunk of opportunities starts.
    program: Program
    data: bytes


@dataclass
class _Search(Generic[Program, Opportunity]):
    language: Language[Program, Opportunity]
    judge: Judge
    settings: Settings
    report: Callable[[Progress[Program]], None]
    program: Program
    data: bytes
    steps: int = 0

    def run(self) -> Result[Program]:
        before = None
        try:
            while self.data != before:
                before = self.data
                for finder in self.language.finders:
                    self._exhaust(finder)
        except _StepLimitError:
            return Result(self.program, self.data, self.steps, finished=False)
        return Result(self.program, self.data, self.steps, finished=True)

    def _exhaust(self, finder: Finder[Program, Opportunity]) -> None:
        """Try all the opportunities at once, then in halves, and so on down to one at a time."""
        opportunities = list(finder(self.program))
        chunk = len(opportunities)
        while chunk:
            start = 0
            while best := self._first_success(
                finder, self._candidates(opportunities, start, chunk)
            ):
                start, self.program, self.data = best.start, best.program, best.data
                self.judge.drop_waiting()
                self.report(Progress(self.program, self.data, finder.__name__, self.steps))
                opportunities = list(finder(self.program))
            chunk = min((chunk + 1) // 2, len(opportunities)) if chunk > 1 else 0

    def _candidates(
        self, opportunities: Sequence[Opportunity], first: int, chunk: int
    ) -> Iterator[_Candidate[Program]]:
        size = self.language.size(self.program)
        for start in range(first, len(opportunities), chunk):
            program = self.language.apply(self.program, opportunities[start : start + chunk])
            if program is not self.program and self.language.size(program) < size:
                yield _Candidate(start, program, self.language.write(program))

    def _first_success(
        self, finder: Finder[Program, Opportunity], candidates: Iterator[_Candidate[Program]]
    ) -> _Candidate[Program] | None:
        for candidate in self._prefetched(candidates):
            if not self.judge.is_new(candidate.data):
                continue
            if self.steps == self.settings.step_limit:
                raise _StepLimitError
            verdict = self.judge.verdict(candidate.data)
            if verdict.valid:
                self.steps += 1
            elif self.settings.fail_on_invalid and finder not in self.language.guessers:
                raise ReductionError(f"{finder.__name__} made an invalid program\n{verdict.output}")
            if verdict.interesting:
                return candidate
        return None

    def _prefetched(
        self, candidates: Iterator[_Candidate[Program]]
    ) -> Iterator[_Candidate[Program]]:
        """Yield the same candidates, while other jobs test ahead on the guess that each fails."""
        ahead: deque[_Candidate[Program]] = deque()
        for candidate in candidates:
            if self.judge.is_new(candidate.data):
                self.judge.prepare(candidate.data)
                ahead.append(candidate)
            if len(ahead) == self.settings.jobs:
                yield ahead.popleft()
        yield from ahead
