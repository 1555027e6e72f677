"""Expressions. They have no effects and never fail; only a `Load` depends on where it stands.

Equality is structural and ignores locations. The operands of an operation have one type, lanes
included: every conversion is a `Cast` or a `Broadcast`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum

from tilery.ir.types import ADDRESS, BOOL, INDEX, OWNER, Type
from tilery.location import Location


@dataclass(frozen=True, slots=True, eq=False)
class Buffer:
    """Indexed memory, known by identity; the name is only for people.

    An `Allocate` or a `Bind` gives it a shape. A mutable scalar is a buffer of rank 0, a cell.
    """

    name: str
    type: Type
    rank: int = 0


class UnaryOp(Enum):
    NEG = "-"
    NOT = "~"  # bitwise, and so logical on bool
    ABS = "abs"
    SQRT = "sqrt"
    FLOOR = "floor"
    CEIL = "ceil"
    TRUNC = "trunc"
    RINT = "rint"  # halves go to even
    BYTESWAP = "byteswap"
    POPCOUNT = "popcount"
    LEADING_ZEROS = "leading_zeros"


class Op(Enum):
    """Binary operators. Integer arithmetic wraps."""

    ADD = "+"
    SUB = "-"
    MUL = "*"
    DIV = "/"  # floats only
    FLOORDIV = "//"  # integers only; rounds down; by 0 gives 0
    MOD = "%"  # integers only; has the divisor's sign; by 0 gives 0
    AND = "&"
    OR = "|"
    XOR = "^"
    SHL = "<<"  # a count outside the type's width shifts everything out, as in NumPy
    SHR = ">>"
    MIN = "min"  # Python's: b if b < a else a
    MAX = "max"  # Python's: b if b > a else a
    MINIMUM = "minimum"  # floats only; NaN if either is, and either zero of two
    MAXIMUM = "maximum"
    COPYSIGN = "copysign"
    WRAP = "wrap"  # the subscript a on an axis of extent b: a + b if a < 0 else a
    LT = "<"
    LE = "<="
    EQ = "=="
    NE = "!="
    IN_RANGE = "in_range"  # 0 <= a < b, for a b that is not negative
    ADD_FITS = "add_fits"  # the exact result is a value of the operands' type
    SUB_FITS = "sub_fits"
    MUL_FITS = "mul_fits"


PREDICATES = frozenset(
    {Op.LT, Op.LE, Op.EQ, Op.NE, Op.IN_RANGE, Op.ADD_FITS, Op.SUB_FITS, Op.MUL_FITS}
)


@dataclass(frozen=True, slots=True)
class Expr:
    type: Type = field(init=False, repr=False, compare=False)
    loc: Location | None = field(default=None, kw_only=True, repr=False, compare=False)

    def _set_type(self, type_: Type) -> None:
        object.__setattr__(self, "type", type_)


@dataclass(frozen=True, slots=True, eq=False)
class Const(Expr):
    """A value that the type holds exactly. Of a vector type, it fills every lane."""

    value: int | float
    type: Type = field(default=INDEX, kw_only=True)

    def _key(self) -> tuple[Type, object]:
        # By spelling, since 0.0 == -0.0 and nan != nan.
        return self.type, float(self.value).hex() if self.type.is_float else self.value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Const) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())


@dataclass(frozen=True, slots=True)
class Var(Expr):
    """The innermost parameter, let, loop counter or call result of this name."""

    name: str
    type: Type = field(default=INDEX, kw_only=True)


@dataclass(frozen=True, slots=True)
class Unary(Expr):
    op: UnaryOp
    value: Expr

    def __post_init__(self) -> None:
        self._set_type(self.value.type)


@dataclass(frozen=True, slots=True)
class Binary(Expr):
    op: Op
    a: Expr
    b: Expr
    relaxed: bool = False  # on floats: it may be reassociated, or fused with its like

    def __post_init__(self) -> None:
        operand = self.a.type
        self._set_type(BOOL.with_lanes(operand.lanes) if self.op in PREDICATES else operand)


@dataclass(frozen=True, slots=True)
class Select(Expr):
    """Both sides are evaluated. The condition is a scalar, or has the sides' lanes."""

    condition: Expr
    then: Expr
    otherwise: Expr

    def __post_init__(self) -> None:
        self._set_type(self.then.type)


@dataclass(frozen=True, slots=True)
class Cast(Expr):
    """C's conversion. To bool it is `!= 0`. A float outside an integer type gives some value."""

    value: Expr
    type: Type = field(kw_only=True)


@dataclass(frozen=True, slots=True)
class Bitcast(Expr):
    value: Expr
    type: Type = field(kw_only=True)


@dataclass(frozen=True, slots=True)
class Math(Expr):
    """A function of C's math.h, by its name for doubles, on floats of one type: `exp`, `fma`."""

    name: str
    args: tuple[Expr, ...]

    def __post_init__(self) -> None:
        self._set_type(self.args[0].type)


@dataclass(frozen=True, slots=True)
class Load(Expr):
    """Reads an element. Whoever builds it has made sure that the indices are in range.

    With vector indices, among which scalar ones may stand, it reads an element for each lane.
    Lanes that the mask leaves out touch no memory and give 0.
    """

    buffer: Buffer
    indices: tuple[Expr, ...] = ()
    mask: Expr | None = None

    def __post_init__(self) -> None:
        element = self.buffer.type
        lanes = max((index.type.lanes for index in self.indices), default=1)
        self._set_type(element.with_lanes(max(lanes, element.lanes)))


@dataclass(frozen=True, slots=True)
class AddressOf(Expr):
    """Where element 0 lies. Taking it lets the buffer escape, which fixes its layout."""

    buffer: Buffer

    def __post_init__(self) -> None:
        self._set_type(ADDRESS)


@dataclass(frozen=True, slots=True)
class OwnerOf(Expr):
    """The reference that the buffer's declaration holds. Taking it lets the buffer escape."""

    buffer: Buffer

    def __post_init__(self) -> None:
        self._set_type(OWNER)


@dataclass(frozen=True, slots=True)
class ThreadCount(Expr):
    """How many threads this call may use. It stays the same throughout the call."""

    def __post_init__(self) -> None:
        self._set_type(INDEX)


@dataclass(frozen=True, slots=True)
class Ramp(Expr):
    """The vector base, base + stride, base + 2 * stride ..."""

    base: Expr
    stride: Expr
    lanes: int

    def __post_init__(self) -> None:
        self._set_type(self.base.type.with_lanes(self.lanes))


@dataclass(frozen=True, slots=True)
class Broadcast(Expr):
    value: Expr
    lanes: int

    def __post_init__(self) -> None:
        self._set_type(self.value.type.with_lanes(self.lanes))


@dataclass(frozen=True, slots=True)
class Shuffle(Expr):
    """The given lanes of a followed by b. One lane gives a scalar."""

    a: Expr
    b: Expr
    picks: tuple[int, ...]

    def __post_init__(self) -> None:
        self._set_type(self.a.type.with_lanes(len(self.picks)))


@dataclass(frozen=True, slots=True)
class Reduce(Expr):
    """Combines a vector's lanes by folding its upper half onto its lower, again and again."""

    op: Op
    value: Expr

    def __post_init__(self) -> None:
        self._set_type(self.value.type.scalar)
