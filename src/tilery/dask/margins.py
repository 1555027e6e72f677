"""Interprets a function on facts, to learn how far the errors at a chunk's ends spread inwards."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from operator import or_
from typing import NoReturn

from tilery.analysis.effects import effects
from tilery.dask.facts import Anchor, Fact, Storage, Validity, data, exactly, unknowable
from tilery.dask.operators import Operators, both, negation
from tilery.errors import CompileError
from tilery.ir import expressions as e
from tilery.ir import statements as s
from tilery.ir.expressions import Op, UnaryOp
from tilery.ir.types import INDEX
from tilery.ir.visit import children

MAX_STATEMENTS = 200_000  # The count is over all repetitions.
MAX_OPEN_ROUNDS = 50  # This limits a loop whose length is unknown.

_ZERO = exactly(0)
_CARRIED = "a value that one iteration along the axis hands to the next"


class _Returned(Exception):
    """The function has certainly ended."""


class Margins:
    def __init__(self, function: s.Function, arguments: Sequence[Fact], axis: int | None) -> None:
        self.operators = Operators()
        # Element j of an array that is cut is correct if `left <= j < N - right`.
        self.margins: dict[Storage, tuple[float, float]] = {}
        self.written: set[Storage] = set()
        self.returned: list[list[Fact]] = []
        self._axis = axis
        self._escapes = effects(function.body).escapes
        self._variables = {p.name: fact for p, fact in zip(function.params, arguments, strict=True)}
        self._storages: dict[e.Buffer, Storage] = {}
        self._contents: dict[Storage, Fact] = {}  # These describe the other arrays, and cells.
        # In this context a store replaces the contents.
        self._certain_at: dict[Storage, object] = {}
        self._branches: list[Validity] = []
        self._jumps: dict[s.Label | None, Validity] = {}  # These may have been taken.
        # These are the offsets of the accesses in a loop along the axis.
        self._touched: dict[Storage, set[tuple[float, float, bool]]] | None = None
        self._budget = MAX_STATEMENTS
        self._loc = function.loc
        try:
            self._block(function.body)
        except _Returned:
            return

    def margin(self, storage: Storage) -> tuple[float, float]:
        assert storage.axis is not None
        return self.margins.get(storage, (0, -storage.shape[storage.axis].low))

    def _refuse(self, why: str) -> NoReturn:
        raise CompileError(
            f"no halo is enough along axis {self._axis}: the result depends on {why}",
            self._loc,
            f"Keep that axis in one chunk: array.rechunk({{{self._axis}: -1}}).",
        )

    @property
    def _control(self) -> Validity:
        return reduce(or_, [*self._branches, *self._jumps.values()], Validity())

    @property
    def _context(self) -> object:
        return len(self._branches), len(self._jumps)

    @contextmanager
    def _maybe(self, needs: Validity) -> Iterator[None]:
        self._branches.append(needs)
        yield
        self._branches.pop()

    def _block(self, block: s.Block) -> None:
        for stmt in block.body:
            self._loc = stmt.loc or self._loc
            self._budget -= 1
            if self._budget < 0:
                self._refuse("more steps than can be followed")
            self._statement(stmt)
        for stmt in block.body:
            if isinstance(stmt, s.Allocate) and stmt.buffer not in self._escapes:
                self.margins.pop(storage := self._storages[stmt.buffer], None)
                self._contents.pop(storage, None)

    def _statement(self, stmt: s.Stmt) -> None:
        match stmt:
            case s.Let(var, value):
                self._variables[var.name] = self._fact(value)
            case s.Block():
                self._block(stmt)
            case s.Allocate(buffer, shape, zeroed=zeroed):
                self._storages[buffer] = storage = self._allocate(shape)
                self._certain_at[storage] = self._context
                if zeroed and storage.axis is None:
                    self._contents[storage] = _ZERO
            case s.Bind():
                self._bind(stmt)
            case s.Store(buffer, indices, value) if buffer.type.kind != "owner":
                self._store(self._storages[buffer], self._facts(indices), self._fact(value))
            case s.If(condition, then, otherwise):
                truth = self._fact(condition)
                if truth.constant is not None and truth.needs == Validity():
                    self._block(then if truth.constant else otherwise)
                else:
                    with self._maybe(truth.needs):
                        self._block(then)
                        self._block(otherwise)
            case s.For():
                self._for(stmt)
            case s.While(body):
                with self._maybe(Validity()):
                    self._repeat(body, math.inf)
            case s.Labelled(label, body):
                self._block(body)
                self._jumps.pop(label, None)
            case s.Exit(label):
                self._jumps[label] = self._control
            case s.Return(values):
                self.returned.append([fact.needing(self._control) for fact in self._facts(values)])
                if not self._branches and not self._jumps:
                    raise _Returned
                self._jumps[None] = self._control
            case s.Call():
                self._refuse("a recursive call or a random number")

    def _allocate(self, shape: Sequence[e.Expr]) -> Storage:
        extents = self._facts(shape)
        cut = [extent for extent in extents if extent.n]
        if len(cut) > 1:
            self._refuse("an array that has the axis twice")
        if cut and (cut[0] - Fact(0, 0, n=1)).constant is None:
            self._refuse("an array whose length is not that of the axis plus a constant")
        return Storage(tuple(extents))

    def _bind(self, stmt: s.Bind) -> None:
        storage, view = self._fact(stmt.address).storage, Storage(tuple(self._facts(stmt.shape)))
        repeats = view.axis is not None and self._fact(stmt.strides[view.axis]).constant == 0
        if not storage or storage.axis != view.axis or repeats:
            self._refuse("a reshaped view, or an array that is chosen at run time")
        self._storages[stmt.buffer] = storage

    def _for(self, loop: s.For) -> None:
        start, stop = self._facts((loop.start, loop.stop))
        span, needs = stop - start, start.needs | stop.needs
        if (start.anchor, stop.anchor) == (Anchor.START, Anchor.END):
            self._along_the_axis(loop, start, stop)
            return
        if span.p or span.n:
            self._refuse("a loop over a part of the axis that is not of a fixed length")
        self._variables[loop.var.name] = Fact(start.low, stop.high - 1, start.p, start.n, needs)
        trips = span.high / loop.step
        if span.constant is not None and needs == Validity():
            self._repeat(loop.body, trips)
        else:
            with self._maybe(needs):
                self._repeat(loop.body, trips)

    def _repeat(self, body: s.Block, trips: float) -> None:
        """Run a body until nothing changes. Numbers that go on changing become unbounded."""
        rounds = 0
        while rounds < trips:
            margins, contents, jumps = (
                self.margins.copy(),
                self._contents.copy(),
                self._jumps.copy(),
            )
            self._block(body)
            rounds += 1
            for storage, old in contents.items() if rounds > 1 else ():
                new = self._contents[storage]
                if not new.storage and (new.low < old.low or new.high > old.high):
                    self._contents[storage] = replace(new, low=-math.inf, high=math.inf)
            if (margins, contents, jumps) == (self.margins, self._contents, self._jumps):
                return
            if trips == math.inf and rounds > MAX_OPEN_ROUNDS:
                self._refuse("more neighbours with each turn of a loop whose length is unknown")

    def _along_the_axis(self, loop: s.For, start: Fact, stop: Fact) -> None:
        found = effects(loop.body)
        if self._touched is not None:
            self._refuse("every pair of positions along the axis")
        if loop.step != 1:
            self._refuse("a loop that takes steps along the axis")
        if found.jumps:
            self._refuse("where a loop along the axis ends early")
        self._variables[loop.var.name] = Fact(0, 0, p=1)
        self.operators.positions = start.low, stop.high
        outer = [self._storages[buffer] for buffer in found.writes if buffer not in found.declares]
        carried = {storage: unknowable(_CARRIED) for storage in outer if storage.axis is None}
        self._touched = {}
        with self._maybe(
            Validity(Anchor.POSITION, start.high, -stop.low) | start.needs | stop.needs
        ):
            self._contents |= carried
            before = self._certain_at.copy() if carried else self._certain_at
            self._certain_at |= dict.fromkeys(carried, self._context)
            self._block(loop.body)
        self._certain_at = before
        self._contents |= carried
        self._touched = None

    def _touch(self, storage: Storage, index: Fact, *, write: bool) -> None:
        """Record an access. Raise CompileError for a subscript that chunks cannot serve."""
        if index.needs.never:
            self._refuse(index.needs.never)
        if not index.anchor or math.isinf(index.high - index.low):
            self._refuse("a subscript that may lie anywhere along the axis")
        if index.anchor is not Anchor.POSITION:
            self.operators.assume_extent(max(index.high + 1, -index.low))
        elif self._touched is not None:
            touched = self._touched.setdefault(storage, set())
            touched.add((index.low, index.high, write))
            offsets = {offset for low, high, _ in touched for offset in (low, high)}
            if len(offsets) > 1 and len({is_write for *_, is_write in touched}) > 1:
                self._refuse(_CARRIED)

    def _load(self, storage: Storage, indices: list[Fact]) -> Fact:
        if storage.axis is None:
            if any(index.p or index.n for index in indices):
                return unknowable("an array that is read along the axis, but is not cut with it")
            held = self._contents.get(storage, Fact())
            return held.needing(data(*indices).needs)
        index = indices.pop(storage.axis)
        self._touch(storage, index, write=False)
        left, right = self.margin(storage)
        needs = Validity(index.anchor, left - index.low, right + index.high)
        return data(*indices).needing(needs | index.needs)

    def _store(self, storage: Storage, indices: list[Fact], value: Fact) -> None:
        self.written.add(storage)
        if storage.axis is None:
            value = value.needing(self._control | data(*indices).needs)
            replaces = not indices and self._certain_at.get(storage) == self._context
            old = self._contents.get(storage, value if storage in self._certain_at else Fact())
            self._contents[storage] = value if replaces else old.join(value)
            return
        index = indices.pop(storage.axis)
        self._touch(storage, index, write=True)
        needs = data(value, *indices).needs | index.needs | self._control | Validity(index.anchor)
        if needs.never:
            self._refuse(needs.never)
        left, right = self.margin(storage)
        left = max(left, index.high + (1 if index.anchor is Anchor.START else needs.left))
        right = max(right, (0 if index.anchor is Anchor.END else needs.right) - index.low)
        if math.inf in (left, right):
            self._refuse("a comparison of the position with a number that is not known")
        self.margins[storage] = left, right

    def _facts(self, nodes: Sequence[e.Expr]) -> list[Fact]:
        return [self._fact(node) for node in nodes]

    def _fact(self, node: e.Expr) -> Fact:
        if isinstance(node, e.Var):
            return self._variables[node.name]
        operands = [self._fact(child) for child in children(node) if isinstance(child, e.Expr)]
        is_bool = node.type.kind == "bool"
        match node:
            case e.Const(int(value)) if not node.type.is_float:
                return exactly(value)
            case e.Load(buffer):
                return self._load(self._storages[buffer], operands)
            case e.ThreadCount():
                return unknowable("the number of threads")
            case e.AddressOf(buffer):
                return Fact(storage=self._storages[buffer])
            case e.Binary(Op.AND) if is_bool:
                return both(*operands)
            case e.Binary(Op.OR) if is_bool:
                return negation(both(*map(negation, operands)))
            case e.Unary(UnaryOp.NOT) if is_bool:
                return negation(*operands)
            case e.Unary(UnaryOp.NEG) if node.type == INDEX:
                return -operands[0]
            case e.Binary(op, a) if a.type == INDEX:
                return self.operators.binary(op, *operands)
            case e.Cast(value) if node.type == INDEX and value.type.kind == "int":
                return operands[0]
            case e.Select():
                truth, then, otherwise = operands
                if truth.constant is None:
                    return then.join(otherwise).needing(truth.needs)
                return (then if truth.constant else otherwise).needing(truth.needs)
        return data(*operands)
