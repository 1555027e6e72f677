"""What a program's loops wait for. `interpreter.watching` finds it, and says how it is used."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field

from tilery.abi.references import Reference, Watch
from tilery.ir.expressions import Buffer, Expr
from tilery.location import Location


@dataclass
class Watched:
    is_enabled: bool = True
    argument_slots: int = 0  # The captures' slots follow so many.
    captures: dict[Reference, Watch] = field(default_factory=dict)
    has_flag: bool = False  # Every number is then watched.
    tests_constants: bool = True  # An exit's test of None, a string or an enum is not folded.
    has_constant_tests: bool = False
    in_exit_test: bool = False
    raises: set[Location | None] = field(default_factory=set)

    # Of the present attempt.
    inputs: dict[Expr, Reference] = field(default_factory=dict)  # `load_input` reads these slots.
    has_tested_exit: bool = False  # The code from here on may follow a wait.
    is_outdated: bool = False  # It has missed something that must be watched.
    sites: dict[Buffer, Hashable] = field(
        default_factory=dict
    )  # These views are of lists or structs.
    containers: set[Hashable] = field(default_factory=set)  # An exit tests those of these sites.
    sized: set[Buffer] = field(default_factory=set)  # It tests only the size of these tables.
    refreshes: bool = False  # Some loop lets other threads change the shadows' originals.

    def begin_attempt(self, argument_slots: int) -> None:
        self.argument_slots, self.inputs, self.sites = argument_slots, {}, {}
        self.containers, self.sized = set(), set()
        self.refreshes = self.is_outdated = self.in_exit_test = self.has_tested_exit = False

    def fold_constant_tests(self) -> bool:
        """From now on, fold every test of a constant. Return whether that is a change."""
        is_change = self.tests_constants and self.has_constant_tests
        self.tests_constants = False
        return is_change
