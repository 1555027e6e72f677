"""Defines the statements that exist only in code for a GPU."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from tilery.ir.expressions import Expr, Var
from tilery.ir.nodes import node
from tilery.ir.statements import Allocate, Block, Function, Labelled, Stmt, Store

GROUP = (Var("#group_x"), Var("#group_y"), Var("#group_z"))  # They number the workgroup.
LOCAL = Var("#local")  # It numbers the invocation within its workgroup.
# Each aligned run of two to this power invocations can `Exchange` values. It may be 0.
SUBGROUP_BITS = Var("#subgroup_bits")
BUILT_INS = (*GROUP, LOCAL, SUBGROUP_BITS)


@node
class Grid(Stmt):
    """Runs its body once for each invocation of each workgroup, in any order."""

    groups: tuple[Expr, ...]  # There is a count for each of three axes, and none is negative.
    size: int  # A workgroup has this many invocations.
    body: Block
    is_product: bool = False  # A product's registers are full, so its sums are not blocked.
    is_guarded: bool = False  # A guard has shown that no array that it writes overlaps another.


@node
class Shared(Allocate):
    """Allocates one array, of a constant shape, for the whole workgroup."""


@node
class Barrier(Stmt):
    """Waits for the workgroup's other invocations, and their stores to what is `Shared`."""


@node
class Fallible(Labelled):
    """An invocation that fails inside goes on after this, since a barrier is waiting for it."""


@node
class Seldom(Labelled):
    """It runs too seldom for anything that it computes from the built-ins to be kept ready."""


@node
class AtomicAdd(Store):
    """Adds its value to an integer of 32 or 64 bits, which nothing reads meanwhile."""


@node
class Exchange(Store):
    """Stores in a cell the value of the invocation numbered `LOCAL ^ distance`.

    The whole workgroup runs it together. The distance is below `2 ** SUBGROUP_BITS`.
    """

    distance: int = field(kw_only=True)


@node
class AtomicMax(Store):
    """Raises a uint32, which nothing reads meanwhile, to at least its value."""


@dataclass(frozen=True, eq=False)
class Dispatch:
    """A grid that has been taken out of its program, as the function of a `HostCall`.

    The call's arguments are the three counts of workgroups, and then the shader's parameters. All
    are of type INDEX, and the first parameters are the addresses of the arrays.
    """

    shader: Function
    size: int
    writes: tuple[bool, ...]  # They say which arrays the shader writes.
    names: tuple[str, ...]  # They name the arrays.
    alias_groups: tuple[int, ...]  # An array that is written overlaps none of another group.

    __name__ = "dispatch"

    @property
    def title(self) -> str:
        """How messages name it."""
        loc = self.shader.loc
        return f"the shader for {Path(loc.file).name}:{loc.line}" if loc else "a shader"

    def __call__(self, *words: int) -> None:
        raise TypeError("a back end must compile the shader first")
