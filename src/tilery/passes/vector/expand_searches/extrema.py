"""Finds the place of a minimum or a maximum in two passes, of which the second is short.

    for i in range(n):               for start in range(0, n, 2048):
        if a[i] > best:                  most = max(a[start : start + 2048])
            best = a[i]        ->        if most > best: best, found = most, start
            place = i                for i in range(found, min(found + 2048, n)):
                                         if a[i] == best: best, place = a[i], i; break

So lanes hold no places, which may be eight times as wide as the terms.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from tilery.analysis.reductions import identity
from tilery.analysis.searches import Search
from tilery.ir.build import add, block, eq, le, lt, max_, min_, ne, or_, select, sub
from tilery.ir.copying import Copier
from tilery.ir.expressions import Binary, Buffer, Const, Expr, Load, Op
from tilery.ir.statements import Allocate, Exit, For, If, Label, Labelled, LoopKind, Stmt, Store
from tilery.ir.types import INDEX
from tilery.passes.vector.expand_searches.steps import Term
from tilery.passes.vector.vectorise.temporaries import Temporaries
from tilery.targets.cpu import Cpu

_BLOCK_VECTORS = 128  # So many repay folding the lanes, and stay in the first-level cache.
_COPIES = 4
MIN_TERMS = 12  # Fewer are quicker one by one.


def first_where(search: Search, loop: For, condition: Expr, label: Label) -> For:
    """Return a loop in which the first term that meets the condition wins, and ends the search."""
    won = Store(search.best, (), search.term, loc=loop.loc)
    hit = If(condition, block(won, *search.records, Exit(label, loc=loop.loc)), loc=loop.loc)
    return replace(loop, body=block(*search.prefix, hit))


def in_two_passes(
    search: Search, cpu: Cpu, names: Temporaries, in_steps: Callable[[For], Stmt]
) -> Stmt:
    """Return the search. `in_steps` rewrites the loop of the second pass."""
    loop, loc, best = search.loop, search.loop.loc, Load(search.best)
    term = Term.of(loop, search.prefix, search.term)
    lanes, out, body = term.lanes(cpu), list[Stmt](), list[Stmt]()
    size = lanes * _BLOCK_VECTORS
    start = names.let(out, "start", loop.start, loc)
    count = names.let(out, "count", sub(max_(loop.stop, start), start), loc)

    def one_block(offset: Expr, out: list[Stmt]) -> For:
        first = names.let(out, "first", add(start, offset), loc)
        return replace(loop, start=first, stop=add(first, min_(sub(count, offset), size)))

    most, found = Buffer("most", best.type), Buffer("found", INDEX)
    done, scanned, finished = names.fresh("done"), Label("scanned"), Label("finished")
    relaxed = best.type.is_float and search.op in (Op.MIN, Op.MAX)
    update = Store(most, (), Binary(search.op, Load(most), search.term, relaxed), loc=loc)
    scan = replace(one_block(done, body), body=block(*term.prefix, update), kind=LoopKind.VECTOR)
    body += Allocate(most, loc=loc), Store(most, (), identity(search.op, best.type), loc=loc)
    body.append(Copier(names).copy(replace(scan, lanes=lanes, copies=_COPIES)))
    wins = names.let(body, "wins", search.wins(Load(most), best), loc)
    body += (
        Store(search.best, (), select(wins, Load(most), best), loc=loc),
        Store(found, (), select(wins, done, Load(found)), loc=loc),
        If(search.is_final(best), block(Exit(scanned, loc=loc)), loc=loc),
    )
    blocks = For(done, Const(0), count, block(*body), size, loc=loc)

    second: list[Stmt] = []
    wanted = names.let(second, "wanted", best, loc)
    matches = eq(search.term, wanted)
    if search.op in (Op.MINIMUM, Op.MAXIMUM):
        matches = or_(matches, ne(search.term, search.term))
    again = first_where(search, one_block(Load(found), second), matches, finished)
    second.append(Labelled(finished, block(in_steps(Copier(names).copy(again))), loc=loc))
    code = block(
        Allocate(found, loc=loc),
        Store(found, (), Const(-1), loc=loc),
        Labelled(scanned, block(blocks), loc=loc),
        If(le(0, Load(found)), block(*second), loc=loc),
    )
    few = replace(loop, is_remainder=True)
    return block(*out, If(lt(count, MIN_TERMS), block(few), code, loc=loc))
