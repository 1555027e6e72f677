"""Says which of a kernel's arguments go to the device, and which come back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from tilery.analysis.effects import effects
from tilery.ir.expressions import AddressOf, Buffer, Expr, Load, Var
from tilery.ir.grids import Grid
from tilery.ir.statements import Bind, Let, Store
from tilery.ir.types import ADDRESS
from tilery.ir.visit import statements, walk
from tilery.tools.report.compilation import Compilation, SlotRole

_Holder = Buffer | Var


def transfers(compilation: Compilation) -> str:
    code = list(statements(compilation.planned.functions[0].body))
    if not (grids := [stmt for stmt in code if isinstance(stmt, Grid)]):
        return ""
    # This holds the values that each address may come from.
    sources: defaultdict[_Holder, list[Expr]] = defaultdict(list)
    for stmt in code:
        match stmt:
            case Bind(buffer, address=value) | Store(buffer, _, value) if value.type == ADDRESS:
                sources[buffer].append(value)
            case Let(var, value) if var.type == ADDRESS:
                sources[var].append(value)

    def arguments(buffers: Iterable[Buffer]) -> str:
        reached: set[_Holder] = set(buffers)
        waiting = list(reached)
        while waiting:
            nodes = list(walk(*sources[waiting.pop()]))
            found: set[_Holder] = {x.buffer for x in nodes if isinstance(x, AddressOf | Load)}
            found |= {x for x in nodes if isinstance(x, Var)}
            waiting += (new := {x for x in found - reached if _holds_address(x)})
            reached |= new
        slots = compilation.slots.items()
        return ", ".join(
            x.array for var, x in slots if x.role is SlotRole.ADDRESS and var in reached
        )

    used = effects(*grids)
    return (
        f"to the device: {arguments(used.uses) or 'nothing'}; "
        f"back: {arguments(used.writes) or 'no argument'}, and any new array that is returned. "
        "What was given to tilery.to_device is not copied, and keeps the results on the device"
    )


def _holds_address(holder: _Holder) -> bool:
    return holder.type == ADDRESS or (isinstance(holder, Buffer) and holder.rank > 0)
