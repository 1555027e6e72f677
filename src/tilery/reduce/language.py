"""Defines what the engine needs to know about a language."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

from tilery.reduce.judge import Test

Program = TypeVar("Program")
Opportunity = TypeVar("Opportunity")

# A finder lists the ways to make a program smaller, always in the same order.
Finder = Callable[[Program], Iterable[Opportunity]]


class ReductionError(Exception):
    """The reduction cannot start, or cannot go on. The message is for the user."""


class Language(ABC, Generic[Program, Opportunity]):
    """Reads, edits and measures programs. The engine never looks inside one."""

    suffix: str  # The files that the test is given end in this.
    finders: Sequence[Finder[Program, Opportunity]]  # The cheap, large cuts come first.
    # These finders count on `problem` to sort out their candidates. An invalid candidate from
    # any other is a fault in the reducer.
    guessers: Collection[Finder[Program, Opportunity]] = ()
    # Most opportunities of these finders fail, so a chunk of them nearly always would.
    long_shots: Collection[Finder[Program, Opportunity]] = ()
    # These finders are given a program that has been through `observe`.
    observers: Collection[Finder[Program, Opportunity]] = ()

    @abstractmethod
    def read(self, data: bytes) -> Program:
        """Parse a program. Raise ReductionError if the data is not one."""

    @abstractmethod
    def write(self, program: Program) -> bytes: ...

    @abstractmethod
    def apply(self, program: Program, opportunities: Sequence[Opportunity]) -> Program:
        """Return a new program. An opportunity is skipped if an earlier one has spoilt it."""

    @abstractmethod
    def size(self, program: Program) -> tuple[int, ...]:
        """Return non-negative counts. Only a smaller tuple is tried, so reduction ends."""

    @abstractmethod
    def describe(self, program: Program) -> str:
        """Return the size in words, such as "12 lines"."""

    def problem(self, data: bytes) -> str | None:
        """Return why the test must not see this candidate, or None. This is thread-safe."""
        return None

    def observe(self, program: Program, test: Test) -> Program:
        """Return the same program, with what could be learnt by giving the test probes."""
        return program

    def change(self, old: Program, new: Program) -> Hashable | None:
        """Return a key that is equal for the same edit of a later program, or None."""
        return None
