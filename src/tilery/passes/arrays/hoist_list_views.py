"""Treat a list as an array within a loop that does not resize it.

Each access reads the list's header and binds a view of the items. Those statements move out of the
outermost loop that cannot change what they read. So does the view of an array that is an item.

    for i in range(n):                       length = w.header[0]
        length = w.header[0]                 bind items at w.header[2]
        check 0 < length               ->    for i in range(n):
        bind items at w.header[2]                check 0 < length
        y[i] = items[0] * x[i]                   y[i] = items[0] * x[i]

A `for` over a list reads the length again before each step. If that is invariant, it is counted.

    while True:                              for k in range(position, length):
        k = position                             ...
        if length <= k: break          ->
        position = k + 1
        ...

Checks stay where they are, so what is hoisted may run although the program would not have reached
it. That is safe for two reasons. A hoisted load is masked unless its subscript is within the
list's capacity, and every reference within the capacity is either null or alive.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from tilery.analysis.aliasing import Memory
from tilery.analysis.effects import effects
from tilery.ir.build import TRUE, add, all_of, in_range, max_, ne
from tilery.ir.copying import NAMES_A_BUFFER, Copier
from tilery.ir.expressions import (
    AddressOf,
    AliasSet,
    Binary,
    Bitcast,
    Buffer,
    Cast,
    Const,
    Expr,
    Load,
    Op,
    OwnerOf,
    Select,
    Var,
)
from tilery.ir.names import Names
from tilery.ir.statements import Bind, Block, For, Function, If, Let, Stmt, Store, While
from tilery.ir.types import ADDRESS, INDEX
from tilery.ir.variables import with_body
from tilery.ir.visit import map_children, map_variables


def hoist_list_views(function: Function) -> Function:
    """Hoist the views. This must precede `simplify`, after which a view may rely on a check."""
    memory = Memory(function)
    if not any(map(_is_list, memory.effects.declares)):
        return function
    names = Names(function)
    shapes = {buffer: found.shape for buffer, found in memory.effects.declares.items()}

    def visit(stmt: Any, enclosing: Stmt) -> Any:
        if not isinstance(stmt, Stmt) or not stmt.substatements:
            return stmt
        if not any(map(_is_list, effects(stmt).reads)):
            return stmt
        if not isinstance(stmt, For | While):
            return map_children(stmt, lambda child: visit(child, enclosing))
        hoister = ViewHoister(stmt, memory, names, shapes)
        loop = map_children(stmt, hoister.rewritten)
        after: list[Stmt] = []
        if isinstance(loop, While):
            loop, after = hoister.counted(loop, enclosing) or (loop, [])
        inner = map_children(loop, lambda child: visit(child, loop))
        return Block((*hoister.preheader, inner, *after), loc=stmt.loc)

    return with_body(function, visit(function.body, function.body))


def _is_list(buffer: Buffer) -> bool:
    return buffer.alias_set not in (AliasSet.ARRAYS, AliasSet.TEXT)


class _Variant(Exception):
    """An expression may change from one iteration to the next."""


class ViewHoister:
    """Hoists out of one loop. The rest of the loop is kept, and uses what has been hoisted."""

    def __init__(
        self,
        loop: Stmt,
        memory: Memory,
        names: Names,
        shapes: dict[Buffer, tuple[Expr, ...]],
    ) -> None:
        self.preheader: list[Stmt] = []
        self._loop, self._memory, self._names = loop, memory, names
        self._shapes = shapes  # Those of the views that move are updated.
        self._inside = effects(loop)
        self._lets: dict[str, Expr] = {}  # These are the loop's own.
        self._closed: dict[str, Expr | None] = {}  # These are their values ahead of the loop.
        self._named: dict[Expr, Var] = {}  # These are the lets of the preheader.
        self._loaded: set[Expr] = set()  # These of its variables are read from a list.
        self._views: dict[object, Bind] = {}  # The key is the memory that a view describes.
        self._moved: dict[Buffer, Bind] = {}

    def rewritten(self, node: Any) -> Any:
        """Return a part of the loop without what can be hoisted from it."""
        if isinstance(node, (Var, Const)):
            return node
        node = map_variables(node, self.rewritten).map_children(self.rewritten)
        match node:
            case Let(var, value):
                self._lets[var.name] = value
                self._closed.pop(var.name, None)
                reads_list = isinstance(value, Load) and _is_list(value.buffer)
                if reads_list and (hoisted := self._invariant(var)):
                    return replace(node, value=hoisted)
            case Bind() if self._hoist_view(node):
                return Block()
            case _ if isinstance(node, NAMES_A_BUFFER) and node.buffer in self._moved:
                return replace(node, buffer=self._moved[node.buffer].buffer)
        return node

    def _hoist_view(self, view: Bind) -> bool:
        buffer = view.buffer
        if not buffer.rank:  # It has no extent with which to say that it does not exist.
            return False
        if not (_is_list(buffer) or self._is_item(view)):
            return False
        try:
            address = self._name(self._close(view.address))
            closed = map_children(view, lambda operand: self._name(self._close(operand)))
        except _Variant:
            return False
        key = buffer.alias_set, buffer.part, buffer.type, closed.children
        if key not in self._views:
            first, *others = closed.shape
            if buffer.alias_set is AliasSet.FIELDS:
                address = Bitcast(closed.owner, type=ADDRESS)
            if first not in self._loaded:  # Otherwise it is 0 wherever the address is null.
                first = self._name(Select(ne(Cast(address, type=INDEX), 0), first, Const(0)))
            self._views[key] = closed = replace(closed, shape=(first, *others), variables=())
            self._shapes[buffer] = closed.shape
            self.preheader.append(closed)
        self._moved[buffer] = self._views[key]
        return True

    def _is_item(self, view: Bind) -> bool:
        address = self._lets.get(view.address.name) if isinstance(view.address, Var) else None
        return isinstance(address, Load) and _is_list(address.buffer)

    def _invariant(self, value: Expr) -> Expr | None:
        """Return a variable or a constant that has the same value ahead of the loop, or None."""
        try:
            return self._name(self._close(value))
        except _Variant:
            return None

    def _close(self, value: Any) -> Any:
        if isinstance(value, Var):
            return self._close_variable(value) if value.name in self._inside.binds else value
        if isinstance(value, Load | AddressOf | OwnerOf):
            if value.buffer in self._inside.declares and value.buffer not in self._moved:
                raise _Variant
            if isinstance(value, Load):
                return self._close_load(value)
        return map_children(value, self._close)

    def _close_variable(self, var: Var) -> Expr:
        if var.name not in self._closed:
            value = self._lets.get(var.name)
            self._closed[var.name] = value and self._invariant(value)
        if not (closed := self._closed[var.name]):
            raise _Variant
        return closed

    def _close_load(self, load: Load) -> Expr:
        buffer, memory = load.buffer, self._memory
        is_cell = not buffer.rank and buffer in memory.private
        if not (is_cell or _is_list(buffer)) or load.mask:
            raise _Variant
        if self.may_have_changed(buffer):
            raise _Variant
        shape = self._shapes[buffer]
        indices = tuple(self._name(self._close(index)) for index in load.indices)
        mask = all_of(map(_is_within, indices, shape))
        return self._name(Load(buffer, indices, None if mask == TRUE else mask))

    def may_have_changed(self, buffer: Buffer) -> bool:
        """Return whether a load at hand may see other contents than one ahead of the code."""
        return self._memory.may_change(self._inside, [buffer])

    def _name(self, value: Expr) -> Expr:
        if isinstance(value, Var | Const):
            return value
        if value not in self._named:
            self._named[value] = var = self._names.fresh("t", value.type)
            self.preheader.append(Let(var, value, loc=self._loop.loc))
            if isinstance(value, Load) and _is_list(value.buffer):
                self._loaded.add(var)
        return self._named[value]

    def counted(self, loop: While, enclosing: Stmt) -> tuple[For, list[Stmt]] | None:
        """Return a `For` for a loop over a list, and the code that then leaves it."""
        body = loop.body.body
        at = next((i for i, stmt in enumerate(body) if effects(stmt).jumps), len(body))
        match body[at : at + 2]:
            case (
                If(Binary(Op.LE, bound, Var() as k), leave, Block(())),
                Store(cell, (), step),
            ) if step == add(k, 1) and self._lets.get(k.name) == Load(cell):
                pass
            case _:
                return None
        # Nothing else reads the position, and each run of the loop has a new one.
        is_private = cell in self._memory.cells and len(self._memory.effects.reads[cell]) == 1
        is_counter = cell in effects(enclosing).declares and len(self._inside.writes[cell]) == 1
        if not (is_private and is_counter) or effects(leave).falls_through:
            return None
        if not (stop := self._invariant(bound)) or isinstance(stop, Const):
            return None

        def head(position: Expr) -> list[Stmt]:
            return [
                replace(stmt, value=position) if isinstance(stmt, Let) and stmt.var == k else stmt
                for stmt in body[:at]
            ]

        start, counter = self._name(Load(cell)), self._names.fresh(k.name)
        steps = Block((*head(counter), *body[at + 2 :]), loc=loop.body.loc)
        counted = For(counter, start, stop, steps, id=loop.id, loc=loop.loc)
        last = Block((*head(max_(start, stop)), *leave.body))
        return replace(counted, variables=loop.variables), [Copier(self._names).copy(last)]


def _is_within(index: Expr, extent: Expr) -> Expr:
    if isinstance(index, Const) and isinstance(extent, Const) and 0 <= index.value < extent.value:
        return TRUE
    return in_range(index, extent)
