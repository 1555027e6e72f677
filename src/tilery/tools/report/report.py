"""The object that `explain` returns."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass

from tilery.tools.report import page
from tilery.tools.report.details import detail
from tilery.tools.report.section import FunctionReport
from tilery.tools.report.text import section_text

JSON_VERSION = 1


@dataclass(frozen=True, repr=False)
class Report:
    """What the compiler did to some kernels. Print it, or leave it last in a notebook's cell."""

    sections: Sequence[FunctionReport]

    def __repr__(self) -> str:
        return "\n\n".join(map(section_text, self.sections)) or "No kernel was called."

    def _repr_html_(self) -> str:
        return page.fragment(self.sections)

    def detail(self, what: str) -> str:
        """Return one of the longer listings, such as "loops" or "ir:PASS"."""
        return "\n\n".join(
            f"# {what} of {section.title}\n{_detail(section, what)}" for section in self.sections
        )

    def to_html(self, *details: str) -> str:
        """Return a page that needs no other file."""
        return page.document(self.sections, details)

    def to_json(self, *details: str) -> str:
        kernels = [
            {
                "name": section.name,
                "signature": section.signature,
                "file": section.lines[0].file,
                "line": section.lines[0].number,
                "notes": _notes(section),
                "details": {what: _detail(section, what) for what in details},
            }
            for section in self.sections
        ]
        return json.dumps({"version": JSON_VERSION, "kernels": kernels}, indent=2)


def _detail(section: FunctionReport, what: str) -> str:
    return "\n\n".join(detail(compilation, what) for compilation in section.compilations)


def _notes(section: FunctionReport) -> list[dict[str, object]]:
    return [
        {
            "file": line.file,
            "line": line.number,
            "label": note.label,
            "text": note.text,
            "good": note.good,
            "advice": note.advice,
            "assumptions": [{"text": a.text, "holds": a.holds} for a in note.assumptions],
        }
        for line in section.lines
        for note in line.notes
    ]
