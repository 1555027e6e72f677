"""Emits expressions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

from tilery.abi.native.language import OFFSETS, WORD
from tilery.analysis.effects import effects
from tilery.backends.llvm import arithmetic, foreign, masks
from tilery.backends.llvm.access import BufferLayout, LaneIndex, MemoryOperation, lane_numbers
from tilery.backends.llvm.ssa import SsaValue, constant, memory_type, register_type, vector_of, word
from tilery.backends.llvm.writer import FunctionWriter
from tilery.errors import InternalError
from tilery.ir import expressions as e
from tilery.ir.expressions import Op, UnaryOp
from tilery.ir.scope import Scope
from tilery.ir.statements import Block, Store
from tilery.ir.types import INDEX, OWNER, Type
from tilery.targets.cpu import Cpu

THREAD = SsaValue("ptr", "%thread")


class Term(NamedTuple):
    """A value, with what is known of how it was made. That knowledge outlasts a `Let`."""

    value: SsaValue
    ramp: LaneIndex | None = None  # It is set for an index vector whose lanes are evenly spaced.
    factors: tuple[SsaValue, SsaValue] | None = None  # They are set for a relaxed product.
    wide: SsaValue | None = None  # It is set for a mask, as `masks.py` explains.


def fused_multiply_add(b: FunctionWriter, op: Op, type_: Type, x: Term, y: Term) -> SsaValue:
    """Emit an FMA. Were that left to LLVM, copies of a statement might round differently."""

    def signed(value: SsaValue) -> SsaValue:
        return arithmetic.unary(b, UnaryOp.NEG, type_, value) if op is Op.SUB else value

    if y.factors:
        return b.intrinsic("fma", signed(y.factors[0]), y.factors[1], x.value)
    assert x.factors
    return b.intrinsic("fma", *x.factors, signed(y.value))


@lru_cache(1024)
def _constant(node: e.Const) -> SsaValue:
    return constant(node.value, node.type)


class Expressions:
    """Emits the expressions of one function, and knows its variables and buffers."""

    def __init__(
        self, b: FunctionWriter, cpu: Cpu, mask_widths: dict[int, int], pairs: set[e.Buffer]
    ) -> None:
        self._b = b
        self._cpu = cpu
        self._mask_widths = mask_widths
        self._pairs = pairs  # These buffers have rows of two elements.
        self.variables: Scope[str, Term] = Scope()
        self.buffers: Scope[e.Buffer, BufferLayout] = Scope()
        self._invariant_cells: Scope[e.Buffer, SsaValue] = Scope()

    @contextmanager
    def invariant_cells(self, loop_body: Block) -> Iterator[None]:
        """Load here the cells that a loop only reads, so that what uses them can be hoisted."""
        found, known = effects(loop_body), self._invariant_cells
        with known.nested():
            for buffer in found.reads:
                if buffer.rank or buffer in found.writes or buffer in found.declares:
                    continue
                if self.buffers[buffer].is_register and buffer.type != OWNER:
                    known[buffer] = self._cell(buffer)
            yield

    def _cell(self, buffer: e.Buffer) -> SsaValue:
        known = self._invariant_cells.get(buffer)
        return known or self._b.load(self.cell_type(buffer.type), self.buffers[buffer].address)

    def value(self, node: e.Expr) -> SsaValue:
        return self.term(node).value

    def values(self, nodes: tuple[e.Expr, ...]) -> list[SsaValue]:
        return [self.term(node).value for node in nodes]

    def mask(self, node: e.Expr | None) -> SsaValue | None:
        return self.value(node) if node else None

    def access(self, buffer: e.Buffer, indices: tuple[e.Expr, ...]) -> MemoryOperation:
        places = [self._index(index) for index in indices]
        return MemoryOperation(self._b, self._cpu, self.buffers[buffer], places, buffer.type)

    def cell_type(self, type_: Type) -> str:
        """Return LLVM's type for a cell, which holds a mask in its wide form if there is one."""
        bits = self._mask_width(type_)
        return vector_of(f"i{bits}", type_.lanes) if bits else register_type(type_)

    def _whole_rows(self, buffer: e.Buffer, indices: tuple[e.Expr, ...]) -> MemoryOperation | None:
        """Return an access of both elements of each lane's row, if all those lie end to end."""
        b, memory = self._b, self.buffers[buffer]
        if buffer not in self._pairs or memory.strides[-1].literal != buffer.type.size:
            return None
        row, step = [self._index(index) for index in indices[:-1]], word(0)
        for index, stride in zip(row, memory.strides, strict=False):
            step = b.add(step, b.mul(index.step, stride))
        if step.literal != 2 * buffer.type.size or any(index.base.lanes > 1 for index in row):
            return None
        places = [*(LaneIndex(index.base) for index in row), LaneIndex(word(0), word(1))]
        return MemoryOperation(b, self._cpu, memory, places, buffer.type)

    def _mask_of_halves(self, node: e.Expr | None) -> SsaValue | None:
        mask = self.mask(node)
        return mask and self._b.shuffle(mask, mask, [n // 2 for n in range(2 * mask.lanes)])

    def _load(self, node: e.Load) -> SsaValue:
        lanes, half = node.type.lanes, node.indices[-1] if node.indices else None
        may_widen = lanes > 1 and (self._cpu.fast_masks or not node.mask)
        if (
            may_widen
            and isinstance(half, e.Const)
            and half.value in (0, 1)
            and (rows := self._whole_rows(node.buffer, node.indices))
        ):
            both = rows.load(node.type.with_lanes(2 * lanes), self._mask_of_halves(node.mask))
            return self._b.shuffle(both, both, range(int(half.value), 2 * lanes, 2))
        return self.access(node.buffer, node.indices).load(node.type, self.mask(node.mask))

    def store_halves(self, first: Store, second: Store) -> bool:
        """Emit one store for two that `are_halves`, and return True, if their rows are adjacent."""
        if not (rows := self._whole_rows(first.buffer, first.indices)):
            return False
        lanes = first.value.type.lanes
        picks = [half * lanes + lane for lane in range(lanes) for half in (0, 1)]
        both = self._b.shuffle(self.value(first.value), self.value(second.value), picks)
        rows.store(first.value.type.with_lanes(2 * lanes), both, self._mask_of_halves(first.mask))
        return True

    def store(self, stmt: Store) -> None:
        b, memory, type_ = self._b, self.buffers[stmt.buffer], stmt.value.type
        term, mask = self.term(stmt.value), self.mask(stmt.mask)
        if not memory.is_register:
            self.access(stmt.buffer, stmt.indices).store(type_, term.value, mask)
            return
        value = self._wide(term, type_) if self._mask_width(type_) else term.value
        kept = b.select(mask, value, b.load(value.type, memory.address)) if mask else value
        b.store(kept, memory.address)

    def call_field(self, name: str) -> SsaValue:
        """Return the address of a field of the run-time library's `Invocation`."""
        b = self._b
        return b.offset(b.load("ptr", b.offset(THREAD, OFFSETS["call"])), OFFSETS[name])

    def term(self, node: e.Expr) -> Term:
        if isinstance(node, e.Var):
            return self.variables[node.name]
        b, lanes = self._b, node.type.lanes
        is_index = lanes > 1 and node.type.scalar == INDEX
        match node:
            case e.Const():
                ramp = LaneIndex(word(int(node.value))) if is_index else None
                return Term(_constant(node), ramp)
            case e.Binary() if node.type.kind != "bool":
                return self._binary(node, self.term(node.a), self.term(node.b))
            case e.Load(buffer, _, mask) if self.buffers[buffer].is_register:
                value = self._cell(buffer)
                if mask:
                    value = b.select(
                        self.value(mask), value, SsaValue(value.type, "zeroinitializer")
                    )
                return self._mask_term(value) if self._mask_width(node.type) else Term(value)
            case e.Binary(Op.AND | Op.OR | Op.XOR as op, x, y) if self._mask_width(node.type):
                wide = [self._wide(self.term(operand), node.type) for operand in (x, y)]
                return self._mask_term(arithmetic.binary(b, op, node.type, *wide))
            case e.Unary(UnaryOp.NOT, x) if self._mask_width(node.type):
                return self.term(e.Binary(Op.XOR, x, e.Const(1, type=node.type)))
            case e.Binary(Op.EQ | Op.NE, e.Binary(Op.MOD, x, y), e.Const(0)) if (
                x.type.kind == "int" and lanes == 1 and not isinstance(y, e.Const)
            ):
                remainder = arithmetic.truncated_remainder(b, self.value(x), self.value(y))
                return self._binary(node, Term(remainder), self.term(node.b))
            case e.Binary():
                return self._binary(node, self.term(node.a), self.term(node.b))
            case e.Broadcast(operand):
                scalar = self.value(operand)
                return Term(b.splat(scalar, lanes), LaneIndex(scalar) if is_index else None)
            case e.Ramp(base, stride):
                ramp = LaneIndex(self.value(base), self.value(stride))
                return Term(self._ramp(ramp, node.type), ramp if is_index else None)
            case e.Unary(UnaryOp.NEG, operand) if is_index:
                return self.term(e.Binary(Op.SUB, e.Const(0, type=node.type), operand))
        return Term(self._plain(node))

    def _index(self, node: e.Expr) -> LaneIndex:
        if isinstance(node, e.Ramp) and node.lanes > 1:  # The vector itself is not needed.
            return LaneIndex(self.value(node.base), self.value(node.stride))
        match node:
            case e.Select(e.Var() as is_stretched, e.Const(0), e.Var() as i) if i.type == INDEX:
                # This is a broadcast. A step of 0 or 1 is cheaper than a test in each iteration.
                b, test = self._b, self.value(is_stretched)
                if b.is_invariant(test):
                    step = b.opaque(b.select(test, word(0), word(1)), may_move=True)
                    return LaneIndex(b.mul(self.value(i), step))
        term = self.term(node)
        return term.ramp or LaneIndex(term.value)

    def _mask_width(self, type_: Type) -> int:
        return self._mask_widths.get(type_.lanes, 0) if type_.kind == "bool" else 0

    def _wide(self, mask: Term, type_: Type) -> SsaValue:
        return mask.wide or masks.widen(self._b, mask.value, self._mask_width(type_))

    def _mask_term(self, wide: SsaValue) -> Term:
        return Term(masks.narrow(self._b, wide), wide=wide)

    def _plain(self, node: e.Expr) -> SsaValue:
        b = self._b
        match node:
            case e.Load():
                return self._load(node)
            case e.Unary(op, operand):
                return arithmetic.unary(b, op, node.type, self.value(operand))
            case e.Select(condition, then, otherwise):
                # Without the mark, LLVM may turn it back into a branch.
                mark = f", !unpredictable {b.module.metadata('')}"
                return b.select(
                    self.value(condition), self.value(then), self.value(otherwise), mark
                )
            case e.Cast(operand):
                return arithmetic.cast(b, self.value(operand), operand.type, node.type)
            case e.Bitcast(operand):
                return self._bitcast(self.value(operand), operand.type, node.type)
            case e.Math(name, args):
                return arithmetic.math_call(b, name, self.values(args))
            case e.SnippetValue(snippet, args, number):
                return foreign.snippet_value(b, snippet, self.values(args), number)
            case e.AddressOf(buffer):
                return self.buffers[buffer].address
            case e.OwnerOf(buffer):
                return self.buffers[buffer].owner
            case e.Literal(data):
                return b.offset(b.module.literal(bytes(WORD) + data), WORD)
            case e.ThreadCount():
                return b.load("i64", self.call_field("threads"))
            case e.Shuffle(first, second, picks):
                return b.shuffle(self.value(first), self.value(second), picks)
            case e.MaskBits(operand):
                return b.convert("zext", arithmetic.mask_bits(b, self.value(operand)), "i64")
            case e.Reduce(op, operand):
                return arithmetic.reduce(b, op, node.type, self.value(operand))
        raise InternalError(f"no code for {type(node).__name__}")

    def _binary(self, node: e.Binary, x: Term, y: Term) -> Term:
        b, op, type_ = self._b, node.op, node.a.type
        if node.relaxed and self._cpu.fma and op in (Op.ADD, Op.SUB) and (x.factors or y.factors):
            return Term(fused_multiply_add(b, op, type_, x, y))
        value = arithmetic.binary(b, op, type_, x.value, y.value)
        if node.relaxed and op is Op.MUL and type_.is_float and type_.bits > 16:
            return Term(value, factors=(x.value, y.value))
        return Term(value, self._combine_ramps(op, x.ramp, y.ramp) if x.ramp and y.ramp else None)

    def _combine_ramps(self, op: Op, x: LaneIndex, y: LaneIndex) -> LaneIndex | None:
        b = self._b
        if op is Op.SUB:
            op, y = Op.ADD, LaneIndex(*(b.mul(part, word(-1)) for part in y))
        if op is Op.ADD:
            return LaneIndex(b.add(x.base, y.base), b.add(x.step, y.step))
        if op is Op.MUL and 0 in (x.step.literal, y.step.literal):
            step = b.add(b.mul(x.step, y.base), b.mul(y.step, x.base))
            return LaneIndex(b.mul(x.base, y.base), step)
        if x.step.literal == y.step.literal == 0 and op not in e.PREDICATES:
            return LaneIndex(arithmetic.binary(b, op, INDEX, x.base, y.base))
        return None

    def _ramp(self, ramp: LaneIndex, type_: Type) -> SsaValue:
        b = self._b
        base, step = (b.splat(part, type_.lanes) for part in ramp)
        if type_.lanes == 1:
            return base
        counting = Type("int", type_.bits, type_.lanes)
        numbers = lane_numbers(f"i{type_.bits}", type_.lanes)
        steps = arithmetic.binary(
            b, Op.MUL, type_, arithmetic.cast(b, numbers, counting, type_), step
        )
        return arithmetic.binary(b, Op.ADD, type_, base, steps)

    def _bitcast(self, value: SsaValue, source: Type, target: Type) -> SsaValue:
        b = self._b
        bits = b.convert("bitcast", arithmetic.to_memory(b, value, source), memory_type(target))
        return arithmetic.from_memory(b, bits, target)
