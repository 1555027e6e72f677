"""Split off the iterations in which a subscript wraps around or is clamped.

    for x in range(n):               for x in range(n - 1):
        b[x] = a[(x + 1) % n]   ->       b[x] = a[x + 1]
                                     for x in range(n - 1, n):
                                         b[x] = a[(x + 1) % n]

This pass only cuts the range in three, which is always right. The simplifier then finds that `(x +
1) % n` or `min(x + 1, n - 1)` is `x + 1` in the interior.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import reduce

from tilery.abi.models.arrays import MAX_EXTENT
from tilery.analysis.effects import reads_memory
from tilery.analysis.integers.linear import Linear
from tilery.ir.build import add, block, le, lt, max_, min_, sub
from tilery.ir.expressions import Binary, Const, Expr, Load, Op, Var, Wide
from tilery.ir.statements import For, Function, If, Let, LoopKind, Stmt, Store, While
from tilery.ir.types import INDEX
from tilery.ir.variables import with_body
from tilery.ir.visit import free_vars, rewrite_statements, statements, walk
from tilery.remarks import Remark, Topic

_MAX_WIDTH = 64
MAX_NODES = 2500  # A body of this size is worth having three times.


def split_boundaries(function: Function, remarks: list[Remark]) -> Function:
    """Rewrite simplified code, in which affine expressions stand in full."""

    def rule(loop: Stmt) -> Stmt:
        if not isinstance(loop, For) or not (interior := _find_interior(loop)):
            return loop
        message = "split off the iterations whose subscripts wrap around or are clamped"
        remarks.append(Remark(Topic.BOUNDARY_SPLITTING, True, loop.loc, message))
        return interior.split()

    return with_body(function, rewrite_statements(function.body, rule))


@dataclass
class _Interior:
    loop: For
    inner: dict[Expr, range]  # These are the counters of the short loops inside.
    invariant: set[Var]
    starts: list[Linear] = field(default_factory=list)
    stops: list[Linear] = field(default_factory=list)

    def narrow(self, term: Binary) -> None:
        """Keep only the iterations in which the term is its moving operand."""
        operands = [(term.a, term.b)] + [(term.b, term.a)] * (term.op is not Op.MOD)
        for moving, fixed in operands:
            offsets, limit = self._offsets(moving), Linear.of(fixed)
            if term.op is Op.MOD and not offsets:  # C programs write `(x - 1 + n) % n`.
                offsets = self._offsets(sub(moving, fixed))
            if not offsets or not any(offsets) or not limit.terms.keys() <= self.invariant:
                continue
            least, greatest = (Linear({}, offset) for offset in offsets)
            if term.op is Op.MAX:
                self.starts.append(limit - least)
            elif term.op is Op.MIN:
                self.stops.append(limit - greatest + Linear({}, 1))
            # This leaves out the likes of `% 2`.
            elif limit.terms or limit == Linear.of(self.loop.stop):
                self.starts.append(least * -1)
                self.stops.append(limit - greatest)

    def _offsets(self, value: Expr) -> tuple[int, int] | None:
        """Return the least and greatest distance from the counter, in the interior."""
        if isinstance(value, Wide):  # In the interior, nothing passes 64 bits.
            return self._offsets(value.narrow)
        if isinstance(value, Binary) and value.op in (Op.MIN, Op.MAX):
            return self._offsets(value.a) or self._offsets(value.b)
        offset = Linear.of(value) - Linear.of(self.loop.var)
        if not offset.terms.keys() <= self.inner.keys():
            return None
        ends = [(self.inner[t][0] * by, self.inner[t][-1] * by) for t, by in offset.terms.items()]
        return offset.constant + sum(map(min, ends)), offset.constant + sum(map(max, ends))

    def split(self) -> Stmt:
        loop = self.loop
        start = reduce(max_, _tightest(self.starts, +1), loop.start)
        stop = reduce(min_, _tightest(self.stops, -1), loop.stop)
        before = replace(loop, stop=min_(start, loop.stop))
        after = replace(loop, start=max_(start, stop))
        # A boundary of known width gets a range of that length, which is not worth vectors.
        if isinstance(loop.start, Const) and abs(loop.start.value) <= MAX_EXTENT:
            if width := _width([bound - Linear.of(loop.start) for bound in self.starts]):
                body = block(If(lt(loop.var, loop.stop), loop.body))
                before = replace(loop, stop=add(loop.start, width), body=body)
            if width := _width([Linear.of(loop.stop) - bound for bound in self.stops]):
                body = block(If(le(start, loop.var), loop.body))
                after = replace(loop, start=sub(loop.stop, width), body=body)
        pieces = block(before, replace(loop, start=start, stop=stop), after)
        # The test tells the simplifier that `n - 1` does not overflow.
        return If(lt(loop.start, loop.stop), pieces, loc=loop.loc)


def _width(distances: list[Linear]) -> int:
    if any(distance.terms or abs(distance.constant) > _MAX_WIDTH for distance in distances):
        return 0
    return max([0, *(distance.constant for distance in distances)])


def _tightest(bounds: list[Linear], sign: int) -> list[Expr]:
    ordered = sorted(bounds, key=lambda bound: bound.constant * sign)
    return [bound.expr() for bound in {frozenset(b.terms.items()): b for b in ordered}.values()]


def _find_interior(loop: For) -> _Interior | None:
    if loop.step != 1 or loop.kind is not LoopKind.SERIAL:
        return None
    if loop.body.node_count > MAX_NODES or reads_memory(loop.start, loop.stop):
        return None
    inner: dict[Expr, range] = {}
    for stmt in statements(loop.body):
        match stmt:
            case For(var, Const(start), Const(stop), step=step) if start < stop:
                inner[var] = range(int(start), int(stop), step)
            case For() | While():
                return None
    interior = _Interior(loop, inner, set(free_vars(loop).values()))
    for part in _parts_of_subscripts(loop):
        if isinstance(part, Binary) and part.op in (Op.MOD, Op.MIN, Op.MAX) and part.type == INDEX:
            interior.narrow(part)
    return interior if interior.starts or interior.stops else None


def _parts_of_subscripts(loop: For) -> Iterator[Expr]:
    nodes = list(walk(loop.body))
    lets = {node.var: node.value for node in nodes if isinstance(node, Let)}
    pending = [i for node in nodes if isinstance(node, Load | Store) for i in node.indices]
    while pending:
        for part in walk(pending.pop()):
            assert isinstance(part, Expr)
            yield part
            if isinstance(part, Var) and part in lets:
                pending.append(lets.pop(part))
