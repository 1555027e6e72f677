"""Static control parts: code whose loop bounds and conditions are affine."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from tilery.analysis.aliasing import alias_sets
from tilery.analysis.effects import effects
from tilery.analysis.integers.affine import atoms
from tilery.ir.expressions import Buffer, Expr, Var
from tilery.ir.printer import show
from tilery.ir.statements import Allocate, Block, For, If, Stmt
from tilery.location import Location
from tilery.polyhedral.surroundings import Surroundings, loop_bounds


@dataclass(frozen=True, eq=False)
class Loop:
    """A loop of the model, whose bounds are affine."""

    node: For

    @property
    def var(self) -> Var:
        return self.node.var

    @property
    def name(self) -> str:
        """The name of the source's variable, where the counter's own may be made up."""
        return self.node.id.rpartition("@")[0] or self.var.name

    @property
    def conditions(self) -> tuple[Expr, ...]:
        return loop_bounds(self.node)


@dataclass(frozen=True, eq=False)
class Branch:
    """One side of an `If`."""

    condition: Expr
    loc: Location | None = None

    @property
    def conditions(self) -> tuple[Expr, ...]:
        return (self.condition,)


Control = Loop | Branch
Element = tuple[Buffer, tuple[Expr, ...]]


def loops_of(controls: Sequence[Control]) -> tuple[Loop, ...]:
    return tuple(control for control in controls if isinstance(control, Loop))


@dataclass(frozen=True, eq=False)
class Private:
    """A buffer that is allocated inside the part, anew for each iteration of its loops."""

    allocation: Allocate
    controls: tuple[Control, ...]


@dataclass(frozen=True)
class Access:
    """A read or a write of a statement."""

    buffer: Buffer
    subscripts: tuple[Expr, ...]
    affine: tuple[bool, ...]  # An axis whose subscript is not affine may be touched anywhere.
    write: bool
    certain: bool  # Whether it happens in every instance of its statement.
    private: Private | None = None

    @property
    def storage(self) -> Buffer | Private:
        return self.private or self.buffer

    @property
    def element_size(self) -> int:
        return self.buffer.type.size

    def __str__(self) -> str:
        element = f"{self.buffer.name}[{', '.join(map(show, self.subscripts))}]"
        verb = ("" if self.certain else "may ") + ("write" if self.write else "read")
        affine = "" if all(self.affine) else ", not affine"
        return f"{verb} {element} ({self.element_size} bytes{affine})"


@dataclass(frozen=True, eq=False)
class Statement:
    """Code that is scheduled as one. It may hold branches and loops that depend on data."""

    index: int  # This is its position in the source's order.
    body: tuple[Stmt, ...]
    controls: tuple[Control, ...]
    accesses: tuple[Access, ...]

    @property
    def name(self) -> str:
        return f"S{self.index}"

    @property
    def loc(self) -> Location | None:
        return self.body[-1].loc

    @cached_property
    def loops(self) -> tuple[Loop, ...]:
        return loops_of(self.controls)

    @cached_property
    def counters(self) -> tuple[Var, ...]:
        return tuple(loop.var for loop in self.loops)

    @cached_property
    def conditions(self) -> tuple[Expr, ...]:
        """The loop bounds and comparisons that an instance satisfies."""
        return tuple(part for control in self.controls for part in control.conditions)

    def source_value(self, loop: Loop) -> Expr:
        """Return the source's variable of a loop, which need not count in steps of one."""
        shown = (pair for stmt in self.body for pair in stmt.variables)
        return next((value for name, value in shown if name == loop.name), loop.var)


@dataclass(frozen=True, eq=False)
class Scop:
    """The model of a static control part."""

    body: tuple[Stmt, ...]
    statements: tuple[Statement, ...]
    privates: tuple[Private, ...]
    around: Surroundings

    @cached_property
    def loops(self) -> tuple[Loop, ...]:
        return tuple({loop: None for stmt in self.statements for loop in stmt.loops})

    @property
    def root(self) -> Loop:
        return self.loops[0]

    @property
    def depth(self) -> int:
        return max((len(stmt.loops) for stmt in self.statements), default=0)

    @cached_property
    def parameters(self) -> tuple[Expr, ...]:
        found = {atom: None for expr in self._affine_parts() for atom in atoms(expr)}
        counters = {loop.var for loop in self.loops}
        return tuple(atom for atom in found if atom not in counters)

    @property
    def alias_sets(self) -> list[list[Buffer]]:
        return alias_sets(effects(*self.body), self.around.declarations)

    def inside(self, loop: Loop) -> list[Statement]:
        return [stmt for stmt in self.statements if loop in stmt.loops]

    def assemble(self, statements: Sequence[Statement], level: int = 0) -> list[Stmt]:
        """Return the nests of just these statements, in this order, from control `level` inwards.

        The statements must share no lets.
        """
        used = {access.private for stmt in statements for access in stmt.accesses}
        out: list[Stmt] = [
            private.allocation
            for private in self.privates
            if private in used and len(private.controls) == level
        ]
        for control, group in groupby(statements, lambda stmt: stmt.controls[level : level + 1]):
            members = list(group)
            if not control:
                out += [Block(stmt.body, loc=stmt.loc) for stmt in members]
                continue
            body = Block(tuple(self.assemble(members, level + 1)))
            if isinstance(first := control[0], Loop):
                out.append(replace(first.node, body=body))
            else:
                out.append(If(first.condition, body, loc=first.loc))
        return out

    def _affine_parts(self) -> Iterator[Expr]:
        for stmt in self.statements:
            yield from stmt.conditions
            for access in stmt.accesses:
                pairs = zip(access.subscripts, access.affine, strict=True)
                yield from (subscript for subscript, affine in pairs if affine)

    def __str__(self) -> str:
        lines = [f"parameters: {', '.join(map(show, self.parameters))}", f"depth: {self.depth}"]
        for members in self.alias_sets:
            lines.append(f"may alias: {', '.join(buffer.name for buffer in members)}")
        for stmt in self.statements:
            lines.append(f"{stmt.name} at {stmt.loc or '?'}")
            lines += [f"  {_describe(control)}" for control in stmt.controls]
            lines += [f"    {access}" for access in stmt.accesses]
        return "\n".join(lines)


def _describe(control: Control) -> str:
    if isinstance(control, Branch):
        return f"if {show(control.condition)}"
    return f"for {show(control.node.start)} <= {control.var.name} < {show(control.node.stop)}"
