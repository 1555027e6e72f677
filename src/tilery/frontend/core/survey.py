"""The obstacles that are known of a refused program. See `interpreter.obstacles`."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from tilery.errors import CompileError

MAX_OBSTACLES = 20
_MAX_LEFT_OUT = 60  # Each takes another attempt.


class UnknownValueError(CompileError):
    """A statement needs what a refused one would have given."""


@dataclass
class Survey:
    """The obstacles that are known so far."""

    errors: dict[object, CompileError] = field(default_factory=dict)
    left_out: set[ast.AST] = field(default_factory=set)  # These are statements and calls.
    culprit: tuple[str, ast.AST] | None = None  # This is the latest refusal, by its message.
    lost_results: list[object] = field(
        default_factory=list
    )  # These frames had a `return` left out.

    def blame(self, stmt: ast.AST, error: CompileError) -> None:
        """Note a statement of the user's that a refusal has left. The innermost one counts."""
        if not self.culprit or self.culprit[0] != error.message:
            self.culprit = error.message, stmt

    def record(self, error: CompileError) -> None:
        self.errors.setdefault((error.message, error.loc and str(error.loc)), error)

    def add(self, error: CompileError) -> bool:
        """Record a refusal that no retry cures, and return whether to look for more."""
        if not isinstance(error, UnknownValueError):
            self.record(error.outside_libraries())
        culprit, self.culprit = self.culprit, None
        if not culprit:
            return False
        self.left_out.add(culprit[1])
        return len(self.errors) < MAX_OBSTACLES and len(self.left_out) < _MAX_LEFT_OUT

    def report(self) -> CompileError:
        first, *others = self.errors.values()
        return CompileError(first.message, first.loc, first.hint, tuple(others))
