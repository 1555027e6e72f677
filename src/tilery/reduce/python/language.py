"""Presents Python to the engine. Results are UTF-8, as `ast.unparse` lays them out."""

from __future__ import annotations

import ast
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import decode_source

from tilery.reduce.judge import Test
from tilery.reduce.language import Finder, Language, ReductionError
from tilery.reduce.python import expressions, inlining, replays, statements, values
from tilery.reduce.python.edits import Edit, Sweeping, applied
from tilery.reduce.python.names import undefined_names, without_orphans
from tilery.reduce.python.probe import trace_of
from tilery.reduce.python.trace import Trace

LARGE_CUTS = (
    statements.remove_unused,
    statements.remove_whole_statements,
    statements.remove_statements,
)
SMALL_CUTS = (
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
_QUIET = threading.Lock()  # Warnings are silenced for the whole process.


@dataclass(frozen=True)
class Script:
    data: bytes
    # The input has a layout of its own, so its size compares with no other.
    is_original: bool = False
    # This says whether the test runs the script. It is None until a probe has told.
    is_run: bool | None = None
    observed: tuple[ast.Module, Trace] | None = None  # A trace is of one tree's very nodes.

    @cached_property
    def tree(self) -> ast.Module:
        if self.observed:
            return self.observed[0]
        with _QUIET, warnings.catch_warnings(action="ignore"):
            return ast.parse(self.data)

    def edited(self, edits: Sequence[Edit]) -> Script:
        """Return the edited script, which may not be a valid program.

        If it is to be run and has lost a name that it reads, return this script instead.
        """
        try:
            tree = applied(self.tree, edits)
            if any(isinstance(edit, Sweeping) for edit in edits):
                tree = without_orphans(self.tree, tree)
            script = Script(f"{ast.unparse(tree)}\n".encode(), is_run=self.is_run)
            return self if self.is_run and script._undefined - self._undefined else script
        # For instance, a list has lost its only item.
        except (ValueError, IndexError, RecursionError, SyntaxError):
            return self

    @cached_property
    def _undefined(self) -> set[str]:
        with _QUIET, warnings.catch_warnings(action="ignore"):
            return undefined_names(decode_source(self.data))

    def change_to(self, other: Script) -> Hashable:
        """Return the lines that go and the lines that come, wherever they stand."""
        old, new = (Counter(map(bytes.strip, it.data.splitlines())) for it in (self, other))
        return frozenset((old - new).items()), frozenset((new - old).items())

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


def _on_trace(finder: Callable[[ast.Module, Trace], Iterable[Edit]]) -> Finder[Script, Edit]:
    def find(script: Script) -> list[Edit]:
        return list(finder(*script.observed)) if script.observed else []

    find.__name__ = finder.__name__
    return find


def drop_comments(tree: ast.Module) -> list[Edit]:
    return [{}]


_REPLAYS = tuple(map(_on_trace, (replays.replay_statement, replays.replay_call)))
_UNEXECUTED = _on_trace(values.remove_unexecuted)
_VALUES = tuple(
    map(_on_trace, (values.bypass_decorators, values.replace_variables, values.replace_by_values))
)
_SMALL = tuple(map(_on_tree, (statements.keep_one_function, *SMALL_CUTS)))


class Python(Language[Script, Edit]):
    suffix = ".py"
    finders = (
        _on_tree(drop_comments),
        *_REPLAYS,
        _UNEXECUTED,
        *map(_on_tree, LARGE_CUTS),
        *_VALUES,
        *_SMALL,
        _on_tree(expressions.shorten_names),
    )
    guessers = finders
    observers = (*_REPLAYS, _UNEXECUTED, *_VALUES)
    long_shots = (*_REPLAYS, *_VALUES, *_SMALL)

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

    def observe(self, program: Script, test: Test) -> Script:
        if program.observed or program.is_run is False:
            return program
        trace = trace_of(program.tree, test)
        is_run = program.is_run or bool(trace.times)
        return replace(program, is_run=is_run, observed=(program.tree, trace))

    def change(self, old: Script, new: Script) -> Hashable:
        return old.change_to(new)

    def write(self, program: Script) -> bytes:
        return program.data

    def apply(self, program: Script, opportunities: Sequence[Edit]) -> Script:
        return program.edited(opportunities)

    def size(self, program: Script) -> tuple[int, ...]:
        return program.size

    def describe(self, program: Script) -> str:
        return str(program)
