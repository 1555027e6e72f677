"""Says why a loop keeps its order, and what the user could change."""

from __future__ import annotations

import ast

from tilery.analysis.effects import effects
from tilery.ir.expressions import Binary, Buffer, Load, Op
from tilery.ir.statements import For, Let, Store
from tilery.ir.visit import free_vars, statements, walk
from tilery.polyhedral.dependences import Dependences
from tilery.polyhedral.detect import Reason
from tilery.polyhedral.scop import Loop
from tilery.polyhedral.witness import AccessInstance, witness
from tilery.tools.report.compilation import Compilation
from tilery.tools.report.places import expression_at, user_location

ADVICE = {
    Reason.WHILE: "If the count is known before the loop starts, use `for` with `range`.",
    Reason.EARLY_EXIT: "If the exit is rare, note it in a variable and act on it after the loop.",
    Reason.CALL: "Write a recursion as a loop, and fill an array rather than a list that grows.",
    Reason.DEPENDENT_CALLS: "If each call writes one row, pass it that row: `helper(a[i])`.",
    Reason.DRAW: "Draw an array of them before the loop.",
    Reason.HOST_CALL: "Move the print, the message or the call of NumPy out of the loop.",
    Reason.REBINDING: "Make the array once, before the loop, and assign to its elements.",
    Reason.TOO_LARGE: "Split the body into several loops.",
    Reason.TOO_DEEP: "Merge some of the loops.",
    Reason.TOO_DIFFICULT: "Work the subscripts out beforehand, into an array.",
    Reason.OVER_BUDGET: "Split the nest into smaller ones, or simplify its conditions.",
}
FASTMATH = "Floats are combined in Python's order. fastmath=True allows another, and other bits."
_DECLARE_INDEPENDENT = (
    "If no two iterations touch the same element, say so: prange(n, independent=True)."
)
_OWN_COPY = "If '{}' is scratch space, make it inside the loop, or use plain variables."
_OLD_VALUES = "If each iteration should see the old values, read one array and write another."


def blame(dependences: Dependences, loop: Loop, compilation: Compilation) -> tuple[str, str] | None:
    """Return the reason and the advice, or None if the iterations are independent."""
    carried = dependences.carried_by(loop)
    if not carried:
        return None
    # A sum is the least of a loop's troubles.
    found = min(carried, key=lambda found: is_accumulated(loop.node, found.buffer))
    first, second = witness(dependences, found)
    name = first.array
    is_sum = is_accumulated(loop.node, found.buffer)
    is_strict = found.buffer.type.is_float and not compilation.options.fastmath
    if is_sum and all(first.access.affine):
        reason = f"every iteration updates {_access(first, compilation)}"
        return reason, FASTMATH if is_strict else ""
    if found.buffer.rank and all(first.access.affine) and _is_scratch(loop.node, found.buffer):
        write = first if first.access.write else second
        return f"every iteration writes {_access(write, compilation)}", _OWN_COPY.format(name)
    earlier, later = (f"{t.verb} {_access(t, compilation)}" for t in (first, second))
    reason = f"one iteration {earlier}, and a later one {later}"
    if not found.buffer.rank:
        return reason, f"If '{name}' can be worked out from {loop.name} alone, compute it so."
    if not all((*first.access.affine, *second.access.affine)):
        return f"{reason}; the subscripts depend on data", _DECLARE_INDEPENDENT
    reason += f": {first.iteration} and {second.iteration} share {first.element}"
    is_moving = any(loop.var.name in free_vars(*t.access.subscripts) for t in (first, second))
    return reason, _OLD_VALUES if is_moving else ""


def is_accumulated(loop: For, buffer: Buffer) -> bool:
    """Return whether the loop only combines values into one element of the buffer."""
    touches = [n for n in walk(loop) if isinstance(n, Load | Store) and n.buffer is buffer]
    updates = [
        node
        for node in touches
        if isinstance(node, Store) and isinstance(node.value, Binary)
        if node.value.op in (Op.ADD, Op.SUB, Op.MUL, Op.MIN, Op.MAX)
        if Load(buffer, node.indices) in (node.value.a, node.value.b)
        if loop.var.name not in free_vars(*node.indices)
    ]
    return bool(updates) and len(touches) == 2 * len(updates)


def _is_scratch(loop: For, buffer: Buffer) -> bool:
    """Return whether an iteration begins by overwriting a place that is the same for all."""
    simple = (stmt for stmt in statements(loop) if isinstance(stmt, Let | Store))
    first = next(stmt for stmt in [*simple, loop] if buffer in effects(stmt).uses)
    is_shared = isinstance(first, Store) and loop.var.name not in free_vars(*first.indices)
    return is_shared and buffer not in effects(first).reads


def _access(touch: AccessInstance, compilation: Compilation) -> str:
    """Return the access as the user wrote it, with its line."""
    access = touch.access
    node = next(
        node
        for node in walk(*touch.statement.body)
        if isinstance(node, Load | Store) and isinstance(node, Store) == access.write
        if node.buffer is access.buffer and node.indices == access.subscripts
    )
    written = expression_at(node.loc)
    if not access.subscripts:
        text = f"'{access.buffer.name}'"
    elif isinstance(written, ast.Subscript):
        text = ast.unparse(written)
    else:
        text = compilation.spelled(Load(access.buffer, access.subscripts))
    loc = user_location(node.loc or touch.statement.loc)
    return f"{text} (line {loc.line})" if loc else text
