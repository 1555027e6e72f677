"""Let the loops that look for something test many elements at once, and stop when they can.

    for i in range(n):                for first in range(0, n, 64):
        if a[i] > 0:          ->          bits = mask_bits(a[first : first + 64] > 0)
            out[k] = a[i]                 for each i whose bit is set:
            k += 1                            out[k] = a[i]; k += 1

The iterations that are skipped would do nothing, and the others run as written and in order. So the
body may do anything but change what the test reads, and may leave the loop. Where no bit is clear,
the plain loop is quicker. A count of true terms adds up bits, `any` and `all` stop at the first,
and `extrema.py` finds the place of a maximum.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from tilery.analysis.aliasing import Memory
from tilery.analysis.effects import effects
from tilery.analysis.integers.affine import conjuncts
from tilery.analysis.integers.boxes import constant_trips
from tilery.analysis.reductions import as_reduction
from tilery.analysis.searches import Search, search_within
from tilery.analysis.strides import Layout
from tilery.ir.build import FALSE, add, all_of, block, cast, const, le, lt, max_, min_, not_, sub
from tilery.ir.copying import Copier
from tilery.ir.expressions import Buffer, Cast, Expr, Load, Op
from tilery.ir.statements import (
    Allocate,
    Bind,
    Block,
    Exit,
    For,
    Function,
    If,
    Label,
    Labelled,
    Let,
    LoopKind,
    Stmt,
    Store,
)
from tilery.ir.types import BOOL
from tilery.ir.variables import drop_stale_variables, with_body
from tilery.passes.vector.expand_searches.extrema import MIN_TERMS, first_where, in_two_passes
from tilery.passes.vector.expand_searches.steps import WORD, StepWriter, Term, count_of
from tilery.passes.vector.vectorise.temporaries import Temporaries
from tilery.passes.versions import map_fast_blocks, with_statements
from tilery.remarks import Remark, Topic
from tilery.targets.cpu import Cpu

# A step has so many vectors: fewer if the loop may end in it, or else a misprediction may.
_VECTORS_TO_FIND, _VECTORS_TO_VISIT = 4, 8
_PLAIN_ITERATIONS = 16
_MAX_FILTERED_NODES = 200  # A longer body hides a misprediction, and is not worth a second copy.


def expand_searches(function: Function, cpu: Cpu, remarks: list[Remark]) -> Function:
    """Rewrite a function in which nothing shadows."""
    if not effects(function.body).has_loop:
        return function
    result = with_body(function, _Expander(function, cpu, remarks).block(function.body))
    return function if result is function else drop_stale_variables(result)


class _Expander:
    def __init__(self, function: Function, cpu: Cpu, remarks: list[Remark]) -> None:
        self._cpu, self._remarks = cpu, remarks
        self._memory, self._names = Memory(function), Temporaries(function)
        self._writer = StepWriter(cpu, self._names)
        self._declarations: dict[Buffer, Allocate | Bind] = {}
        self._layout = Layout(self._declarations)

    def block(self, body: Block) -> Block:
        return with_statements(body, [self._statement(stmt) for stmt in body.body])

    def _statement(self, stmt: Stmt) -> Stmt:
        if isinstance(stmt, Allocate | Bind):
            self._declarations[stmt.buffer] = stmt
        if not effects(stmt).has_loop:
            return stmt
        if isinstance(stmt, For):
            return self._loop(stmt)
        return self.block(stmt) if isinstance(stmt, Block) else map_fast_blocks(stmt, self.block)

    def _loop(self, loop: For) -> Stmt:
        is_short = (constant_trips(loop) or MIN_TERMS) < MIN_TERMS or loop.is_remainder
        search = search_within(loop) if loop.kind is not LoopKind.PARALLEL else None
        if search and not self._memory.cells.issuperset(search.cells):
            search = None
        if search and search.loop is loop and not is_short and (code := self._search(search)):
            return code
        if loop.kind is LoopKind.VECTOR:
            return (not is_short and self._count(loop)) or loop
        inner: For = map_fast_blocks(loop, self.block)
        is_worth_a_test = search and (search.best.type == BOOL or search.loop is not loop)
        is_final = search.is_final(Load(search.best)) if search and is_worth_a_test else FALSE
        if is_final != FALSE and not is_short:
            label = Label("decided")
            stop = If(is_final, block(Exit(label)), loc=loop.loc)
            return Labelled(label, block(replace(inner, body=block(stop, *inner.body.body))))
        is_plain = loop.id and loop.kind is LoopKind.SERIAL and loop.step == 1 and not is_short
        return (is_plain and self._filter(inner)) or inner

    def _remark(self, loop: For, message: str) -> None:
        self._remarks.append(Remark(Topic.VECTORISATION, True, loop.loc, message))

    def _search(self, search: Search) -> Stmt | None:
        loop, loc = search.loop, search.loop.loc
        term = Term.of(loop, search.prefix, search.term)
        if not (term.steps(self._layout) and term.fits_lanes):
            return None
        is_contiguous = term.is_contiguous(self._layout)
        if search.best.type != BOOL:
            # Lanes that load one by one still beat a chain of tests for NaN.
            gains = is_contiguous or (search.op in (Op.MINIMUM, Op.MAXIMUM) and term.is_cheap)
            if not (gains and search.needs_order):
                return None
            self._remark(loop, "finds the best term in vectors, and then its place")
            return in_two_passes(search, self._cpu, self._names, self._second_pass)
        if not (is_contiguous or loop.kind is LoopKind.VECTOR):
            return None
        label, outcome = Label("decided"), search.op is Op.MAX
        test = replace(term, value=term.value if outcome else not_(term.value))
        serial = replace(loop, kind=LoopKind.SERIAL, lanes=0, copies=1)

        def use(first: Expr, bits: Expr) -> Stmt:
            if search.records:
                return self._writer.each_hit(
                    first_where(search, serial, test.value, label), first, bits
                )
            decide = Store(search.best, (), const(outcome, BOOL), loc=loc)
            return If(lt(0, bits), block(decide, Exit(label, loc=loc)), loc=loc)

        width = self._writer.width(test, _VECTORS_TO_FIND) if is_contiguous else loop.lanes
        self._remark(loop, f"tests {width} terms at once, and stops at the first that decides")
        steps = self._writer.steps(test, width, use, skips=is_contiguous)
        undecided = If(not_(search.is_final(Load(search.best))), steps, loc=loc)
        return Labelled(label, block(undecided), loc=loc)

    def _second_pass(self, loop: For) -> Stmt:
        *prefix, hit = loop.body.body
        assert isinstance(hit, If)
        test = Term.of(loop, tuple(prefix), hit.condition)
        width = self._writer.width(test, _VECTORS_TO_FIND)
        return self._writer.steps(test, width, partial(self._writer.each_hit, loop))

    def _count(self, loop: For) -> Stmt | None:
        """Return a vector loop that only counts its true terms, as one that counts bits."""
        *prefix, last = loop.body.body or [Block()]
        found, update = effects(loop.body), as_reduction(last)
        if not (update and update.op is Op.ADD and isinstance(update.term, Cast)):
            return None
        cell, test = update.store.buffer, Term.of(loop, tuple(prefix), update.term.value)
        if cell.rank or not cell.type.is_integer or test.value.type != BOOL or found.checks:
            return None
        if found.outer(found.writes) != [cell] or len(found.accesses(cell)) != 2:
            return None
        if not (test.fits_lanes and test.is_contiguous(self._layout)):
            return None

        def use(first: Expr, bits: Expr) -> Stmt:
            return replace(update.store, value=add(Load(cell), cast(count_of(bits), cell.type)))

        width = self._writer.width(test, _VECTORS_TO_FIND)
        self._remark(loop, f"counts {width} terms at once")
        return self._writer.steps(test, width, use)

    def _filter(self, loop: For) -> Stmt | None:
        """Return a loop whose body does nothing unless a cheap test holds, skipping the rest."""
        *prefix, hit = loop.body.body or [Block()]
        if not isinstance(hit, If) or hit.otherwise.body or hit.guard:
            return None
        if not all(isinstance(stmt, Let) for stmt in prefix):
            return None
        changes = effects(hit.then)
        leaves = not changes.falls_through
        if not leaves and hit.node_count > _MAX_FILTERED_NODES:
            return None

        def as_test(condition: Expr) -> Term:
            return Term.of(loop, tuple(prefix), condition)

        def is_ahead(condition: Expr) -> bool:
            """Return whether it can be tested before the earlier iterations have run."""
            test = as_test(condition)
            steps = test.steps(self._layout)
            if not steps or not test.fits_lanes or not test.is_cheap:
                return False
            if leaves:
                return test.is_contiguous(self._layout)
            if changes.jumps and not test.is_contiguous(self._layout):
                return False
            is_opaque = changes.calls or changes.needs_gil
            return not (is_opaque or self._memory.may_change(changes, effects(test.code).reads))

        whole = is_ahead(hit.condition)
        parts = [hit.condition] if whole else list(filter(is_ahead, conjuncts(hit.condition)))
        if not parts:
            return None
        test = as_test(all_of(parts))
        in_lanes = test.is_contiguous(self._layout)
        vectors = _VECTORS_TO_FIND if leaves else _VECTORS_TO_VISIT
        width = self._writer.width(test, vectors) if in_lanes else WORD
        self._remark(loop, f"tests {width} iterations at once, and skips those that do nothing")
        # A test of numbers may be what keeps a subscript in range, should another thread write.
        is_sure = whole and all(buffer.type == BOOL for buffer in effects(test.code).reads)
        at_hits = replace(loop, body=block(*prefix, *hit.then.body)) if is_sure else loop
        out: list[Stmt] = []
        if leaves:
            if hit.node_count <= _MAX_FILTERED_NODES:
                test = replace(test, loop=self._after_plain_start(out, loop))
            use_hits = partial(self._writer.each_hit, at_hits)
            return block(*out, self._writer.steps(test, width, use_hits))

        stop = self._names.let(out, "stop", loop.stop, loop.loc)  # The body may change its cell.

        def use(first: Expr, bits: Expr) -> Stmt:
            length = min_(sub(stop, first), width)
            plain = Copier(self._names).copy(replace(at_hits, start=first, stop=add(first, length)))
            some = self._writer.each_hit(at_hits, first, bits)
            return If(le(length, count_of(bits)), block(plain), block(some), loc=loop.loc)

        return block(
            *out, self._writer.steps(test, width, use, in_lanes=in_lanes, guesses=not is_sure)
        )

    def _after_plain_start(self, out: list[Stmt], loop: For) -> For:
        """Append the loop's first iterations as they are, and return the rest of it.

        Many searches end at once. The processor guesses past a branch, but must wait for a word.
        """
        start = self._names.let(out, "start", loop.start, loop.loc)
        stop = self._names.let(out, "stop", max_(loop.stop, start), loop.loc)
        end = add(start, min_(sub(stop, start), _PLAIN_ITERATIONS))
        end = self._names.let(out, "end", end, loop.loc)
        out.append(
            Copier(self._names).copy(replace(loop, start=start, stop=end, is_remainder=True))
        )
        return replace(loop, start=end, stop=stop)
