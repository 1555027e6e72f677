"""Expressions. They have no effects and never fail; only a `Load` depends on where it stands.

Equality is structural and ignores locations. The operands of an operation have one type, lanes
included: every conversion is a `Cast` or a `Broadcast`.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass, field
from enum import Enum

from tilery.ir.formulas import Outcome
from tilery.ir.nodes import Tree, node
from tilery.ir.snippets import Snippet
from tilery.ir.types import ADDRESS, BOOL, INDEX, OWNER, UINT64, Type
from tilery.location import Location


class AliasSet(Enum):
    """What memory is used for. Buffers of different sets never overlap, whatever their owners."""

    ARRAYS = "arrays"  # This is also the set of cells and of scratch space.
    LIST_HEADERS = "list headers"
    LIST_NUMBERS = "numbers in lists"
    LIST_REFERENCES = "references in lists"  # These describe the arrays and lists that are items.
    FIELDS = "fields"
    TEXT = "text"


@dataclass(frozen=True, slots=True)
class FieldOf:
    """Says which field a buffer is. The other fields of the same records lie apart from it."""

    records: object
    offset: int


@dataclass(frozen=True, slots=True, eq=False)
class Buffer:
    """Indexed memory, known by identity; the name is only for people.

    An `Allocate` or a `Bind` gives it a shape. A mutable scalar is a buffer of rank 0, a cell.
    """

    name: str
    type: Type
    rank: int = 0
    alias_set: AliasSet = AliasSet.ARRAYS
    part: str = ""  # It divides the alias set further, as the name of a field does.
    field_of: FieldOf | None = None
    holds_extents: bool = False  # Each element is the length of an axis of some array.

    def is_apart_from(self, other: Buffer) -> bool:
        if (own := self.field_of) and other.field_of and own.records is other.field_of.records:
            return own.offset != other.field_of.offset
        return self.alias_set is not other.alias_set or self.part != other.part


class _Operator(Enum):
    __hash__ = object.__hash__  # That of `Enum` is written in Python, and is slow.


class UnaryOp(_Operator):
    NEG = "-"
    NOT = "~"  # It is bitwise, and so logical on bool.
    ABS = "abs"
    SQRT = "sqrt"
    FLOOR = "floor"
    CEIL = "ceil"
    TRUNC = "trunc"
    RINT = "rint"  # Halves go to the even neighbour.
    BYTESWAP = "byteswap"
    POPCOUNT = "popcount"
    LEADING_ZEROS = "leading_zeros"


class Op(_Operator):
    """Binary operators. Integer arithmetic wraps."""

    ADD = "+"
    SUB = "-"
    MUL = "*"
    MUL_HIGH = "mul_high"  # It is unsigned, and gives the half of the product that `*` drops.
    DIV = "/"  # It takes floats only.
    FLOORDIV = "//"  # It takes integers only, and rounds down. Division by 0 gives 0.
    MOD = "%"  # It takes integers only, and has the divisor's sign. By 0 it gives 0.
    AND = "&"
    OR = "|"
    XOR = "^"
    SHL = "<<"  # A count outside the type's width shifts everything out, as in NumPy.
    SHR = ">>"
    MIN = "min"  # As in Python, it is `b if b < a else a`.
    MAX = "max"  # As in Python, it is `b if b > a else a`.
    # It takes floats, and gives NaN if either is. Of two zeros it gives either.
    MINIMUM = "minimum"
    MAXIMUM = "maximum"
    COPYSIGN = "copysign"
    WRAP = "wrap"  # For the subscript a on an axis of extent b, it is `a + b if a < 0 else a`.
    LT = "<"
    LE = "<="
    EQ = "=="
    NE = "!="
    IN_RANGE = "in_range"  # It tests `0 <= a < b`, for a b that is not negative.
    ADD_FITS = "add_fits"  # It tests that the exact result is a value of the operands' type.
    SUB_FITS = "sub_fits"
    MUL_FITS = "mul_fits"


PREDICATES = frozenset(
    {Op.LT, Op.LE, Op.EQ, Op.NE, Op.IN_RANGE, Op.ADD_FITS, Op.SUB_FITS, Op.MUL_FITS}
)


@node
class Expr(Tree):
    type: Type = field(init=False, repr=False, compare=False)
    loc: Location | None = field(default=None, kw_only=True, repr=False, compare=False)

    def result_type(self) -> Type:
        """Return the type that follows from the operands, unless the constructor is given one."""
        return self.type


@node
class Const(Expr):
    """A value that the type holds exactly. Of a vector type, it fills every lane."""

    value: int | float
    type: Type = field(default=INDEX, kw_only=True)

    def _key(self) -> tuple[Type, object]:
        # Floats are compared by their bits, since 0.0 == -0.0 and nan != nan.
        return self.type, struct.pack("d", self.value) if self.type.is_float else self.value


@node
class Var(Expr):
    """The innermost parameter, let, loop counter or call result of this name."""

    name: str
    type: Type = field(default=INDEX, kw_only=True)


@node
class Unary(Expr):
    op: UnaryOp
    value: Expr

    def result_type(self) -> Type:
        return self.value.type


@node
class Binary(Expr):
    op: Op
    a: Expr
    b: Expr
    relaxed: bool = False  # A relaxed float operation may be reassociated, or fused with another.

    def result_type(self) -> Type:
        operand = self.a.type
        return BOOL.with_lanes(operand.lanes) if self.op in PREDICATES else operand


@node
class Select(Expr):
    """Both sides are evaluated. The condition is a scalar, or has the sides' lanes."""

    condition: Expr
    then: Expr
    otherwise: Expr

    def result_type(self) -> Type:
        return self.then.type


