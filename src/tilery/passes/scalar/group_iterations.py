"""Group the iterations that store to one element, so that the groups are independent.

    for j in range(n):                 for g in range(n // 2):
        out[j // 2] += a[j]     ->         out[g] += a[2 * g]
                                           out[g] += a[2 * g + 1]
                                       if n % 2:
                                           out[n // 2] += a[n - 1]

A loop that holds other loops gets a short loop over each group instead of copies of its body. The
iterations keep their order, so this is always right.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from tilery.analysis.effects import effects, reads_memory
from tilery.ir.build import add, block, floordiv, lt, max_, min_, mod, mul, sub
from tilery.ir.expressions import Binary, Const, Expr, Op, Var
from tilery.ir.names import Names
from tilery.ir.statements import Block, For, Function, If, Let, LoopKind, Stmt, Store
from tilery.ir.variables import with_body
from tilery.ir.visit import Node, rewrite, rewrite_statements, statements
from tilery.remarks import Remark, Topic

MAX_SIZE = 4  # Lanes would have to gather the elements of larger groups.
MAX_NODES = 1200  # It limits all the copies together.


def group_iterations(function: Function, remarks: list[Remark]) -> Function:
    """Rewrite simplified code, in which subscripts are known not to wrap around."""

    def rule(loop: Stmt) -> Stmt:
        if not isinstance(loop, For) or not (size := _group_size(loop)):
            return loop
        message = f"grouped the iterations that store to one element, {size} at a time"
        remarks.append(Remark(Topic.SPLITTING, True, loop.loc, message))
        groups, names = _Groups(loop, size), Names(function)
        group = names.fresh(f"{loop.var.name}_group")
        if effects(loop.body).has_loop:
            return groups.nested(group, names.fresh(f"{loop.var.name}_member"))
        return groups.unrolled(group)

    return with_body(function, rewrite_statements(function.body, rule))


@dataclass(frozen=True)
class _Groups:
    loop: For
    size: int

    def unrolled(self, group: Var) -> Stmt:
        loop, size = self.loop, self.size
        stop = max_(loop.stop, 0)
        whole, rest = floordiv(stop, size), mod(stop, size)
        body = block(*(self._iteration(group, Const(member)) for member in range(size)))
        last = (
            If(lt(member, rest), self._iteration(whole, Const(member)), loc=loop.loc)
            for member in range(size - 1)
        )
        return Block((replace(loop, var=group, stop=whole, body=body), *last), loc=loop.loc)

    def nested(self, group: Var, member: Var) -> Stmt:
        loop, size = self.loop, self.size
        count = add(floordiv(sub(max_(loop.stop, 0), 1), size), 1)  # This form cannot overflow.
        length = min_(sub(loop.stop, mul(group, size)), size)
        members = For(member, Const(0), length, self._iteration(group, member), loc=loop.loc)
        return replace(loop, var=group, stop=count, body=block(members))

    def _iteration(self, group: Expr, member: Expr) -> Block:
        loop = self.loop

        def rule(node: Node) -> Node:
            if _divisor(node, loop.var) == self.size:
                return group
            return member if node == mod(loop.var, self.size) else node

        counter = Let(loop.var, add(mul(group, self.size), member), loc=loop.loc)
        return Block((counter, *rewrite(loop.body, rule).body), loc=loop.loc)


def _group_size(loop: For) -> int | None:
    """Return the small constant that divides the counter in the subscripts of stores."""
    if loop.kind is not LoopKind.SERIAL or loop.assume_independent:
        return None
    if loop.step != 1 or loop.start != Const(0) or reads_memory(loop.stop):
        return None
    inside = list(statements(loop.body))
    lets: dict[Expr, Expr] = {x.var: x.value for x in inside if isinstance(x, Let)}
    indices = (index for x in inside if isinstance(x, Store) for index in x.indices)
    sizes = {_divisor(lets.get(x, x) if isinstance(x, Var) else x, loop.var) for x in indices}
    sizes.discard(None)
    size = sizes.pop() if len(sizes) == 1 else None
    if size is None or not 2 <= size <= MAX_SIZE:
        return None
    fits = effects(loop.body).has_loop or loop.body.node_count * (2 * size - 1) <= MAX_NODES
    return size if fits else None


def _divisor(node: Node, counter: Var) -> int | None:
    """Return the constant, if the node is the counter divided by one."""
    match node:
        case Binary(Op.FLOORDIV, Var() as var, Const(divisor)) if var == counter:
            return int(divisor)
        case Binary(Op.SHR, Var() as var, Const(bits)) if var == counter and 0 <= bits < 63:
            return 1 << int(bits)
    return None
