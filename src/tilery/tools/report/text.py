"""Renders a report for a terminal."""

from __future__ import annotations

import shutil
import textwrap
from collections.abc import Iterator

from tilery.tools.report.notes import Note
from tilery.tools.report.section import FunctionReport

MARKS = {True: "+", False: "!", None: "."}
VERDICTS = {True: "yes", False: "NO", None: "?"}
_GUTTER = " " * 6 + "| "
_WIDTHS = 60, 110


def section_text(section: FunctionReport) -> str:
    width = min(max(shutil.get_terminal_size((100, 24)).columns, _WIDTHS[0]), _WIDTHS[1])
    out, headings = [section.title], section.headings()
    for n, line in enumerate(section.lines):
        if n in headings:
            out.append(f"  --> {headings[n]}")
        out.append(f"{line.number:5} | {line.text}".rstrip())
        indent = " " * min(len(line.text) - len(line.text.lstrip()) + 2, width // 3)
        for note in line.notes:
            out += (_GUTTER + indent + row for row in _rows(note, width - len(_GUTTER + indent)))
    return "\n".join(map(_printable, out))


def _rows(note: Note, width: int) -> Iterator[str]:
    parts = [(f"{MARKS[note.good]} ", f"{note.label}: {note.text}")]
    parts += [(f"    {VERDICTS[a.holds]:4}", a.text) for a in note.assumptions]
    parts += [("  -> ", note.advice)]
    for lead, text in parts:
        yield from textwrap.wrap(
            text, width, initial_indent=lead, subsequent_indent=" " * len(lead)
        )


def _printable(row: str) -> str:
    """Return the text without control characters, which must not reach the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in row)
