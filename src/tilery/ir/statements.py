"""Statements, functions and programs.

`Let`, `Allocate`, `Bind` and `Call` declare for the rest of their block. One buffer may be declared
in several places, as long as those scopes do not overlap.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from tilery.abi.crossing import NO_CROSSING, Crossing
from tilery.abi.inner_loops import InnerLoop
from tilery.abi.references import Capture
from tilery.abi.signature import Sig
from tilery.errors import LimitError
from tilery.ir.expressions import AddressOf, Buffer, Const, Expr, Var
from tilery.ir.nodes import Tree, node
from tilery.ir.snippets import Snippet
from tilery.ir.types import FLOAT64, Type
from tilery.location import Location


class _Summarised(Tree):
    """Has room for what `analysis.effects` computes. It is no field, so a copy starts without."""

    __slots__ = ("summary",)


@node
class Stmt(_Summarised):
    loc: Location | None = field(default=None, kw_only=True, repr=False, compare=False)
    # Source variables as expressions of what is in scope here: the enclosing loops' variables and
    # the scalars that the source statement reads. They are not uses, and keep nothing alive.
    variables: tuple[tuple[str, Expr], ...] = field(
        default=(), kw_only=True, repr=False, compare=False
    )


@node
class Block(Stmt):
    body: tuple[Stmt, ...] = ()


@node
class Let(Stmt):
    var: Var
    value: Expr


@node
class Allocate(Stmt):
    """Fresh, dense memory, or MemoryError. No extent is negative.

    Its contents are unspecified, except that owners start as none.
    """

    buffer: Buffer
    shape: tuple[Expr, ...] = ()
    # The axes go from outermost to innermost. None is C order.
    order: tuple[int, ...] | None = None
    zeroed: bool = False
    # The dtype, if this is a NumPy array to the user. Complex halves, or the bytes of a record,
    # take one more axis, the last.
    dtype: np.dtype[Any] | None = None
    in_numpy: bool = False  # A `HostCall` sees it as a view of a NumPy array, unless it is empty.
    is_mirrored: bool = False  # A device may hold a copy, as in `runtime/device/native/records.py`.
    # If it is given, this is a struct's block. So many of its first words are references, and its
    # elements lie right behind its owner's record.
    references: int | None = None


@node
class Bind(Stmt):
    """Declares a buffer over memory that exists, and so may overlap another bound or escaped one.

    The address need not be aligned. Elements are adjacent where a stride is their constant size.
    """

    buffer: Buffer
    owner: Expr
    address: Expr
    shape: tuple[Expr, ...]
    strides: tuple[Expr, ...]  # These are in bytes.


@node
class Free(Stmt):
    """Ends a buffer's scope before the end of the block that declares it, and stands in that."""

    buffer: Buffer


@node
class Store(Stmt):
    """Writes an element.

    Indices and mask are as in `Load`. Where lanes collide, the highest wins.
    """

    buffer: Buffer
    indices: tuple[Expr, ...]
    value: Expr
    mask: Expr | None = None
    # It stands for a conditional store, and writes back the old value where that would not run.
    # The scheduler leaves none of these where another thread could lose a write by it.
    rewrites: bool = field(default=False, kw_only=True)


@node
class Prefetch(Stmt):
    """A hint that the element will be read soon. The indices are scalars, and may be any."""

    buffer: Buffer
    indices: tuple[Expr, ...]


@node
class Check(Stmt):
    """Raises `exception(message.format(*values))` unless the condition holds in every lane."""

    condition: Expr
    exception: type[BaseException]
    message: str
    values: tuple[Expr, ...] = ()  # These are numbers. A vector gives its first failing lane.

    @property
    def is_limit(self) -> bool:
        """Whether Python would go on where this fails. No handler of the program may see that."""
        return issubclass(self.exception, LimitError)


@node
class If(Stmt):
    condition: Expr
    then: Block
    otherwise: Block = Block()
    # `then` is a faster version of `otherwise`, which is rarely run and is left unoptimised.
    guard: bool = field(default=False, kw_only=True)
    rare: bool = field(default=False, kw_only=True)  # This hints that the condition seldom holds.
    # This guard also runs `otherwise` if `then` fails, unless by a signal or within a task. Before
    # that, the cells and the boxes of each `Save` get their contents back. No jump leaves `then`.
    attempt: bool = field(default=False, kw_only=True)