@node
class Cast(Expr):
    """C's conversion. To bool it is `!= 0`. A float outside an integer type gives some value."""

    value: Expr
    type: Type = field(kw_only=True)


@node
class Bitcast(Expr):
    value: Expr
    type: Type = field(kw_only=True)


@node
class Math(Expr):
    """A function of C's math.h, by its name for doubles, on floats of one type: `exp`, `fma`.

    It may also be one that only `mathlib` defines, such as `log_ratio`.
    """

    name: str
    args: tuple[Expr, ...]

    def result_type(self) -> Type:
        return self.args[0].type


@node
class SnippetValue(Expr):
    """A result of a snippet that touches no memory, and that ends normally for any arguments."""

    snippet: Snippet
    args: tuple[Expr, ...]
    number: int

    def result_type(self) -> Type:
        lanes = self.args[0].type.lanes if self.args else 1
        return self.snippet.results[self.number].with_lanes(lanes)


@node
class Wide(Expr):
    """The outcome of a formula on unbounded ints, whose inputs are int64.

    Where `fits` holds, it is `narrow`, which is cheaper. If it `is_test`, it tells instead whether
    that outcome can be computed and fits its type. An outcome that fails the test is any value.
    """

    outcome: Outcome
    inputs: tuple[Expr, ...]
    fits: Expr
    narrow: Expr
    is_test: bool = False

    def result_type(self) -> Type:
        return self.narrow.type


@node
class Load(Expr):
    """Reads an element. Whoever builds it has made sure that the indices are in range.

    With vector indices, among which scalar ones may stand, it reads an element for each lane.
    Lanes that the mask leaves out touch no memory and give 0. After the pass `join_rows`,
    an index may run on into the rows that follow.
    """

    buffer: Buffer
    indices: tuple[Expr, ...] = ()
    mask: Expr | None = None

    def result_type(self) -> Type:
        element = self.buffer.type
        for index in self.indices:
            if index.type.lanes > element.lanes:
                element = element.with_lanes(index.type.lanes)
        return element


@node
class AddressOf(Expr):
    """Where element 0 lies. Taking it lets the buffer escape, which fixes its layout."""

    buffer: Buffer

    def result_type(self) -> Type:
        return ADDRESS


@node
class OwnerOf(Expr):
    """The reference that the buffer's declaration holds. Taking it lets the buffer escape."""

    buffer: Buffer

    def result_type(self) -> Type:
        return OWNER


@node
class Literal(Expr):
    """The address of constant bytes, before which a word of zeros lies. Equal ones share it."""

    data: bytes

    def result_type(self) -> Type:
        return ADDRESS


@node
class ThreadCount(Expr):
    """How many threads this call may use. It stays the same throughout the call."""

    def result_type(self) -> Type:
        return INDEX


@node
class Ramp(Expr):
    """The vector base, base + stride, base + 2 * stride ..."""

    base: Expr
    stride: Expr
    lanes: int

    def result_type(self) -> Type:
        return self.base.type.with_lanes(self.lanes)


@node
class Broadcast(Expr):
    value: Expr
    lanes: int

    def result_type(self) -> Type:
        return self.value.type.with_lanes(self.lanes)


@node
class Shuffle(Expr):
    """The given lanes of a followed by b. One lane gives a scalar."""

    a: Expr
    b: Expr
    picks: tuple[int, ...]

    def result_type(self) -> Type:
        return self.a.type.with_lanes(len(self.picks))


@node
class MaskBits(Expr):
    """The uint64 whose bit n is lane n of a vector of at most 64 bools."""

    value: Expr

    def result_type(self) -> Type:
        return UINT64


@node
class Reduce(Expr):
    """Combines a vector's lanes by folding its upper half onto its lower, again and again."""

    op: Op
    value: Expr

    def result_type(self) -> Type:
        return self.value.type.scalar
