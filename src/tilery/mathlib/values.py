"""Provides arithmetic that writes IR as it goes, so that an algorithm reads as its formulas.

The same code serves both float types and any number of lanes.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from tilery.ir.build import block, const
from tilery.ir.expressions import (
    Binary,
    Bitcast,
    Buffer,
    Cast,
    Const,
    Expr,
    Load,
    Math,
    Op,
    Ramp,
    Reduce,
    Select,
    Unary,
    UnaryOp,
    Var,
)
from tilery.ir.names import Names
from tilery.ir.statements import Allocate, Block, Exit, For, If, Label, Labelled, Let, Stmt, Store
from tilery.ir.types import Type
from tilery.location import Location

_MAX_ROUNDS = 1000


@dataclass
class CodeWriter:
    """Collects the statements that have been written so far."""

    names: Names
    has_fma: bool
    has_libm: bool = False  # The C library that Python uses can be called.
    loc: Location | None = None
    statements: list[Stmt] = field(default_factory=list)
    angles: dict[Expr, list[Symbolic]] = field(default_factory=dict)  # These are already reduced.
    outcomes: dict[Hashable, Sequence[Symbolic]] = field(default_factory=dict)  # Of wide ints.

    def let(self, value: Expr) -> Symbolic:
        if not isinstance(value, Const | Var):
            var = self.names.fresh("m", value.type)
            self.statements.append(Let(var, value, loc=self.loc))
            value = var
        return Symbolic(self, value)

    def allocate(self, name: str, type_: Type, *shape: int) -> Buffer:
        buffer = Buffer(name, type_, len(shape))
        self.statements.append(Allocate(buffer, tuple(map(Const, shape)), loc=self.loc))
        return buffer

    def store(self, buffer: Buffer, value: Expr, *indices: Expr) -> None:
        self.statements.append(Store(buffer, indices, value, loc=self.loc))

    @contextmanager
    def inside(self, compound: Callable[[Block], Stmt]) -> Iterator[None]:
        """Make what is written meanwhile the body of a statement."""
        outer, self.statements = self.statements, []
        yield
        outer.append(compound(Block(tuple(self.statements))))
        self.statements = outer


def _operator(op: Op, swapped: bool = False) -> Callable[[Symbolic, Symbolic | float], Symbolic]:
    def apply(self: Symbolic, other: Symbolic | float) -> Symbolic:
        a, b = self.expr, self.like(other).expr
        return self.code.let(Binary(op, b, a) if swapped else Binary(op, a, b))

    return apply


def _unary(op: UnaryOp) -> Callable[[Symbolic], Symbolic]:
    return lambda self: self.code.let(Unary(op, self.expr))


@dataclass(frozen=True, eq=False)
class Symbolic:
    """A variable or a constant. A Python number takes the type of the value that it meets."""

    code: CodeWriter
    expr: Expr

    __add__, __radd__ = _operator(Op.ADD), _operator(Op.ADD, swapped=True)
    __sub__, __rsub__ = _operator(Op.SUB), _operator(Op.SUB, swapped=True)
    __mul__, __rmul__ = _operator(Op.MUL), _operator(Op.MUL, swapped=True)
    __truediv__, __rtruediv__ = _operator(Op.DIV), _operator(Op.DIV, swapped=True)
    __lt__, __gt__ = _operator(Op.LT), _operator(Op.LT, swapped=True)
    __le__, __ge__ = _operator(Op.LE), _operator(Op.LE, swapped=True)
    __and__, __or__, __xor__ = _operator(Op.AND), _operator(Op.OR), _operator(Op.XOR)
    __floordiv__, high_product = _operator(Op.FLOORDIV), _operator(Op.MUL_HIGH)
    __lshift__, __rshift__ = _operator(Op.SHL), _operator(Op.SHR)
    __neg__, __abs__, __invert__ = _unary(UnaryOp.NEG), _unary(UnaryOp.ABS), _unary(UnaryOp.NOT)
    equals, differs = _operator(Op.EQ), _operator(Op.NE)
    at_most, at_least = _operator(Op.MIN), _operator(Op.MAX)  # A NaN on the left stays.
    with_sign_of = _operator(Op.COPYSIGN)
    rint, leading_zeros = _unary(UnaryOp.RINT), _unary(UnaryOp.LEADING_ZEROS)
    sqrt, trunc, floor = _unary(UnaryOp.SQRT), _unary(UnaryOp.TRUNC), _unary(UnaryOp.FLOOR)

    @property
    def type(self) -> Type:
        return self.expr.type

    def like(self, other: Symbolic | float) -> Symbolic:
        return (
            other if isinstance(other, Symbolic) else Symbolic(self.code, const(other, self.type))
        )

    def cast(self, type_: Type) -> Symbolic:
        type_ = type_.with_lanes(self.type.lanes)
        if isinstance(self.expr, Const) and type_.is_float:
            return Symbolic(self.code, const(self.expr.value, type_))
        return self if type_ == self.type else self.code.let(Cast(self.expr, type=type_))

    def as_bits(self) -> Symbolic:
        unsigned = Type("uint", self.type.bits, self.type.lanes)
        return self.code.let(Bitcast(self.expr, type=unsigned))

    def as_float(self) -> Symbolic:
        floating = Type("float", self.type.bits, self.type.lanes)
        return self.code.let(Bitcast(self.expr, type=floating))


def where(condition: Symbolic, then: Symbolic | float, otherwise: Symbolic) -> Symbolic:
    return otherwise.code.let(Select(condition.expr, otherwise.like(then).expr, otherwise.expr))


def from_libm(name: str, *args: Symbolic) -> Symbolic:
    """Return the result of the C library's own function, which has Python's very bits."""
    return args[0].code.let(Math(name, tuple(arg.expr for arg in args)))


def if_needed(
    condition: Symbolic,
    usual: Sequence[Symbolic],
    special: Callable[[], Sequence[Symbolic]],
    *,
    rare: bool = False,
) -> list[Symbolic]:
    """Return `special()` in the lanes where the condition holds, and `usual` in the others.

    The special code runs only if there is such a lane.
    """
    code, is_scalar = condition.code, condition.type.lanes == 1
    cells = [code.allocate("result", value.type) for value in usual]
    for cell, value in zip(cells, usual, strict=True):
        code.store(cell, value.expr)
    needed = condition.expr if is_scalar else Reduce(Op.OR, condition.expr)
    with code.inside(lambda body: If(needed, body, rare=rare, loc=code.loc)):
        for cell, old, new in zip(cells, usual, special(), strict=True):
            code.store(cell, (new if is_scalar else where(condition, new, old)).expr)
    return [code.let(Load(cell)) for cell in cells]


rarely = partial(if_needed, rare=True)


def iterate(
    start: Sequence[Symbolic],
    goes_on: Callable[..., Symbolic],
    step: Callable[..., Sequence[Symbolic]],
    max_rounds: int = _MAX_ROUNDS,
) -> list[Symbolic]:
    """Return a state of scalars after it has been stepped for as long as it `goes_on`.

    The loop has a fixed bound, so that it need not poll for Ctrl-C.
    """
    code, done = start[0].code, Label("done")
    cells = [code.allocate("state", value.type) for value in start]
    for cell, value in zip(cells, start, strict=True):
        code.store(cell, value.expr)
    loop = For(
        code.names.fresh("round"),
        Const(0),
        Const(max_rounds),
        Block(),
        is_brief=True,
        loc=code.loc,
    )
    with code.inside(lambda body: Labelled(done, block(replace(loop, body=body)), loc=code.loc)):
        state = [code.let(Load(cell)) for cell in cells]
        code.statements.append(If((~goes_on(*state)).expr, block(Exit(done)), loc=code.loc))
        for cell, value in zip(cells, step(*state), strict=True):
            code.store(cell, value.expr)
    return [code.let(Load(cell)) for cell in cells]


def lane_by_lane(function: Callable[..., Sequence[Symbolic]], *xs: Symbolic) -> Sequence[Symbolic]:
    """Apply a function in a loop over the lanes, which is far less code than on vectors."""
    code, lanes = xs[0].code, xs[0].type.lanes
    if lanes == 1:
        return function(*xs)
    every_lane, lane = Ramp(Const(0), Const(1), lanes), code.names.fresh("lane")
    inputs = [code.allocate("inputs", x.type.scalar, lanes) for x in xs]
    for buffer, x in zip(inputs, xs, strict=True):
        code.store(buffer, x.expr, every_lane)
    loop = For(lane, Const(0), Const(lanes), Block(), is_brief=True, loc=code.loc)
    with code.inside(lambda body: replace(loop, body=body)):
        results = function(*(code.let(Load(buffer, (lane,))) for buffer in inputs))
        outputs = [Buffer("outputs", result.type, 1) for result in results]
        for output, result in zip(outputs, results, strict=True):
            code.store(output, result.expr, lane)
    code.statements[-1:-1] = [Allocate(output, (Const(lanes),), loc=code.loc) for output in outputs]
    return [code.let(Load(output, (every_lane,))) for output in outputs]
