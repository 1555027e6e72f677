"""What the engine needs to know about a language."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Generic, TypeVar

Program = TypeVar("Program")
Opportunity = TypeVar("Opportunity")

# Lists the ways to make a program smaller, always in the same order.
Finder = Callable[[Program], Iterable[Opportunity]]


class ReductionError(Exception):
    """The reduction cannot start, or cannot go on. The message is for the user."""


class Language(ABC, Generic[Program, Opportunity]):
    """The engine never looks inside a program or an opportunity."""

    suffix: str  # of the files that the test gets
    finders: Sequence[Finder[Program, Opportunity]]  # the cheap, large cuts first
    # The finders that count on `problem` to sort out their candidates. An invalid candidate from
    # any other is a fault in the reducer.
    guessers: Collection[Finder[Program, Opportunity]] = ()

    @abstractmethod
    def read(self, data: bytes) -> Program:
        """Raises ReductionError if this is not a program."""

    @abstractmethod
    def write(self, program: Program) -> bytes: ...

    @abstractmethod
    def apply(self, program: Program, opportunities: Sequence[Opportunity]) -> Program:
        """A new program. Each opportunity is skipped if an earlier one has spoilt it."""

    @abstractmethod
    def size(self, program: Program) -> tuple[int, ...]:
        """Counts that are never negative. Only a smaller tuple is tried, so reduction ends."""

    @abstractmethod
    def describe(self, program: Program) -> str:
        """The size for people, such as "12 lines"."""

    def problem(self, data: bytes) -> str | None:
        """Why the test must not see this candidate. Several threads may ask at once."""
        return None
