"""Move an independent outer loop inside all the others.

    for j in range(a, b):                 allocate t[b - a]
        t = 0.0                           for j in range(a, b): t[j - a] = 0.0
        for i in range(n):        ->      for i in range(n):
            t += x[i, j]                      for j in range(a, b): t[j - a] += x[i, j]

The statements must be isolated.
"""

from __future__ import annotations

from dataclasses import replace

from tilery.ir.statements import Stmt
from tilery.remarks import Topic
from tilery.schedule.applier import apply_separately, transform
from tilery.schedule.directives import Schedule, Sink
from tilery.schedule.nest import Nest
from tilery.schedule.patterns.locality import sunk_controls
from tilery.schedule.transforms.expand import expanded, expansion


@transform.register
def sink(directive: Sink, nest: Nest, rest: Schedule) -> Stmt:
    scop = nest.scop
    statements = [
        replace(stmt, controls=sunk_controls(stmt.controls) or ()) for stmt in scop.statements
    ]
    # A private that moves outside the loop needs a copy for each of its iterations.
    expansions, placed = {}, {}
    for private in scop.privates:
        controls = sunk_controls(private.controls) or ()
        outside = controls[: controls.index(scop.root)]
        placed[private] = replace(private, controls=outside)
        expansions[private.allocation.buffer] = expansion(
            nest, private, [nest.loop], innermost=True
        )
    statements = [
        replace(
            s,
            accesses=tuple(
                replace(a, private=placed.get(a.private)) for a in s.accesses if a.private
            ),
        )
        for s in statements
    ]
    nest.remark(Topic.INTERCHANGE, f"the loop over {nest.scop.root.name} runs innermost, in strips")
    body = replace(scop, privates=tuple(placed.values())).assemble(statements)
    return apply_separately(rest, expanded(body, expansions, in_place=True), nest.context)
