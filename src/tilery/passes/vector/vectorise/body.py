"""Widens statements, so that they run in all lanes at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tilery.analysis.cost import cost
from tilery.ir.build import and_, block, not_
from tilery.ir.expressions import Buffer, Const, Expr, Load, Ramp, Var
from tilery.ir.statements import (
    Allocate,
    Block,
    Check,
    Exit,
    For,
    If,
    Label,
    Labelled,
    Let,
    Stmt,
    Store,
    While,
)
from tilery.ir.types import BOOL
from tilery.ir.visit import map_variables, operands, walk
from tilery.passes.vector.vectorise.divergence import Divergence
from tilery.passes.vector.vectorise.inner_loops import SharedLoop, share_loop
from tilery.passes.vector.vectorise.masks import Mask
from tilery.passes.vector.vectorise.temporaries import Temporaries
from tilery.passes.vector.vectorise.widen import Widener, is_uniform, spread

WORTH_SKIPPING = 30  # Code that costs more is skipped when no lane is active.


class BodyWidener:
    """Each method appends to `out` what the active lanes do for one statement."""

    def __init__(self, divergence: Divergence, sums: Sequence[Buffer], names: Temporaries) -> None:
        self._divergence = divergence
        self._sums = sums  # These cells outlive the body, so inactive lanes must keep their value.
        self._names = names
        # Each enclosing label with partial exits has the lanes that entered, and those still in.
        self._inside: dict[Label, tuple[Expr | None, Buffer]] = {}

    def block(self, body: Block, values: Widener, mask: Mask, done: Label | None = None) -> Block:
        """Return the widened block. In a loop's body, go to `done` once all lanes have left."""
        values = values.scoped()
        out: list[Stmt] = []
        for position, stmt in enumerate(body.body):
            if not mask.nonempty and self._should_test(stmt, values, done):
                if done is None:
                    rest = Block(body.body[position:])
                    out.append(self._if_any(rest, values, mask, stmt))
                    break
                out.append(self._leave_if_none(mask, done, stmt))
                mask = replace(mask, nonempty=True)
            self._statement(out, stmt, values, mask)
            if isinstance(stmt, Exit) and done is None:
                break
            if done or position + 1 < len(body.body):
                mask = self._without_leavers(out, stmt, mask)
        if done and not mask.nonempty:
            out.append(self._leave_if_none(mask, done, body))
        return Block(tuple(out), loc=body.loc)

    def _should_test(self, stmt: Stmt, values: Widener, done: Label | None) -> bool:
        """Return whether to make sure that a lane is active before the statement."""
        if isinstance(stmt, For | While):
            return True
        for node in (stmt, *walk(*operands(stmt))):
            if isinstance(node, Load | Store) and node.indices and not values.varies(*node.indices):
                return True  # It is not masked, and its address may be wrong if no lane wants it.
        if done is None:
            return False
        # Several conditions for leaving a loop share one test.
        return not isinstance(stmt, Let | Allocate) and not self._divergence.partial_exits(stmt)

    def _if_any(self, body: Block, values: Widener, mask: Mask, at: Stmt) -> Stmt:
        return If(mask.any, self.block(body, values, replace(mask, nonempty=True)), loc=at.loc)

    @staticmethod
    def _leave_if_none(mask: Mask, done: Label, at: Stmt) -> Stmt:
        return If(not_(mask.any), block(Exit(done, loc=at.loc)), loc=at.loc)

    def _without_leavers(self, out: list[Stmt], stmt: Stmt, mask: Mask) -> Mask:
        labels = [label for label in self._divergence.partial_exits(stmt) if label in self._inside]
        for label in labels:
            entered, inside = self._inside[label]
            staying = Load(inside) if mask.value is entered else mask.where(Load(inside))
            mask = Mask(mask.width, self._names.let(out, "active", staying, stmt.loc), False)
        return mask

    @staticmethod
    def _with_known_variables(stmt: Stmt, values: Widener) -> Stmt:
        """Drop the source variables that are vectors. A ramp's gives its first lane."""
        if not stmt.variables:
            return stmt
        vectors = {name: v for name, v in values.variables.items() if not isinstance(v, Ramp)}
        lost = replace(values, variables=vectors)
        return map_variables(stmt, lambda value: None if lost.varies(value) else value)

    def _statement(self, out: list[Stmt], stmt: Stmt, values: Widener, mask: Mask) -> None:
        key, stmt = id(stmt), self._with_known_variables(stmt, values)
        match stmt:
            case Block():
                out.append(self._masked(stmt, values, mask))
            case Let():
                self._let(out, replace(stmt, value=values.widen(stmt.value, mask)), values)
            case Allocate():
                out.append(self._allocate(stmt, values))
            case Store():
                out.append(self._store(stmt, values, mask, key in self._divergence.needs_mask))
            case Check():
                out.append(self._check(stmt, values, mask))
            case If():
                self._if(out, stmt, values, mask)
            case For():
                shared = share_loop(out, stmt, values, mask, self._names)
                out.append(self._loop(shared.loop, values, mask, shared))
            case While():
                out.append(self._loop(stmt, values, mask))
            case Labelled():
                self._labelled(out, stmt, values, mask)
            case Exit(label) if key in self._divergence.partial:
                _, inside = self._inside[label]
                out.append(Store(inside, (), and_(Load(inside), not_(mask.lanes)), loc=stmt.loc))
            case Exit():
                out.append(stmt)
            # Only `Free` is left, which small private buffers can do without.

    def _masked(self, body: Block, values: Widener, mask: Mask) -> Stmt:
        if mask.nonempty or cost(body) < WORTH_SKIPPING:
            return self.block(body, values, mask)
        return self._if_any(body, values, mask, body.body[0])

    def _let(self, out: list[Stmt], let: Let, values: Widener) -> None:
        name, value = let.var.name, let.value
        if isinstance(value, Ramp):
            stride = self._names.let(out, "stride", value.stride, let.loc)
            out.append(replace(let, value=value.base))
            values.variables[name] = Ramp(let.var, stride, value.lanes)
        elif is_uniform(value):
            out.append(let)
            values.variables.pop(name, None)
        else:
            values.variables[name] = var = Var(name, type=value.type)
            out.append(replace(let, var=var))

    def _allocate(self, stmt: Allocate, values: Widener) -> Stmt:
        buffer, width = stmt.buffer, values.width
        # Inactive lanes read cells too, and LLVM may do anything with what was never set.
        stmt = replace(stmt, zeroed=stmt.zeroed or not stmt.shape)
        if buffer not in self._divergence.varying:
            return stmt
        if stmt.shape:
            wide = Buffer(buffer.name, buffer.type, buffer.rank + 1)
            order = stmt.order and (*stmt.order, buffer.rank)
            stmt = replace(stmt, shape=(*stmt.shape, Const(width)), order=order)
        else:
            wide = Buffer(buffer.name, buffer.type.with_lanes(width))
        values.buffers[buffer] = wide
        return replace(stmt, buffer=wide, dtype=None)

    def _store(self, stmt: Store, values: Widener, mask: Mask, needs_mask: bool) -> Stmt:
        buffer, indices, is_unmasked = values.element(stmt.buffer, stmt.indices, mask)
        value = values.widen(stmt.value, mask)
        if stmt.buffer in self._divergence.private and stmt.buffer not in values.buffers:
            return replace(stmt, indices=indices, value=value)
        value = spread(value, values.width)
        if is_unmasked and stmt.buffer in values.buffers:
            if needs_mask or stmt.buffer in self._sums:
                value = mask.blend(value, Load(buffer, indices))
            return replace(stmt, buffer=buffer, indices=indices, value=value)
        if is_unmasked:
            indices = (*indices[:-1], spread(indices[-1], values.width))
        return replace(stmt, buffer=buffer, indices=indices, value=value, mask=mask.value)

    @staticmethod
    def _check(stmt: Check, values: Widener, mask: Mask) -> Stmt:
        condition = values.widen(stmt.condition, mask)
        shown = tuple(values.widen(value, mask) for value in stmt.values)
        if not (mask.nonempty and is_uniform(condition, *shown)):
            condition = mask.implies(spread(condition, values.width))
        return replace(stmt, condition=condition, values=shown)

    def _if(self, out: list[Stmt], stmt: If, values: Widener, mask: Mask) -> None:
        condition = values.widen(stmt.condition, mask)
        if is_uniform(condition):
            then, otherwise = (self.block(b, values, mask) for b in (stmt.then, stmt.otherwise))
            out.append(replace(stmt, condition=condition, then=then, otherwise=otherwise))
            return
        condition = self._names.let(out, "holds", condition, stmt.loc)
        for body, taken in (stmt.then, condition), (stmt.otherwise, not_(condition)):
            if body.body:
                if mask.value is not None or taken is not condition:
                    taken = self._names.let(out, "active", mask.where(taken), stmt.loc)
                out.append(self._masked(body, values, Mask(mask.width, taken, nonempty=False)))

    def _labelled(self, out: list[Stmt], stmt: Labelled, values: Widener, mask: Mask) -> None:
        if stmt.label in self._divergence.partial.values():
            inside = Buffer("inside", BOOL.with_lanes(mask.width))
            out += Allocate(inside, loc=stmt.loc), Store(inside, (), mask.lanes, loc=stmt.loc)
            self._inside[stmt.label] = mask.value, inside
        out.append(replace(stmt, body=self.block(stmt.body, values, mask)))
        self._inside.pop(stmt.label, None)

    def _loop(
        self, loop: For | While, values: Widener, mask: Mask, shared: SharedLoop | None = None
    ) -> Stmt:
        """Return the widened loop. It ends with its last lane, so no iteration is empty."""
        top: list[Stmt] = []
        values = values.scoped()
        staying = self._without_leavers(top, loop, mask)
        done = None if staying is mask else Label("no_lane")
        mask = replace(staying, nonempty=True)
        if shared and shared.counter:
            self._let(top, shared.counter, values)
        elif isinstance(loop, For):
            values.variables.pop(loop.var.name, None)
        some: list[Stmt] = []
        partial = mask
        if shared and shared.running:
            running = self._names.let(some, "active", mask.where(shared.running), loop.loc)
            partial = Mask(mask.width, running, nonempty=done is None and not shared.has_gaps)
        body = block(*some, *self.block(loop.body, values, partial, done).body)
        if shared and shared.everyone:
            body = block(If(shared.everyone, self.block(loop.body, values, mask), body))
        loop = replace(loop, body=block(*top, *body.body))
        return Labelled(done, block(loop), loc=loop.loc) if done else loop