@node
class Save(Stmt):
    """Keeps a copy of a box of elements for the attempt around it, or raises MemoryError.

    On each axis the box is `range(start, stop)`. Unless it is empty, it lies within the buffer.
    """

    buffer: Buffer
    starts: tuple[Expr, ...]
    stops: tuple[Expr, ...]
    # The copy is for undoing the whole call instead, and so is made only of an argument's memory.
    for_call: bool = field(default=False, kw_only=True)


@node
class HoldSignals(Stmt):
    """If the condition holds, Ctrl-C and other signals wait for the next such statement."""

    condition: Expr


class LoopKind(Enum):
    """A parallel or vector loop promises that no iteration depends on another or exits the loop.

    So either may be run as a serial one. A vector loop may also accumulate into cells declared
    outside it, if it touches them in no other way (see `reductions`).

    A pairwise loop, or a nest of them, only adds a float to one element, which starts as a zero. It
    adds in NumPy's order, which depends on the whole range: so no pass may cut it or move it.
    """

    SERIAL = "for"
    PARALLEL = "parallel"  # Threads take iterations one at a time, in rising order.
    VECTOR = "vector"  # A later pass turns it into vector statements.
    PAIRWISE = "pairwise"  # The pass `expand_sums` writes out its order.


@node
class For(Stmt):
    """`for var in range(start, stop, step)`; the bounds are evaluated once.

    With a step above 1, `stop + step` must not overflow.
    """

    var: Var
    start: Expr
    stop: Expr
    body: Block
    step: int = 1  # It is positive.
    kind: LoopKind = LoopKind.SERIAL
    lanes: int = 0  # A vector loop runs this many iterations at once, a power of two.
    copies: int = 1  # A vector loop interleaves the statements of this many vectors.
    threaded_if: Expr | None = None  # A parallel loop starts threads only if this holds.
    # A pairwise loop runs as a serial one if this holds.
    in_order_if: Expr | None = field(default=None, kw_only=True)
    # The terms of a pairwise loop are an array's elements, whose alignment then matters.
    sums_elements: bool = field(default=False, kw_only=True)
    # The user promises that no iteration touches an element that another writes.
    assume_independent: bool = False
    # The user also asks for threads, and takes any order of its reductions and its failures.
    is_trusted: bool = field(default=False, kw_only=True)
    # It does what a vector loop leaves over, and so runs only a few iterations.
    is_remainder: bool = field(default=False, kw_only=True, compare=False)
    # It is a step of one operation on numbers, and soon ends. `Effects.has_loop` overlooks it.
    is_brief: bool = field(default=False, kw_only=True, compare=False)
    id: str = field(default="", compare=False)  # It names the source loop, and no pass changes it.


@node
class While(Stmt):
    """Repeats its body until an `Exit` or a `Return` leaves it."""

    body: Block
    id: str = field(default="", compare=False)
    # Each iteration takes a subscript further, so an array's length bounds their number.
    walks_memory: bool = field(default=False, kw_only=True, compare=False)


@dataclass(frozen=True, slots=True, eq=False)
class Label:
    name: str


@node
class Labelled(Stmt):
    """A block that `Exit` can leave: the target of a break, a continue or an inlined return."""

    label: Label
    body: Block


@node
class Exit(Stmt):
    """Goes on after the enclosing block of this label."""

    label: Label


@node
class Return(Stmt):
    values: tuple[Expr, ...] = ()


@node
class Section(Expr):
    """The elements of a buffer that a `Call` may touch through one array that it passes.

    It only describes the call, and is never evaluated. If a pass makes its base anything but the
    buffer's address, the call may touch any bound or escaped buffer.
    """

    base: Expr
    indices: tuple[Expr, ...]  # They matter only on the axes that it does not span.
    spanned: frozenset[int]  # It covers these axes whole.
    argument: int  # This is the position of the array's owner among the call's arguments.
    written: bool = True

    def result_type(self) -> Type:
        return self.base.type

    @property
    def buffer(self) -> Buffer | None:
        is_intact = isinstance(self.base, AddressOf) and self.base.buffer.rank == len(self.indices)
        return self.base.buffer if isinstance(self.base, AddressOf) and is_intact else None


