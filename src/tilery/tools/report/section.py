"""Lays the notes on one function beside its lines."""

from __future__ import annotations

import linecache
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import FunctionType

from tilery.abi.decorated import Decorated
from tilery.abi.models.constants import ConstantSig
from tilery.api.specialise import compiling
from tilery.errors import CompileError
from tilery.location import is_ours
from tilery.syntax.listing import listing
from tilery.syntax.source import source_of
from tilery.tools.report.compilation import Compilation
from tilery.tools.report.notes import Note, notes_on
from tilery.tools.report.places import user_location


@dataclass(frozen=True)
class Line:
    file: str
    number: int
    text: str
    notes: list[Note] = field(default_factory=list)


@dataclass(frozen=True)
class FunctionReport:
    name: str
    signature: str
    # The function's own come first, and then those of its helpers that have notes.
    lines: list[Line]
    # There is one, or one for each part of a function that was split.
    compilations: Sequence[Compilation]

    @staticmethod
    def of(
        function: FunctionType, compilations: Sequence[Compilation], extra: Sequence[Note] = ()
    ) -> FunctionReport:
        whole = [found for found in compilations if found.function is function]
        signature = whole[0].signature if whole else "..."
        with compiling(function):
            notes = [*extra, *(note for found in compilations for note in notes_on(found))]
        # This is a ufunc's loop around its function.
        if whole and is_ours(function.__code__.co_filename):
            given = (sig.value for sig in whole[0].arguments if isinstance(sig, ConstantSig))
            function = next((v.py_func for v in given if isinstance(v, Decorated)), function)
            signature = signature.partition(", ")[2]
        listed = _lines(function)
        lines, own = {(line.file, line.number): line for line in listed}, len(listed)
        for note in dict.fromkeys(notes):
            loc = user_location(note.loc)
            key = (loc.file, loc.line) if loc else (listed[0].file, listed[0].number)
            lines.setdefault(key, _line(*key)).notes.append(note)
        listed = list(lines.values())
        helpers = sorted(listed[own:], key=lambda line: (line.file, line.number))
        return FunctionReport(
            function.__qualname__, signature, listed[:own] + helpers, compilations
        )

    @property
    def title(self) -> str:
        return f"{self.name}({self.signature})"

    def headings(self) -> dict[int, str]:
        """Return the place of each line that does not follow on from the one before."""
        return {
            n: f"{line.file}:{line.number}"
            for n, (line, before) in enumerate(zip(self.lines, [None, *self.lines], strict=False))
            if not before or (before.file, before.number + 1) != (line.file, line.number)
        }


def _lines(function: FunctionType) -> list[Line]:
    file = function.__code__.co_filename
    try:
        source = source_of(function, None)
    except CompileError:  # `jit` takes functions without source.
        return [_line(file, function.__code__.co_firstlineno)]
    node = source.node
    texts = dict(enumerate(source.lines, 1)) or listing(node)
    numbers = range(node.lineno, (node.end_lineno or node.lineno) + 1)
    return [Line(file, k, texts.get(k, "").rstrip().expandtabs(4)) for k in numbers]


def _line(file: str, number: int) -> Line:
    return Line(file, number, linecache.getline(file, number).rstrip().expandtabs(4))
