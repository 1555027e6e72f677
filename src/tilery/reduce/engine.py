"""Tries each finder's opportunities in shrinking chunks, until no finder helps."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import count, takewhile
from typing import Generic

from tilery.reduce.judge import Judge, Test, Verdict
from tilery.reduce.language import Finder, Language, Opportunity, Program, ReductionError


@dataclass(frozen=True)
class Settings:
    jobs: int = 1
    step_limit: int | None = None  # A step is one test of a candidate, or of a probe.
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
    chunk: range  # These are the indices of its opportunities.
    program: Program
    data: bytes
    change: Hashable | None


@dataclass
class _Search(Generic[Program, Opportunity]):
    language: Language[Program, Opportunity]
    judge: Judge
    settings: Settings
    report: Callable[[Progress[Program]], None]
    program: Program
    data: bytes
    steps: int = 0
    # A change that failed will most likely fail again, so it waits until nothing else helps.
    # Each is kept with the program on which it failed.
    failed: dict[Hashable, bytes] = field(default_factory=dict)

    def run(self) -> Result[Program]:
        try:
            while self._round():
                while self._round():
                    pass
                self.failed.clear()
        except _StepLimitError:
            return Result(self.program, self.data, self.steps, finished=False)
        return Result(self.program, self.data, self.steps, finished=True)

    def _round(self) -> bool:
        """Try every finder, and return whether any helped."""
        before = self.data
        for finder in self.language.finders:
            if finder in self.language.long_shots:
                self._gallop(finder)
            else:
                self._bisect(finder)
        return self.data != before

    def _bisect(self, finder: Finder[Program, Opportunity]) -> None:
        """Try all the opportunities at once, then in halves, and so on down to one at a time."""
        opportunities = self._list(finder)
        size = len(opportunities)
        while size:
            start = 0
            while chunk := self._improve(finder, opportunities, _chunks(start, size, size)):
                start, opportunities = chunk.start, self._list(finder)
            size = min((size + 1) // 2, len(opportunities)) if size > 1 else 0

    def _gallop(self, finder: Finder[Program, Opportunity]) -> None:
        """Try one opportunity at a time, and larger chunks for as long as they succeed."""
        start, size = 0, 1
        while chunk := self._improve(finder, self._list(finder), _chunks(start, size, 1)):
            start, size = chunk.start, 2 * len(chunk) if chunk.start == start else 1

    def _list(self, finder: Finder[Program, Opportunity]) -> list[Opportunity]:
        if finder in self.language.observers:
            self.program = self.language.observe(self.program, self._verdict)
        return list(finder(self.program))

    def _verdict(self, data: bytes) -> Verdict:
        if self.steps == self.settings.step_limit:
            raise _StepLimitError
        verdict = self.judge.verdict(data)
        self.steps += verdict.valid
        return verdict

    def _improve(
        self,
        finder: Finder[Program, Opportunity],
        opportunities: Sequence[Opportunity],
        chunks: Iterator[range],
    ) -> range | None:
        """Take the first chunk that gives an interesting program, and return it."""
        for candidate in self._prefetched(self._candidates(opportunities, chunks)):
            if not self._is_new(candidate):
                continue
            verdict = self._verdict(candidate.data)
            if verdict.interesting:
                self.program, self.data = candidate.program, candidate.data
                self.judge.drop_waiting()
                self.report(Progress(self.program, self.data, finder.__name__, self.steps))
                return candidate.chunk
            is_fatal = self.settings.fail_on_invalid and finder not in self.language.guessers
            if is_fatal and not verdict.valid:
                raise ReductionError(f"{finder.__name__} made an invalid program\n{verdict.output}")
            if candidate.change is not None:
                self.failed[candidate.change] = self.data
        return None

    def _is_new(self, candidate: _Candidate[Program]) -> bool:
        failed_earlier = self.failed.get(candidate.change, self.data) != self.data
        return not failed_earlier and self.judge.is_new(candidate.data)

    def _candidates(
        self, opportunities: Sequence[Opportunity], chunks: Iterator[range]
    ) -> Iterator[_Candidate[Program]]:
        language, old = self.language, self.program
        size = language.size(old)
        for chunk in takewhile(lambda chunk: chunk.start < len(opportunities), chunks):
            new = language.apply(old, opportunities[chunk.start : chunk.stop])
            if new is not old and language.size(new) < size:
                yield _Candidate(chunk, new, language.write(new), language.change(old, new))

    def _prefetched(
        self, candidates: Iterator[_Candidate[Program]]
    ) -> Iterator[_Candidate[Program]]:
        """Yield the same candidates, while other jobs test ahead on the guess that each fails."""
        ahead: deque[_Candidate[Program]] = deque()
        for candidate in candidates:
            if self._is_new(candidate):
                self.judge.prepare(candidate.data)
                ahead.append(candidate)
            if len(ahead) == self.settings.jobs:
                yield ahead.popleft()
        yield from ahead


def _chunks(start: int, first_size: int, size: int) -> Iterator[range]:
    """Yield chunks at `start` that halve from `first_size` to `size`, then those that follow."""
    while first_size > size:
        yield range(start, start + first_size)
        first_size //= 2
    yield from (range(at, at + size) for at in count(start, size))
