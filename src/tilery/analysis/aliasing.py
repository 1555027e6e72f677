"""Finds which buffers may share memory.

`Memory` says what is certain. `Aliasing` adds what a test of the arguments can make certain, and
`no_overlap` gives the tests for one loop nest. All rest on the same five rules:

- Buffers of different `AliasSet`s, or of different parts of one, do not overlap. Nor do two
  fields of the same records.
- A private buffer, whose address is never taken, overlaps nothing.
- Fresh memory overlaps nothing that was declared before it.
- A view lies in the memory of its root: the allocation or the parameter that owns it.
- Different roots do not overlap, unless both are parameters.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import combinations

from tilery.analysis.definitions import Definitions
from tilery.analysis.effects import Effects, effects, reads_memory
from tilery.analysis.overlap import apart, apart_or_same, elements_apart
from tilery.ir.expressions import Buffer, Const, Expr, OwnerOf, Var
from tilery.ir.statements import Allocate, Bind, Function, Let
from tilery.ir.types import OWNER
from tilery.ir.visit import statements

Declarations = Mapping[Buffer, Allocate | Bind]  # They are in the order in which they run.
AliasClass = Buffer | None  # None stands for all the buffers that are bound or have escaped.
_Root = Buffer | Var | None  # It is an allocation, a parameter, or unknown.
_Test = Callable[..., Expr]


class Memory:
    """Says what is certain of a function's buffers."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self.effects = found = effects(function.body)
        self.private = {
            buffer
            for buffer, declaration in found.declares.items()
            if isinstance(declaration, Allocate) and buffer not in found.escapes
        }
        # Storing an owner changes reference counts, so those are not plain scalars.
        self.cells = {b for b in self.private if not b.rank and b.type != OWNER}

    @cached_property
    def definitions(self) -> Definitions:
        return Definitions(self._function)

    def alias_class(self, buffer: Buffer) -> AliasClass:
        """Return a key such that buffers with different keys never overlap."""
        return buffer if buffer in self.private else None

    def is_private(self, buffer: Buffer) -> bool:
        """Return whether nothing overlaps the buffer. Those that a pass has just made count."""
        return buffer in self.private or buffer not in self.effects.declares

    def root(self, buffer: Buffer) -> _Root:
        """Return the allocation or the parameter that owns the memory, if that is known."""
        root = _root(buffer, self._sole_declarations, self._resolve, self._function.params)
        return None if isinstance(root, Buffer) and root in self._repeated else root

    def may_overlap(self, a: Buffer, b: Buffer) -> bool:
        if a is b or a.is_apart_from(b) or self.is_private(a) or self.is_private(b):
            return a is b
        if a not in self._positions or b not in self._positions:
            return not all(isinstance(self.effects.declares[x], Allocate) for x in (a, b))
        return _may_overlap(self.root(a), self.root(b), self._positions[a], self._positions[b])

    def may_change(self, code: Effects, buffers: Iterable[Buffer]) -> bool:
        """Return whether the code may write to the memory of any of the buffers."""
        return any(
            (code.clobbers and not self.is_private(buffer))
            or any(self.may_overlap(written, buffer) for written in code.writes)
            for buffer in buffers
        )

    @cached_property
    def _positions(self) -> dict[Buffer, tuple[int, bool]]:
        return _positions(self._sole_declarations)

    @cached_property
    def _repeated(self) -> set[Buffer | str]:
        """Return what has several declarations, as it may in code that is not yet simplified."""
        counts = Counter(
            stmt.var.name if isinstance(stmt, Let) else stmt.buffer
            for stmt in statements(self._function.body)
            if isinstance(stmt, (Let, Allocate, Bind))
        )
        return {key for key, count in counts.items() if count > 1}

    @cached_property
    def _sole_declarations(self) -> Declarations:
        return {b: found for b, found in self.effects.declares.items() if b not in self._repeated}

    def _resolve(self, value: Expr) -> Expr:
        is_ambiguous = isinstance(value, Var) and value.name in self._repeated
        return value if is_ambiguous else self.definitions.resolve(value)


