"""Finds where lanes diverge, and which private buffers differ between them as a result."""

from __future__ import annotations

from collections.abc import Container, Iterable
from dataclasses import dataclass

from tilery.analysis.effects import effects
from tilery.ir.expressions import Buffer, Expr, Load, Var
from tilery.ir.statements import Block, Exit, For, If, Label, Labelled, Let, Stmt, Store, While
from tilery.ir.visit import operands, statements, walk
from tilery.passes.vector.vectorise.live_buffers import Buffers, LiveBuffers


def varies(values: Iterable[Expr], names: Container[str], buffers: Container[Buffer]) -> bool:
    """Return whether any of the values reads one of these variables or buffers."""
    return any(
        (isinstance(node, Var) and node.name in names)
        or (isinstance(node, Load) and node.buffer in buffers)
        for node in walk(*values)
    )


@dataclass
class _JoinPoint:
    """Marks where lanes may be waiting, with what they will read when they go on."""

    live: Buffers
    label: Label | None = None
    has_waiters: bool = True


class Divergence:
    """Starts from everything being uniform, and iterates to a fixed point.

    A store needs a mask only if a waiting lane needs the old value. A buffer that has no such
    store, nor a varying one, can stay scalar. An exit is *partial* if lanes may be waiting between
    it and its label, so that it cannot be a jump. Both are known by `id`.
    """

    def __init__(self, counter: Var, body: Block) -> None:
        self.varying: set[Buffer] = set()
        self.needs_mask: set[int] = set()
        self.partial: dict[int, Label] = {}
        self.private = effects(body).declares
        self._liveness = LiveBuffers(body)
        known = None
        while known != (known := (len(self.varying), len(self.partial))):
            self._visit(body, {counter.name}, [])

    def partial_exits(self, stmt: Stmt) -> list[Label]:
        """Return the labels to which some lanes may leave the statement, while others stay."""
        exits = (id(inner) for inner in statements(stmt)) if self.partial else ()
        return list(dict.fromkeys(self.partial[key] for key in exits if key in self.partial))

    def _visit(self, stmt: Stmt, names: set[str], joins: list[_JoinPoint]) -> None:
        varying = varies(operands(stmt), names, self.varying)
        after = self._liveness.after[id(stmt)]

        def apart(live: Buffers) -> list[_JoinPoint]:
            return [*joins, _JoinPoint(live)] if varying else joins

        match stmt:
            case Block(body):
                names = set(names)
                for inner in body:
                    self._visit(inner, names, joins)
            case Let(var):
                (names.add if varying else names.discard)(var.name)
            case Store(buffer) if buffer in self.private:
                if any(join.has_waiters and buffer in join.live for join in joins):
                    self.needs_mask.add(id(stmt))
                if varying or id(stmt) in self.needs_mask:
                    self.varying.add(buffer)
            case If(_, then, otherwise):
                self._visit(then, names, apart(self._liveness.at_otherwise[id(stmt)]))
                self._visit(otherwise, names, apart(after))
            case For(var, start, _, body):
                self._occupy(self.partial_exits(body), joins)
                if varies([start], names, self.varying):
                    # Lanes may also wait for their first iteration.
                    self._visit(body, names | {var.name}, apart(self._liveness.before[id(stmt)]))
                else:
                    self._visit(body, names - {var.name}, apart(after))
            case While(body):
                self._occupy(self.partial_exits(body), joins)
                self._visit(body, names, joins)
            case Labelled(label, body):
                self._visit(body, names, [*joins, _JoinPoint(after, label, has_waiters=False)])
            case Exit(label):
                target = max(depth for depth, join in enumerate(joins) if join.label is label)
                if id(stmt) in self.partial or any(
                    join.has_waiters for join in joins[target + 1 :]
                ):
                    self.partial[id(stmt)] = label
                    joins[target].has_waiters = True

    @staticmethod
    def _occupy(labels: list[Label], joins: list[_JoinPoint]) -> None:
        """Record that lanes which left a loop in one iteration wait from the top of the next."""
        for join in joins:
            join.has_waiters |= join.label in labels