class CallSummary(NamedTuple):
    """What a callee may do, besides touching its call's sections. The default is the worst."""

    may_fail: bool = True
    allocates: bool = True
    draws: bool = True  # It draws random numbers, whose order matters.
    needs_gil: bool = True
    opaque: bool = True  # It may read or write any buffer that is bound or has escaped.
    only_reads: bool = False  # Though it is opaque, it writes nothing but its sections.
    shares_generator: bool = False  # Some draw is not from a generator of the thread's own.
    # It runs code from outside, or follows a raw pointer. So it may reach memory that no owner
    # leads to, and what it does can be neither undone nor repeated.
    external: bool = False
    params: tuple[str, ...] = ()  # The work is in terms of these.
    work: Expr = Const(0.0, type=FLOAT64)  # This estimates its operations.


NO_EFFECTS = CallSummary(
    may_fail=False, allocates=False, draws=False, needs_gil=False, opaque=False
)


@node
class Call(Stmt):
    """Calls a function of the program. Recursion that nests too deeply raises RecursionError."""

    results: tuple[Var, ...]
    function: str
    args: tuple[Expr, ...]
    sections: tuple[Expr, ...] = ()  # Each is a `Section`.
    callee: CallSummary = CallSummary()
    levels: int = field(default=1, kw_only=True)  # It counts as so many nested calls.
    # It calls a C function instead, of at most one result. The first argument is its address.
    foreign: bool = field(default=False, kw_only=True)
    # The C function is this loop of a ufunc, and `ir.inner_loops` describes the call.
    inner_loop: InnerLoop | None = field(default=None, kw_only=True)
    # The foreign function is this snippet, and has no address.
    snippet: Snippet | None = field(default=None, kw_only=True)


@node
class HostCall(Stmt):
    """Calls Python, to print or to raise. `args` are the slots of `sigs`; the result is dropped."""

    function: Callable[..., object]
    sigs: tuple[Sig, ...]
    args: tuple[Expr, ...]


class Local(NamedTuple):
    """A source variable at a `Stop`, of whose values it takes the next `size`.

    Those of an array are its first element's indices in its buffer, its extents, and its steps.
    """

    name: str
    depth: int  # This is its function's place in the inline stack, where 0 is the innermost.
    dtype: np.dtype[Any] | None = None  # It is None if the variable has no value that can be shown.
    size: int = 0
    is_tuple: bool = False
    # Each axis of an array steps along these axes of its buffer.
    axes: tuple[tuple[int, ...], ...] | None = None

    @property
    def key(self) -> str:
        """The name of an array's `AddressOf` in `variables`, where it does not make the array
        escape.
        """
        return f"{self.name}@{self.depth}"


@node
class Stop(Stmt):
    """Marks where a source line begins, in a debug build.

    It does nothing, but runs once each time.
    """

    locals: tuple[Local, ...]
    values: tuple[Expr, ...]


class Role(Enum):
    """Why a function is a function of its own."""

    ENTRY = "entry"
    CROSSING = "crossing"  # The run-time library calls it. See `abi.crossing`.
    RECURSIVE = "recursive"
    HELPER = "helper"  # It is the user's, and its copies would be too large.
    OPERATION = "operation"  # It is the library's, so its work counts as its caller's line.


@dataclass(frozen=True, slots=True)
class Function:
    """A function of the program. Every path through its body returns or fails."""

    name: str
    params: tuple[Var, ...]
    results: tuple[Type, ...]
    body: Block
    # Parameters that are array extents, and so lie between 0 and `MAX_EXTENT`.
    extents: frozenset[Var] = frozenset()
    loc: Location | None = None
    role: Role = Role.ENTRY

    @property
    def source_name(self) -> str:
        """The name of the helper or operation, without the number that makes it unique."""
        return self.name.partition(".")[0]


@dataclass(frozen=True, slots=True)
class Program:
    """The first function is the entry.

    It takes the slots of the arguments and then of the captures, and returns those of the result.
    """

    functions: tuple[Function, ...]
    arguments: tuple[Sig, ...]
    captures: tuple[Capture, ...]
    result: Sig
    crossing: Crossing = NO_CROSSING
