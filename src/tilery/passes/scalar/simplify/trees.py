"""Put each let that is used once, in its own block, back where it is used.

t = a * b      ->   y[i] = a * b + c
y[i] = t + c
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tilery.analysis.aliasing import AliasClass, Memory
from tilery.analysis.effects import effects
from tilery.ir import statements as s
from tilery.ir.expressions import AddressOf, Buffer, Const, Expr, Load, OwnerOf, Var
from tilery.ir.statements import Block, Stmt
from tilery.ir.types import OWNER
from tilery.ir.visit import map_children, map_variables, rewrite_statements
from tilery.passes.scalar.simplify.settled import Settled

_MAX_DEPTH = 24  # So many lets may nest, which keeps recursive walks within the stack.
_MAX_DESCRIBED = 3  # So many may nest in a source variable whose let has gone.


def rebuild_trees(
    body: Block,
    uses: Mapping[str, int],
    definitions: Mapping[str, Expr],
    memory: Memory,
    skipped: Settled,
) -> Block:
    trees = _Trees(uses, definitions, memory, skipped)
    return rewrite_statements(trees.block(body), trees.described)


@dataclass
class _Tree:
    """Describes the operands of one statement."""

    position: int
    time: int
    depth: int = 0
    reads: set[AliasClass] = field(default_factory=set)


class _Trees:
    def __init__(
        self,
        uses: Mapping[str, int],
        definitions: Mapping[str, Expr],
        memory: Memory,
        skipped: Settled,
    ) -> None:
        self._uses = uses
        self._definitions = definitions
        self._memory = memory
        self._skipped = skipped
        self._time = 0
        self._written: dict[AliasClass, int] = {}  # It gives the time of the latest write.
        self._inlined: set[str] = set()

    def block(self, block: Block) -> Block:
        output: list[Stmt | None] = []
        movable: dict[str, _Tree] = {}
        for stmt in block.body:
            output.append(self._statement(stmt, output, movable))
        return replace(block, body=tuple(stmt for stmt in output if stmt))

    def _statement(self, old: Stmt, output: list[Any], movable: dict[str, _Tree]) -> Stmt:
        self._time += 1
        if id(old) in self._skipped:
            found = effects(old)
            for buffer in (*found.writes, *found.frees):
                self._note_write(buffer)
            if found.calls:
                self._written[None] = self._time
            return old
        tree = _Tree(len(output), self._time)
        limit = _MAX_DEPTH + (not isinstance(old, s.Let))

        def visit(node: Any) -> Any:
            if isinstance(node, Var):
                inner = movable.get(node.name)
                if not inner or inner.depth >= limit or not self._is_current(inner):
                    return node
                value, output[inner.position] = output[inner.position].value, None
                tree.depth = max(tree.depth, inner.depth + 1)
                tree.reads |= inner.reads
                self._inlined.add(node.name)
                return value
            if isinstance(node, (Load, AddressOf, OwnerOf)):
                tree.reads.add(self._memory.alias_class(node.buffer))
            return node if isinstance(node, (Block, Const)) else node.map_children(visit)

        stmt = old.map_children(visit)
        match stmt:
            case s.Let(var) if self._uses[var.name] == 1:
                movable[var.name] = tree
            case s.Store(buffer) | s.Free(buffer):
                self._note_write(buffer)
            case s.Call() | s.HostCall():
                self._written[None] = self._time
            case s.If() | s.For() | s.While() | s.Labelled():
                return map_children(stmt, lambda x: self.block(x) if isinstance(x, Block) else x)
        return stmt

    def _note_write(self, buffer: Buffer) -> None:
        self._written[self._memory.alias_class(buffer)] = self._time
        if buffer.type == OWNER:  # Memory may be released.
            self._written[None] = self._time

    def _is_current(self, tree: _Tree) -> bool:
        return all(self._written.get(x, 0) < tree.time for x in tree.reads)

    def described(self, stmt: Stmt) -> Stmt:
        """Spell out the source variables whose lets have gone, if they read no memory."""
        if not stmt.variables:
            return stmt

        def describe(node: Any, depth: int = 0) -> Any:
            if not isinstance(node, Var):
                return map_children(node, lambda child: describe(child, depth))
            value = self._definitions.get(node.name)
            is_gone = node.name in self._inlined or not self._uses.get(node.name)
            if value is None or not is_gone or isinstance(value, Load) or depth == _MAX_DESCRIBED:
                return node
            return describe(value, depth + 1)

        return map_variables(stmt, describe)