class Aliasing(Memory):
    """Gives answers that may also rest on conditions on the parameters.

    The conditions stay tentative until `accept`, which a pass calls once it has relied on the
    answers.
    """

    def __init__(self, function: Function) -> None:
        super().__init__(function)
        self._params = {param.name for param in function.params}
        self._tentative: list[tuple[_Test, list[Bind]]] = []
        self._accepted: dict[object, tuple[_Test, list[Bind]]] = {}
        self._closed_views: dict[Buffer, Bind | None] = {}

    @property
    def conditions(self) -> list[Expr]:
        """Return the tests on which the accepted answers rest."""
        return [test(*views) for test, views in self._accepted.values()]

    def take_tentative(self) -> list[Expr]:
        """Return the conditions of the latest answers, for a pass that tests them itself."""
        tests = [test(*views) for test, views in self._tentative]
        self.reject()
        return tests

    def accept(self) -> None:
        for test, views in self._tentative:
            self._accepted[test, frozenset(view.buffer for view in views)] = test, views
        self.reject()

    def reject(self) -> None:
        self._tentative = []

    def is_fresh(self, buffer: Buffer) -> bool:
        """Return whether the caller cannot see the buffer, should the function fail."""
        return isinstance(self.root(buffer), Buffer)

    def overlap(self, first: Iterable[Buffer], second: Iterable[Buffer]) -> bool:
        others = list(second)
        return any(self.may_overlap(a, b) for a in first for b in others)

    def may_overlap(self, a: Buffer, b: Buffer) -> bool:
        return super().may_overlap(a, b) and not (
            self._are_two_arguments(a, b) and self._assume(apart, a, b)
        )

    def could_be_one_argument(self, a: Buffer, b: Buffer) -> bool:
        """Return whether the two are alike, and come from different parameters."""
        return self._are_two_arguments(a, b) and (a.type, a.rank) == (b.type, b.rank)

    def apart_or_same(self, a: Buffer, b: Buffer) -> bool:
        """Return whether the two share memory only at equal subscripts, as in `f(x, out=x)`."""
        return a is b or (self.could_be_one_argument(a, b) and self._assume(apart_or_same, a, b))

    def has_distinct_elements(self, buffer: Buffer) -> bool:
        """Return whether different subscripts name different memory.

        Views of a fresh array repeat elements only by broadcasting, and are then read-only.
        """
        root = self.root(buffer)
        return isinstance(root, Buffer) or (
            root is not None and self._assume(elements_apart, buffer)
        )

    def _are_two_arguments(self, a: Buffer, b: Buffer) -> bool:
        return len({root for root in map(self.root, (a, b)) if isinstance(root, Var)}) == 2

    def _assume(self, test: _Test, *buffers: Buffer) -> bool:
        for buffer in buffers:
            if buffer not in self._closed_views:
                self._closed_views[buffer] = self._from_params(buffer)
        views = [view for buffer in buffers if (view := self._closed_views[buffer])]
        if len(views) == len(buffers):
            self._tentative.append((test, views))
        return len(views) == len(buffers)

    def _from_params(self, buffer: Buffer) -> Bind | None:
        """Return the declaration in terms of the parameters alone, if it can be so written."""
        view = self.effects.declares[buffer]
        assert not isinstance(view, Allocate)
        operands = (view.address, *view.shape, *view.strides)
        closed = [x for old in operands if (x := self.definitions.in_terms_of(old, self._params))]
        if len(closed) < len(operands):
            return None
        address, *axes = closed
        shape, strides = tuple(axes[: buffer.rank]), tuple(axes[buffer.rank :])
        none = Const(0, type=OWNER)
        return replace(view, owner=none, address=address, shape=shape, strides=strides)


