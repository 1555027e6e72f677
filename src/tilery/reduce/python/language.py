"""Presents Python to the engine. Results are UTF-8, as `ast.unparse` lays them out."""

from __future__ import annotations

import ast
import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tilery.reduce.language import Finder, Language, ReductionError
from tilery.reduce.python import expressions, inlining, statements
from tilery.reduce.python.edits import Edit, applied

TREE_FINDERS = (
    statements.remove_unused,
    statements.remove_whole_statements,
    statements.remove_statements,
    statements.unwrap_blocks,
    inlining.inline_functions,
    inlining.remove_parameters,
    expressions.lift_operands,
    expressions.remove_parts,
    statements.keep_expressions,
    inlining.inline_variables,
    expressions.replace_by_constants,
    expressions.shrink_constants,
)


_LAST_FINDERS = (statements.keep_one_function, expressions.shorten_names)
_QUIET = threading.Lock()  # Warnings are silenced for the whole process.


@dataclass(frozen=True)
class Script:
    data: bytes
    # The input has a layout of its own, so its size compares with no other.
    is_original: bool = False

    @cached_property
    def tree(self) -> ast.Module:
        with _QUIET, warnings.catch_warnings(action="ignore"):
            return ast.parse(self.data)

    def edited(self, edits: Sequence[Edit]) -> Script:
        """Return the edited script, which may not be a valid program."""
        try:
            return Script(f"{ast.unparse(applied(self.tree, edits))}\n".encode())
        # For instance, a list has lost its only item.
        except (ValueError, IndexError, RecursionError):
            return self

    @cached_property
    def size(self) -> tuple[int, ...]:
        """Rank a script by its lines, then its length, and then with digits ahead of letters."""
        lines = sum(line.strip() not in (b"", b"pass") for line in self.data.splitlines())
        return self.is_original, lines, len(self.data), int.from_bytes(self.data)

    def __str__(self) -> str:
        count = sum(bool(line.strip()) for line in self.data.splitlines())
        return f"{count} line{'s' * (count != 1)}"


def _on_tree(finder: Finder[ast.Module, Edit]) -> Finder[Script, Edit]:
    def find(script: Script) -> list[Edit]:
        return list(finder(script.tree))

    find.__name__ = finder.__name__
    return find


def drop_comments(tree: ast.Module) -> list[Edit]:
    return [{}]


class Python(Language[Script, Edit]):
    suffix = ".py"
    finders = tuple(map(_on_tree, (drop_comments, *TREE_FINDERS, *_LAST_FINDERS)))
    guessers = finders

    def read(self, data: bytes) -> Script:
        script = Script(data, is_original=True)
        if problem := self.problem(data):
            raise ReductionError(f"the input is not valid Python: {problem}")
        try:
            ast.unparse(applied(script.tree, []))
        except RecursionError:
            raise ReductionError("the input is nested too deeply to be rewritten") from None
        except ValueError as error:
            raise ReductionError(f"Python cannot write the input out again: {error}") from None
        return script

    def problem(self, data: bytes) -> str | None:
        try:
            with _QUIET, warnings.catch_warnings(action="ignore"):
                compile(data, "<input>", "exec", dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            return str(error)
        return None

    def write(self, program: Script) -> bytes:
        return program.data

    def apply(self, program: Script, opportunities: Sequence[Edit]) -> Script:
        return program.edited(opportunities)

    def size(self, program: Script) -> tuple[int, ...]:
        return program.size

    def describe(self, program: Script) -> str:
        return str(program)
