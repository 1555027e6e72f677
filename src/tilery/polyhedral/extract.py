"""Reads loops, branches and accesses off the IR."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tilery.analysis.effects import effects
from tilery.ir.build import not_
from tilery.ir.expressions import Buffer, Load, Var
from tilery.ir.statements import (
    Allocate,
    Block,
    Call,
    For,
    Free,
    If,
    Labelled,
    LoopKind,
    Section,
    Stmt,
    Store,
    While,
)
from tilery.ir.visit import children, statements, walk
from tilery.polyhedral.scop import (
    Access,
    Branch,
    Control,
    Loop,
    Private,
    Scop,
    Statement,
    loops_of,
)
from tilery.polyhedral.surroundings import Surroundings


def extract(body: Sequence[Stmt], around: Surroundings) -> Scop:
    """Return the model of some code.

    The code must have been through `assume`, which writes its subscripts in counters and
    parameters.
    """
    extractor = _Extractor(around)
    extractor.block(body, ())
    return Scop(tuple(body), tuple(extractor.statements), tuple(extractor.privates), around)


class _Extractor:
    def __init__(self, around: Surroundings) -> None:
        self._around = around
        self._latest: dict[Buffer, Private] = {}
        self.statements: list[Statement] = []
        self.privates: list[Private] = []

    def block(self, body: Sequence[Stmt], controls: tuple[Control, ...]) -> None:
        counters = [loop.var for loop in loops_of(controls)]
        run: list[Stmt] = []

        def finish() -> None:
            if run:
                self._statement(tuple(run), controls, counters)
                run.clear()

        for stmt in body:
            if isinstance(stmt, For) and self._is_static_loop(stmt, counters):
                finish()
                self.block(stmt.body.body, (*controls, Loop(stmt)))
            elif isinstance(stmt, If) and self._around.is_static(stmt.condition, counters):
                finish()
                self.block(stmt.then.body, (*controls, Branch(stmt.condition, stmt.loc)))
                self.block(stmt.otherwise.body, (*controls, Branch(not_(stmt.condition), stmt.loc)))
            elif isinstance(stmt, Allocate):
                self._latest[stmt.buffer] = private = Private(stmt, controls)
                self.privates.append(private)
            elif isinstance(stmt, Block):
                finish()
                if any(self._is_control(inner, counters) for inner in stmt.body):
                    self.block(stmt.body, controls)
                elif stmt.body:
                    self._statement(stmt.body, controls, counters)
            elif not isinstance(stmt, Free):
                run.append(stmt)
        finish()

    def _is_control(self, stmt: Stmt, counters: list[Var]) -> bool:
        if isinstance(stmt, For):
            return self._is_static_loop(stmt, counters)
        if isinstance(stmt, If):
            return self._around.is_static(stmt.condition, counters)
        return isinstance(stmt, Block)

    def _is_static_loop(self, loop: For, counters: list[Var]) -> bool:
        plain = loop.step == 1 and loop.kind in (LoopKind.SERIAL, LoopKind.PAIRWISE)
        return plain and all(
            self._around.is_static(end, counters) for end in (loop.start, loop.stop)
        )

    def _statement(
        self, body: tuple[Stmt, ...], controls: tuple[Control, ...], counters: list[Var]
    ) -> None:
        own = effects(*body).declares
        accesses = {
            Access(
                node.buffer,
                node.indices,
                tuple(self._around.is_static(index, counters) for index in node.indices),
                isinstance(node, Store),
                certain,
                self._latest.get(node.buffer),
            ): None
            for stmt in body
            for node, certain in _touches(stmt)
            if node.buffer not in own
        }
        for call in statements(*body) if effects(*body).calls else ():
            for section in call.sections if isinstance(call, Call) else ():
                assert isinstance(section, Section) and section.buffer
                if section.buffer not in own:
                    accesses |= dict.fromkeys(self._accesses_of(section, section.buffer, counters))
        self.statements.append(Statement(len(self.statements), body, controls, tuple(accesses)))

    def _accesses_of(
        self, section: Section, buffer: Buffer, counters: list[Var]
    ) -> Iterator[Access]:
        """Yield what a call may do to a section. It may touch a spanned axis anywhere."""
        affine = tuple(
            axis not in section.spanned and self._around.is_static(index, counters)
            for axis, index in enumerate(section.indices)
        )
        for write in (False, True)[: 1 + section.written]:
            yield Access(buffer, section.indices, affine, write, False, self._latest.get(buffer))


def _touches(stmt: Stmt) -> Iterator[tuple[Load | Store, bool]]:
    """Yield each load and store, and whether it is sure to run."""
    conditional = isinstance(stmt, If | For | While | Labelled)
    parts = children(stmt) if conditional else (stmt,)
    for part in parts:
        for node in walk(part):
            if isinstance(node, Load | Store):
                yield node, not (conditional and isinstance(part, Block))
