"""Renders a report as HTML, with no scripts and nothing to fetch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files

from tilery.api.specialise import COMPILER_LOCK
from tilery.tools.report.details import detail
from tilery.tools.report.figure import figure
from tilery.tools.report.notes import Note
from tilery.tools.report.section import FunctionReport
from tilery.tools.report.spaces import planes
from tilery.tools.report.text import VERDICTS

_FOLDED = ("scop", "dependences", "schedule", "loops")
_STYLES = {True: "good", False: "bad", None: "plain"}
_MAX_HANG = 24
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_LEGEND = (
    "Each dot is an iteration, numbered in the order in which one thread runs them. An arrow leads "
    "to an iteration that must wait for another. Each patch of colour is a tile. Sizes and tiles "
    "are shrunk to fit."
)


def document(sections: Sequence[FunctionReport], details: Sequence[str]) -> str:
    title = escape(", ".join({section.name: None for section in sections}))
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta name="color-scheme" content="light dark"><title>Tilery: {title}</title></head>\n'
        f"<body>{fragment(sections, details)}</body></html>\n"
    )


def fragment(sections: Sequence[FunctionReport], details: Sequence[str] = ()) -> str:
    style = files("tilery.tools.report").joinpath("page.css").read_text("utf-8")
    with COMPILER_LOCK:
        parts = [part for section in sections for part in _section(section, details)]
    body = "\n".join(parts) or "<p>No kernel was called.</p>"
    return f'<div class="tilery"><style>{style}</style>\n{body}</div>'


def _section(section: FunctionReport, details: Sequence[str]) -> Iterator[str]:
    yield f"<section><h2>{escape(section.name)}<small>({escape(section.signature)})</small></h2>"
    headings = section.headings()
    for n, line in enumerate(section.lines):
        if n in headings:
            yield f'<div class="place">{escape(headings[n])}</div>'
        # A line that wraps goes on beneath its own indentation.
        hang = min(len(line.text) - len(line.text.lstrip()), _MAX_HANG) + 4
        yield (
            f'<div class="line"><span class="number">{line.number}</span>'
            f'<code style="padding-left: {hang}ch; text-indent: -{hang}ch">{escape(line.text)}'
            f"</code><div>{''.join(map(_note, line.notes))}</div></div>"
        )
    if figures := [figure(plane) for found in section.compilations for plane in planes(found)]:
        yield f'<h3>Iteration spaces</h3><p class="legend">{_LEGEND}</p><div class="figures">'
        yield from (*figures, "</div>")
    for what in dict.fromkeys((*_FOLDED, *details)) if section.compilations else ():
        text = "\n\n".join(detail(compilation, what) for compilation in section.compilations)
        yield f"<details><summary>{escape(what)}</summary><pre>{escape(text)}</pre></details>"
    yield "</section>"


def _note(note: Note) -> str:
    items = "".join(
        f'<li><b class="{_STYLES[a.holds]}">{VERDICTS[a.holds]}</b> {escape(a.text)}</li>'
        for a in note.assumptions
    )
    text = f'<b class="{_STYLES[note.good]}">{escape(note.label)}</b> {escape(note.text)}'
    if items:
        state = " open" if note.good is False else ""
        text = f"<details{state}><summary>{text}</summary><ul>{items}</ul></details>"
    advice = f'<div class="advice">{escape(note.advice)}</div>' if note.advice else ""
    return f'<div class="note">{text}{advice}</div>'
