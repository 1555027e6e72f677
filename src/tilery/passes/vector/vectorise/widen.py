"""Widens expressions, so that they are computed in all lanes at once.

A uniform value stays scalar, an index that is affine in the lane is a `Ramp`, and anything else
is a vector.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from tilery.analysis.integers.linear import Linear, constant_multiple
from tilery.ir.build import cast, const, lt, min_, select, sub
from tilery.ir.expressions import (
    Binary,
    Bitcast,
    Broadcast,
    Buffer,
    Cast,
    Const,
    Expr,
    Load,
    Op,
    Ramp,
    Select,
    Unary,
    UnaryOp,
    Var,
)
from tilery.ir.types import INDEX, UINT64, Type
from tilery.ir.visit import map_children
from tilery.passes.vector.vectorise.divergence import varies
from tilery.passes.vector.vectorise.masks import Mask

_COMPARISONS = (Op.LT, Op.LE, Op.EQ, Op.NE)


def is_uniform(*values: Expr) -> bool:
    return all(value.type.lanes == 1 for value in values)


def lane_numbers(width: int, type_: Type = INDEX) -> Ramp:
    return Ramp(const(0, type_), const(1, type_), width)


def spread(value: Expr, width: int) -> Expr:
    """Return the value as a vector, whether it is one already or not."""
    if not is_uniform(value):
        return value
    if isinstance(value, Const):
        return Const(value.value, type=value.type.with_lanes(width))
    return Broadcast(value, width, loc=value.loc)


def _base_and_stride(value: Expr) -> tuple[Expr, Expr] | None:
    if isinstance(value, Ramp):
        return value.base, value.stride
    return (value, Const(0)) if is_uniform(value) else None


def _folded(index: Expr) -> Expr:
    return Linear.of(index).expr()


@dataclass(frozen=True)
class Widener:
    width: int
    lane_type: Type  # It is the narrowest integer that is worth counting lanes in.
    counter: Ramp
    variables: dict[str, Expr]  # These are the varying ones that are in scope.
    buffers: dict[Buffer, Buffer]  # Each lane has its own copy of these.

    def scoped(self) -> Widener:
        return replace(self, variables=dict(self.variables))

    def varies(self, *values: Expr) -> bool:
        return varies(values, self.variables, self.buffers)

    def vector(self, value: Expr, mask: Mask) -> Expr:
        return spread(self.widen(value, mask), self.width)

    def widen(self, value: Expr, mask: Mask) -> Expr:
        match value:
            case Var(name):
                return self.variables.get(name, value)
            case Load():
                return self._load(value, mask)
        parts: list[Expr] = []

        def widen_part(part: Expr) -> Expr:
            parts.append(self.widen(part, mask))
            return parts[-1]

        # The operands have mixed widths, which are evened out below.
        mixed = map_children(value, widen_part)
        return mixed if is_uniform(*parts) else self.combine(mixed)

    def combine(self, mixed: Expr) -> Expr:
        """Widen an operation whose operands are widened already, and are not all uniform."""
        if special := self._ramp(mixed) or self._counter_comparison(mixed):
            return special
        match mixed:
            case Cast() | Bitcast():
                return replace(mixed, type=mixed.type.with_lanes(self.width))
            case Select(condition, then, otherwise):
                sides = spread(then, self.width), spread(otherwise, self.width)
                return Select(condition, *sides, loc=mixed.loc)
        return map_children(mixed, lambda part: spread(part, self.width))

    def element(
        self, buffer: Buffer, indices: tuple[Expr, ...], mask: Mask
    ) -> tuple[Buffer, tuple[Expr, ...], bool]:
        """Return where each lane's element lies, and whether inactive lanes may touch theirs."""
        indices = tuple(self.widen(index, mask) for index in indices)
        is_unmasked = is_uniform(*indices)
        if buffer in self.buffers:
            buffer = self.buffers[buffer]
            indices += (lane_numbers(self.width),) if indices else ()
        return buffer, indices, is_unmasked

    def _load(self, load: Load, mask: Mask) -> Expr:
        buffer, indices, is_unmasked = self.element(load.buffer, load.indices, mask)
        return Load(buffer, indices, None if is_unmasked else mask.value, loc=load.loc)

    def _ramp(self, mixed: Expr) -> Ramp | None:
        match mixed:
            case Unary(UnaryOp.NEG, Ramp() as ramp):
                return self._ramp(Binary(Op.SUB, Const(0), ramp))
            case Binary(Op.ADD | Op.SUB as op, a, b):
                if (x := _base_and_stride(a)) and (y := _base_and_stride(b)):
                    base, stride = (Binary(op, *pair) for pair in zip(x, y, strict=True))
                    return Ramp(base, _folded(stride), self.width, loc=mixed.loc)
            case Binary(Op.MUL, Ramp() as ramp, factor) | Binary(Op.MUL, factor, Ramp() as ramp):
                if is_uniform(factor):
                    base, stride = (Binary(Op.MUL, x, factor) for x in (ramp.base, ramp.stride))
                    return Ramp(base, _folded(stride), self.width, loc=mixed.loc)
            case Binary(Op.SHL, Ramp() as ramp) if multiple := constant_multiple(mixed):
                return self._ramp(Binary(Op.MUL, ramp, Const(multiple[1])))
        return None

    def _counter_comparison(self, mixed: Expr) -> Expr | None:
        """Compare lane numbers, which are narrower. Ramps other than the counter may wrap."""
        if not isinstance(mixed, Binary) or mixed.op not in _COMPARISONS or self.lane_type == INDEX:
            return None
        if mixed.a is self.counter and is_uniform(mixed.b):
            return Binary(mixed.op, *self._as_lanes(mixed.b), loc=mixed.loc)
        if mixed.b is self.counter and is_uniform(mixed.a):
            lanes, bound = self._as_lanes(mixed.a)
            return Binary(mixed.op, bound, lanes, loc=mixed.loc)
        return None

    def _as_lanes(self, bound: Expr) -> tuple[Expr, Expr]:
        """Return each lane's number, and that of the lane whose counter is the bound.

        A bound beyond the lanes gives a number just outside them.
        """
        first = self.counter.base
        lane = cast(min_(cast(sub(bound, first), UINT64), self.width), self.lane_type)
        clamped = select(lt(bound, first), -1, lane)
        return lane_numbers(self.width, self.lane_type), Broadcast(clamped, self.width)
