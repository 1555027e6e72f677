"""Whether two buffers overlap, and for arguments the run-time test that says they do not."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

from tilery.analysis.definitions import Definitions
from tilery.analysis.memory import Memory
from tilery.analysis.overlap import apart, elements_apart
from tilery.ir.build import all_of, eq, or_
from tilery.ir.expressions import Buffer, Const, Expr, OwnerOf, Var
from tilery.ir.statements import Allocate, Bind, Function
from tilery.ir.types import OWNER

_Test = Callable[..., Expr]


class Aliasing:
    """An answer may rest on conditions on the parameters.

    They stay tentative until `accept`, which a pass calls once it has relied on the answers.
    """

    def __init__(self, function: Function) -> None:
        self.memory = Memory(function)
        self.definitions = Definitions(function)
        self._params = {param.name for param in function.params}
        self._declarations = self.memory.effects.declares
        self._tentative: list[tuple[_Test, list[Bind]]] = []
        self._accepted: dict[object, tuple[_Test, list[Bind]]] = {}

    @property
    def conditions(self) -> list[Expr]:
        return [test(*views) for test, views in self._accepted.values()]

    def take_tentative(self) -> list[Expr]:
        """The conditions of the latest answers, for a pass that tests them itself."""
        tests = [test(*views) for test, views in self._tentative]
        self.reject()
        return tests

    def accept(self) -> None:
        for test, views in self._tentative:
            self._accepted[test, frozenset(view.buffer for view in views)] = test, views
        self.reject()

    def reject(self) -> None:
        self._tentative = []

    def has_known_root(self, buffer: Buffer) -> bool:
        return self._root(buffer) is not None

    def is_fresh(self, buffer: Buffer) -> bool:
        """Whether the caller cannot see it, should the function fail."""
        return isinstance(self._root(buffer), Buffer)

    def overlap(self, first: Iterable[Buffer], second: Iterable[Buffer]) -> bool:
        others = list(second)
        return any(self.may_overlap(a, b) for a in first for b in others)

    def may_overlap(self, a: Buffer, b: Buffer) -> bool:
        if a is b or self.is_private(a) or self.is_private(b):
            return a is b
        roots = self._root(a), self._root(b)
        if None in roots or roots[0] == roots[1]:
            return True
        return all(isinstance(root, Var) for root in roots) and not self._assume(apart, a, b)

    def could_be_one_argument(self, a: Buffer, b: Buffer) -> bool:
        """Whether they are alike, and come from different parameters."""
        roots = {root for root in map(self._root, (a, b)) if isinstance(root, Var)}
        return len(roots) == 2 and (a.type, a.rank) == (b.type, b.rank)

    def apart_or_same(self, a: Buffer, b: Buffer) -> bool:
        """Whether the two share memory only at equal subscripts, as in `f(x, out=x)`."""
        return a is b or (self.could_be_one_argument(a, b) and self._assume(_apart_or_same, a, b))

    def has_distinct_elements(self, buffer: Buffer) -> bool:
        """Views of a fresh array repeat elements only by broadcasting, and are then read-only."""
        root = self._root(buffer)
        return isinstance(root, Buffer) or (
            root is not None and self._assume(elements_apart, buffer)
        )

    def is_private(self, buffer: Buffer) -> bool:
        # Those that the pass itself has made are.
        return buffer in self.memory.private or buffer not in self._declarations

    def _root(self, buffer: Buffer) -> Buffer | Var | None:
        """The allocation or the parameter that owns the memory."""
        while isinstance(declaration := self._declarations.get(buffer), Bind):
            owner = self.definitions.resolve(declaration.owner)
            if not isinstance(owner, OwnerOf):
                return owner if isinstance(owner, Var) and owner.name in self._params else None
            buffer = owner.buffer
        return buffer

    def _assume(self, test: _Test, *buffers: Buffer) -> bool:
        views = [view for buffer in buffers if (view := self._from_params(buffer))]
        if len(views) == len(buffers):
            self._tentative.append((test, views))
        return len(views) == len(buffers)

    def _from_params(self, buffer: Buffer) -> Bind | None:
        view = self._declarations[buffer]
        assert not isinstance(view, Allocate)
        operands = (view.address, *view.shape, *view.strides)
        closed = [x for old in operands if (x := self.definitions.in_terms_of(old, self._params))]
        if len(closed) < len(operands):
            return None
        address, *axes = closed
        shape, strides = tuple(axes[: buffer.rank]), tuple(axes[buffer.rank :])
        none = Const(0, type=OWNER)
        return replace(view, owner=none, address=address, shape=shape, strides=strides)


def _apart_or_same(a: Bind, b: Bind) -> Expr:
    same = map(eq, (a.address, *a.strides), (b.address, *b.strides))
    return or_(apart(a, b), all_of(same))