class LocalAliasing(Aliasing):
    """Gives answers that may rest on conditions on any view, such as one taken from a field.

    The conditions can be tested wherever the buffers are in scope, unless they are `hidden`.
    """

    hidden: Container[Buffer] = ()

    def has_distinct_elements(self, buffer: Buffer) -> bool:
        return isinstance(self.root(buffer), Buffer) or self._assume(elements_apart, buffer)

    def _are_two_arguments(self, a: Buffer, b: Buffer) -> bool:
        is_unknown = self.root(a) is None or self.root(b) is None
        return is_unknown and self._holder(a) != self._holder(b)

    def _holder(self, buffer: Buffer) -> Buffer | Expr:
        """Return something that is equal for the views that surely lie in one block."""
        while isinstance(view := self._sole_declarations.get(buffer), Bind):
            if not isinstance(owner := self._resolve(view.owner), OwnerOf):
                return owner
            buffer = owner.buffer
        return buffer

    def _assume(self, test: _Test, *buffers: Buffer) -> bool:
        views = [self._view_of(buffer) for buffer in buffers]
        if is_testable := None not in views:
            self._tentative.append((test, [view for view in views if view]))
        return is_testable

    def _view_of(self, buffer: Buffer) -> Bind | None:
        view = self._sole_declarations.get(buffer)
        if not isinstance(view, Bind) or buffer in self.hidden:
            return None
        return None if reads_memory(view.address, *view.shape, *view.strides) else view


def alias_sets(found: Effects, declarations: Declarations) -> list[list[Buffer]]:
    """Return groups of buffers, linked by pairs that may overlap and of which one is written."""
    groups: list[set[Buffer]] = []
    for a, b in _conflicts(found, declarations):
        touched = [group for group in groups if a.buffer in group or b.buffer in group]
        groups = [group for group in groups if group not in touched]
        groups.append({a.buffer, b.buffer}.union(*touched))
    return [[buffer for buffer in declarations if buffer in group] for group in groups]


def no_overlap(found: Effects, declarations: Declarations) -> list[Expr]:
    """Return tests that every element that the code writes has one name."""
    written = [declarations.get(buffer) for buffer in found.writes]
    return [
        *(elements_apart(view) for view in written if isinstance(view, Bind)),
        *(apart(a, b) for a, b in _conflicts(found, declarations)),
    ]


def _conflicts(
    found: Effects, declarations: Declarations
) -> list[tuple[Allocate | Bind, Allocate | Bind]]:
    """Return the pairs of used buffers that may overlap, and of which one is written."""
    used = {
        buffer: declaration
        for buffer, declaration in declarations.items()
        if buffer in found.uses and not _is_cell(declaration)
    }
    found_roots = {buffer: _root(buffer, declarations, lambda x: x, ()) for buffer in used}
    roots = {buffer: root if root in declarations else None for buffer, root in found_roots.items()}
    positions = _positions(used)
    return [
        (used[a], used[b])
        for a, b in combinations(used, 2)
        if (a in found.writes or b in found.writes)
        and not a.is_apart_from(b)
        and _may_overlap(roots[a], roots[b], positions[a], positions[b])
    ]


def _is_cell(declaration: Allocate | Bind) -> bool:
    return isinstance(declaration, Allocate) and not declaration.shape and declaration.dtype is None


def _positions(declarations: Declarations) -> dict[Buffer, tuple[int, bool]]:
    """Return each buffer's place in the order of declaration, and whether it is allocated."""
    return {x.buffer: (n, isinstance(x, Allocate)) for n, x in enumerate(declarations.values())}


def _may_overlap(a: _Root, b: _Root, first: tuple[int, bool], second: tuple[int, bool]) -> bool:
    _, later_is_fresh = max(first, second)
    if later_is_fresh:
        return False
    return a is None or b is None or a == b or (isinstance(a, Var) and isinstance(b, Var))


def _root(
    buffer: Buffer,
    declarations: Declarations,
    resolve: Callable[[Expr], Expr],
    params: Iterable[Var],
) -> _Root:
    while isinstance(declaration := declarations.get(buffer), Bind):
        owner = resolve(declaration.owner)
        if not isinstance(owner, OwnerOf):
            return owner if isinstance(owner, Var) and owner in params else None
        buffer = owner.buffer
    return buffer
