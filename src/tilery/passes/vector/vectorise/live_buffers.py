"""Finds the buffers that a lane still needs wherever it may have to wait for other lanes."""

from __future__ import annotations

from collections import defaultdict

from tilery.analysis.effects import effects
from tilery.ir.expressions import Buffer
from tilery.ir.statements import (
    Allocate,
    Block,
    Exit,
    For,
    If,
    Label,
    Labelled,
    Stmt,
    Store,
    While,
)
from tilery.ir.visit import operands

Buffers = frozenset[Buffer]


class LiveBuffers:
    """Statements are known by `id`. One that stands in several places gets the union."""

    def __init__(self, body: Block) -> None:
        self.after: dict[int, Buffers] = defaultdict(frozenset)
        self.before: dict[int, Buffers] = defaultdict(frozenset)
        self.at_otherwise: dict[int, Buffers] = defaultdict(frozenset)
        self._at_label: dict[Label, Buffers] = {}
        self._of_bodies: dict[object, Buffers] = {}
        self._visit(body, frozenset())

    def _exposed(self, body: Block) -> Buffers:
        """Return what a loop's body needs by itself, which is then live around the loop.

        It is computed once for the labels' present sets, so that nested loops take no more than
        quadratic time.
        """
        key = id(body), *(self._at_label[label] for label in effects(body).exits)
        if key not in self._of_bodies:
            self._of_bodies[key] = self._visit(body, frozenset())
        return self._of_bodies[key]

    def _visit(self, stmt: Stmt, live: Buffers) -> Buffers:
        """Return what is live before the statement, given what is live after it."""
        self.after[id(stmt)] |= live
        match stmt:
            case Block(body):
                for inner in reversed(body):
                    live = self._visit(inner, live)
            case Allocate(buffer) | Store(buffer, ()):
                live -= {buffer}
            case If(_, then, otherwise):
                at_otherwise = self._visit(otherwise, live)
                self.at_otherwise[id(stmt)] |= at_otherwise
                live = self._visit(then, live) | at_otherwise
            case For(body=body):
                live |= self._visit(body, live | self._exposed(body))
            case While(body):
                live = self._visit(body, self._exposed(body))
            case Labelled(label, body):
                self._at_label[label] = live
                live = self._visit(body, live)
            case Exit(label):
                live = self._at_label[label]
        live = live.union(effects(*operands(stmt)).reads)
        self.before[id(stmt)] |= live
        return live
