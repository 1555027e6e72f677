"""Unroll a loop that only swaps its arrays, until each is back in its place.

for t in range(n):        for t in range(n // 2):
    step(u, v)                step(u, v)
    u, v = v, u      ->       step(v, u)
                          if n % 2:
                              step(u, v)
                              u, v = v, u
"""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.effects import effects
from tilery.ir.build import add, block, floordiv, lt, max_, mul, sub
from tilery.ir.expressions import Const, Expr
from tilery.ir.statements import Bind, Block, For, If, Let, Stmt
from tilery.passes.arrays.rebinding.carried import CarryingLoop, Unsuitable, contents_of

_MAX_PERIOD = 3


def unroll_rotation(carrying: CarryingLoop) -> Block:
    """Return a loop of which each iteration leaves every array where it found it."""
    loop, arrays = carrying.loop, carrying.arrays
    entries = [carrying.entry(array) for array in arrays]
    prologue = [stmt for lets, view in entries for stmt in (*lets, view)]
    phases = _phases(carrying, [view for _, view in entries])

    def step(phase: int, counter: Expr | None, *, hand_over: bool) -> list[Stmt]:
        body = (x for x in loop.body.body if hand_over or not carrying.is_handover(x))
        buffers = [view.buffer for view in phases[phase]]
        return carrying.iteration(body, buffers, contents_of(arrays, phases[phase]), counter)

    period = len(phases)
    if not isinstance(loop, For):
        steps = (block(*step(phase, None, hand_over=True)) for phase in range(period))
        return block(*prologue, replace(loop, body=block(*steps)))
    if loop.step != 1 or not isinstance(loop.start, Const) or loop.start.value < 0:
        raise Unsuitable("the loop does not count up from a constant in steps of 1")

    def counter(rounds: Expr, phase: int) -> Expr:
        return add(add(mul(rounds, period), loop.start), phase)

    stop = carrying.names.fresh("stop")
    rounds = floordiv(sub(max_(stop, loop.start), loop.start), period)
    jumps = effects(loop.body).jumps
    steps = (block(*step(x, counter(loop.var, x), hand_over=jumps)) for x in range(period))
    main = replace(loop, start=Const(0), stop=rounds, body=block(*steps))
    tail = (
        If(lt(last := counter(rounds, phase), stop), block(*step(phase, last, hand_over=True)))
        for phase in range(period - 1)
    )
    return block(Let(stop, loop.stop), *prologue, main, *tail)


def _phases(carrying: CarryingLoop, entries: list[Bind]) -> list[list[Bind]]:
    """Return which entry each carried array is, for each iteration until they repeat."""
    views: list[Stmt] = [array.view for array in carrying.arrays]
    sources = [views.index(array.successor) for array in carrying.arrays]
    phases = [entries]
    while (following := [phases[-1][source] for source in sources]) != entries:
        phases.append(following)
        if len(phases) > _MAX_PERIOD:
            raise Unsuitable(f"they are not back in their places after {_MAX_PERIOD} iterations")
    return phases
