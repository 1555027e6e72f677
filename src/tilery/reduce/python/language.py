"""Python for the engine. Results are UTF-8, as `ast.unparse` lays them out."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

from tilery.reduce.language import Finder, Language, ReductionError
from tilery.reduce.python import expressions, inlining, statements
from tilery.reduce.python.edits import Edit, applied, nodes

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
_REJECTED = (SyntaxError, ValueError, RecursionError, MemoryError)


@dataclass(frozen=True)
class Script:
    tree: ast.Module
    data: bytes

    @staticmethod
    def of(data: bytes) -> Script:
        """Raises what Python raises if it would not run."""
        with warnings.catch_warnings(action="ignore"):
            compile(data, "<input>", "exec", dont_inherit=True)
            return Script(ast.parse(data), data)

    def edited(self, edits: Sequence[Edit]) -> Script:
        """Itself, if the edits make no program."""
        try:
            text = ast.unparse(ast.fix_missing_locations(applied(self.tree, edits)))
            return Script.of(f"{text}\n".encode())
        except (*_REJECTED, IndexError):  # as when an edit takes the last item of a list
            return self

    @property
    def size(self) -> tuple[int, ...]:
        """Fewer statements, less text, and then smaller numbers."""
        parts = list(nodes(self.tree))
        count = sum(isinstance(node, ast.stmt) and not isinstance(node, ast.Pass) for node in parts)
        numbers = (node.value for node in parts if isinstance(node, ast.Constant))
        variables = sum(isinstance(node, ast.Name) for node in parts)
        return count, len(self.data), variables, sum(n for n in numbers if isinstance(n, int))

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
    finders = tuple(map(_on_tree, (drop_comments, *TREE_FINDERS, expressions.shorten_names)))

    def read(self, data: bytes) -> Script:
        try:
            return Script.of(data)
        except _REJECTED as error:
            raise ReductionError(f"the input is not valid Python: {error}") from None

    def write(self, program: Script) -> bytes:
        return program.data

    def apply(self, program: Script, opportunities: Sequence[Edit]) -> Script:
        return program.edited(opportunities)

    def size(self, program: Script) -> tuple[int, ...]:
        return program.size

    def describe(self, program: Script) -> str:
        return str(program)
