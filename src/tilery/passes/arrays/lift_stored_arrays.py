"""Bind the arrays that array code takes from fields and lists at the start of its block.

    t = a * 2.0                           bind u at self.u
    bind u at self.u                      t = a * 2.0
    self.v = t + u                  ->    self.v = t + u
    bind v at self.v                      bind v at t + u
    bind w at self.u                      y[:] = v + u
    y[:] = v + w

All the lengths are then known at one place, so one test rules out broadcasting, and no test comes
between a temporary array and its reader. As in `hoist_list_views`, a load that moves is masked.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from tilery.analysis.aliasing import Memory
from tilery.analysis.effects import Effects, effects, reads_memory
from tilery.ir.expressions import AliasSet, Buffer, Expr, Load
from tilery.ir.names import Names
from tilery.ir.statements import Allocate, Block, Function, Let, Stmt, Store
from tilery.ir.types import ADDRESS
from tilery.ir.variables import with_body
from tilery.ir.visit import map_children
from tilery.passes.arrays.hoist_list_views import ViewHoister


def lift_stored_arrays(function: Function) -> Function:
    """Lift the views. This must precede `simplify`, after which a view may rely on a check."""
    if not _mixes_arrays(function.body):
        return function
    memory, names = Memory(function), Names(function)
    shapes = {buffer: found.shape for buffer, found in memory.effects.declares.items()}

    def visit(stmt: Any) -> Any:
        if not isinstance(stmt, Stmt) or not _mixes_arrays(stmt):
            return stmt
        if isinstance(stmt, Block) and any(map(_is_new_array, stmt.body)):
            stmt = _Lifter(stmt, memory, names, shapes).lifted(stmt)
        return map_children(stmt, visit)

    return with_body(function, visit(function.body))


def _mixes_arrays(stmt: Stmt) -> bool:
    """Return whether it both makes arrays and takes some from memory."""
    found = effects(stmt)
    is_stored = (x.type == ADDRESS and x.alias_set is not AliasSet.ARRAYS for x in found.reads)
    return any(is_stored) and any(map(_is_new_array, found.declares.values()))


def _is_new_array(stmt: Stmt) -> bool:
    is_array = isinstance(stmt, Allocate) and stmt.buffer.alias_set is AliasSet.ARRAYS
    return is_array and isinstance(stmt, Allocate) and bool(stmt.shape)


class _Lifter(ViewHoister):
    """Hoists out of a block, which runs once. So only what precedes a load can change it."""

    def lifted(self, block: Block) -> Block:
        self._so_far = Effects()
        self._fields: dict[Buffer, Expr] = {}  # These have just been stored.
        body = []
        for stmt in block.body:
            found = effects(stmt)
            self._so_far.writes |= found.writes
            self._so_far.clobbers |= found.clobbers
            if found.writes or found.opaque:
                changed = [x for x in self._fields if self._memory.may_change(found, [x])]
                self._fields = {x: value for x, value in self._fields.items() if x not in changed}
            body.append(new := self.rewritten(stmt))
            is_field = isinstance(new, Store) and new.buffer.alias_set is AliasSet.FIELDS
            if is_field and new.buffer.part and not (new.mask or reads_memory(new.value)):
                self._fields[new.buffer] = new.value
        return replace(block, body=(*self.preheader, *body))

    def rewritten(self, node: Any) -> Any:
        node = super().rewritten(node)
        match node:
            case Let(_, Load(buffer, _, None)) if buffer in self._fields:
                return replace(node, value=self._fields[buffer])
        return node

    def may_have_changed(self, buffer: Buffer) -> bool:
        return self._memory.may_change(self._so_far, [buffer])
