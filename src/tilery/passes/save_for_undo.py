"""Save what is needed to undo a call, should it meet a limit of compiled code.

    for i in range(n):                  save for the call a[0:n]
        check h * 31 fits               for i in range(n):
        h = h * 31               ->         check h * 31 fits
        a[i] += h                           h = h * 31
        b[where[i]] += 1                    a[i] += h
        out[i] = h                          save for the call b[where[i]]
                                            b[where[i]] += 1
                                            out[i] = h

Python then makes the call again. So a write needs no save if no limit can follow it, or if it is
to an array that the call never reads, since Python will write the same. Nor does any, where a test
of the sizes shows that no limit is in reach. This pass comes after all that remove checks.

A box is saved whole only if all of it is written, since another thread may own the rest. A call
that is alone also saves one for a loop that writes about as many elements as the box has.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import reduce

from tilery.analysis.aliasing import Aliasing
from tilery.analysis.effects import effects, reads_memory
from tilery.analysis.footprints import Footprint, IsAffine, exact_boxes, within, written_boxes
from tilery.analysis.integers import affine
from tilery.analysis.integers.linear import Linear
from tilery.analysis.integers.small_inputs import passing_condition
from tilery.errors import LimitError, MissedHandlerError, StackLimitError
from tilery.ir import statements as s
from tilery.ir.build import (
    TRUE,
    add,
    all_of,
    any_of,
    block,
    cast,
    const,
    le,
    max_,
    mul,
    not_,
    sub,
    when,
)
from tilery.ir.expressions import Buffer, Expr, Var
from tilery.ir.failures import may_miss_handler
from tilery.ir.intrinsics import ask_if_alone
from tilery.ir.names import Names
from tilery.ir.statements import Block, Call, For, Function, LoopKind, Program, Role, Save, Stmt
from tilery.ir.types import BOOL, FLOAT64
from tilery.ir.variables import with_body
from tilery.ir.visit import rewrite_statements, statements
from tilery.passes.find_outputs import Outputs, visible
from tilery.passes.scalar.separate_buffers import separate_buffers
from tilery.remarks import Remark, Topic

_MAX_STEP = 4  # Where a loop writes elements that lie further apart, each is saved alone.
_LEAST_TRIPS = 64  # So many marks take as long as the smallest copy.

_Limits = Mapping[str, set[type[LimitError]]]  # These are what a call of each function may meet.


def save_for_undo(program: Program, outputs: Outputs, remarks: list[Remark]) -> Program:
    """Return the program with a `Save` ahead of each write that may have to be undone."""
    limits = _limits(program)
    anywhere = program.crossing.may_give_way
    if not (anywhere or limits[program.functions[0].name]):
        return program
    if anywhere or any(limit.is_found_late for limit in limits[program.functions[0].name]):
        outputs = {}  # Python may stop short of a write that has been made.
    if any(effects(function.body).draws for function in program.functions):
        outputs = {}  # If another thread draws too, Python gets other numbers.
    functions = {function.name: function for function in program.functions}
    followed: set[str] = set()  # A limit may follow their return.
    savers: dict[str, _Saver] = {}
    pending = list(functions)
    while pending:
        name = pending.pop(0)
        savers[name] = saver = _Saver(
            functions[name], limits, outputs, is_followed=name in followed, anywhere=anywhere
        )
        pending += sorted(saver.followed_callees - followed - set(pending))
        followed |= saver.followed_callees
    remarks += [remark for saver in savers.values() for remark in saver.remarks.values()]
    return replace(program, functions=tuple(saver.result for saver in savers.values()))


def _limits(program: Program) -> _Limits:
    found: dict[str, set[type[LimitError]]] = {
        function.name: {StackLimitError} if function.role is Role.RECURSIVE else set()
        for function in program.functions
    }
    while True:
        before = sum(map(len, found.values()))
        for function in program.functions:
            found[function.name].update(list(_limits_in(function.body, found)))
        if sum(map(len, found.values())) == before:
            return found


def _limits_in(code: Stmt, limits: _Limits) -> Iterator[type[LimitError]]:
    for stmt in statements(code):
        if isinstance(stmt, s.Check) and issubclass(stmt.exception, LimitError):
            yield stmt.exception
        elif may_miss_handler(stmt):
            yield MissedHandlerError
        elif isinstance(stmt, Call) and not stmt.foreign:
            yield from limits[stmt.function]


class _Saver:
    """Walks one function backward, and so knows at each write whether a limit may follow."""

    def __init__(
        self,
        function: Function,
        limits: _Limits,
        outputs: Outputs,
        *,
        is_followed: bool,
        anywhere: bool,
    ) -> None:
        function = _with_named_extents(separate_buffers(function))
        self.followed_callees: set[str] = set()
        self.remarks: dict[Buffer, Remark] = {}
        self._limits, self._is_followed = limits, is_followed
        self._anywhere = anywhere  # The call may be undone wherever it ends.
        self._names = Names(function)
        # Python code that it calls could write the array, or start a thread.
        self._stays_alone = not any(isinstance(x, s.HostCall) for x in statements(function.body))
        self._after_label: dict[s.Label, bool] = {}
        self._declarations = effects(function.body).declares
        self._needs = _needs(function, outputs if function.role is Role.ENTRY else {})
        if self._needs and not anywhere and (is_safe := _test_of_safety(function, limits)):
            self._needs = {x: all_of([need, not_(is_safe)]) for x, need in self._needs.items()}
        self.result = with_body(function, self._block(function.body, anywhere, frozenset()))

    def _may_reach_limit(self, stmt: Stmt, follows: bool) -> bool:
        """Return whether a limit may be met in a statement or after it."""
        found = effects(stmt)
        return (
            self._anywhere
            or (follows and found.falls_through)
            or (self._is_followed and found.returns)
            or any(self._after_label[label] for label in found.exits)
            or any(_limits_in(stmt, self._limits))
        )

    def _block(self, body: Block, follows: bool, saved: frozenset[Buffer]) -> Block:
        backward: list[Stmt] = []
        for stmt in reversed(body.body):
            backward += reversed(self._statement(stmt, follows, saved))
            follows = self._may_reach_limit(stmt, follows)
        return replace(body, body=tuple(reversed(backward)))

    def _statement(self, stmt: Stmt, follows: bool, saved: frozenset[Buffer]) -> list[Stmt]:
        """Return it with its saves. Those of the buffers in `saved` stand further out."""
        found = effects(stmt)
        written = [x for x in found.outer(found.writes) if x in self._needs and x not in saved]
        match stmt:
            case Block():
                return [self._block(stmt, follows, saved)]
            case s.If(_, then, otherwise):
                then, otherwise = (self._block(x, follows, saved) for x in (then, otherwise))
                return [replace(stmt, then=then, otherwise=otherwise)]
            case s.Labelled(label, body):
                self._after_label[label] = follows
                return [replace(stmt, body=self._block(body, follows, saved))]
            case For() | s.While() if not self._may_reach_limit(stmt, follows):
                return [stmt]
            case For():
                return self._loop(stmt, written, saved)
            case s.While():
                return [self._versioned(stmt, saved)]
            case Call(foreign=False) if follows:
                self.followed_callees.add(stmt.function)
            case s.Store(buffer, indices, mask=None) if (
                follows and written and not found.has_vectors
            ):
                return [self._save(stmt, buffer, indices, [add(x, 1) for x in indices]), stmt]
            case s.Store() | Call() if follows:
                boxes = {x: written_boxes(stmt, x, _affine_in(stmt)) for x in written}
                return [*self._saves(stmt, boxes), stmt]
        return [stmt]

    def _loop(self, loop: For, written: list[Buffer], saved: frozenset[Buffer]) -> list[Stmt]:
        ahead: list[Stmt] = []
        dense: dict[Buffer, list[Footprint]] = {}
        tests: list[Expr] = []
        is_affine = _affine_in(loop)
        for buffer in written:
            if full := exact_boxes(loop, buffer, is_affine):
                for box in full:
                    (save,) = self._saves(loop, {buffer: [box.spans]})
                    ahead.append(when(all_of(box.conditions), save))
                saved |= {buffer}
                continue
            found = written_boxes(loop, buffer, is_affine)
            if effects(loop).has_vectors or loop.kind is LoopKind.PAIRWISE:  # It cannot hold saves.
                ahead += self._saves(loop, {buffer: found})
                saved |= {buffer}
            elif all(None not in box for box in found):
                if loop.kind is LoopKind.VECTOR and _fills_box(loop, buffer, {}):
                    dense[buffer] = found
            elif not (effects(loop.body).has_loop or effects(loop).jumps):
                dense[buffer] = [(None,) * buffer.rank]
                tests.append(_is_small(self._declarations[buffer].shape, loop))
        if not (dense and self._stays_alone) or not saved.union(dense).issuperset(written):
            return [*ahead, self._versioned(loop, saved)]
        question, is_alone = ask_if_alone(self._names)
        at_once = s.Let(
            self._names.fresh("at_once", BOOL), all_of([is_alone, *tests]), loc=loop.loc
        )
        whole = when(at_once.var, block(*self._saves(loop, dense)))
        return [*ahead, question, at_once, whole, self._versioned(loop, saved, not_(at_once.var))]

    def _versioned(
        self, loop: For | s.While, saved: frozenset[Buffer], only_if: Expr = TRUE
    ) -> Stmt:
        """Return a loop with saves in it. An innermost one also stays as it is, if that may do."""
        saving = replace(loop, body=self._block(loop.body, True, saved))
        if saving == loop:
            return loop
        is_vector = isinstance(loop, For) and loop.kind is LoopKind.VECTOR
        if isinstance(saving, For) and is_vector:  # A save has no vector form.
            saving = replace(saving, kind=LoopKind.SERIAL, lanes=0, copies=1)
        inside = (x for x in effects(loop).writes if x in self._needs and x not in saved)
        needs = dict.fromkeys(all_of([self._needs[x], only_if]) for x in inside)
        if TRUE in needs or (effects(loop.body).has_loop and not is_vector):
            return saving
        return s.If(any_of(needs), block(saving), block(loop), rare=True, loc=loop.loc)

    def _saves(self, writer: Stmt, boxes: Mapping[Buffer, list[Footprint]]) -> Iterator[Stmt]:
        for buffer, found in boxes.items():
            for box in found:
                spans = within(box, self._declarations[buffer].shape)
                yield self._save(writer, buffer, [x.start for x in spans], [x.stop for x in spans])

    def _save(
        self, writer: Stmt, buffer: Buffer, starts: Iterable[Expr], stops: Iterable[Expr]
    ) -> Stmt:
        need = self._needs[buffer]
        if need == TRUE:
            message = f"'{buffer.name}' is saved, in case Python must make the call again"
            self.remarks[buffer] = Remark(Topic.REPLAY, True, writer.loc, message)
        save = Save(buffer, tuple(starts), tuple(stops), for_call=True, loc=writer.loc)
        return save if need == TRUE else s.If(need, block(save), rare=True, loc=writer.loc)


def _is_small(shape: Iterable[Expr], loop: For) -> Expr:
    """Return the test that a copy of a whole array costs less than a mark in each iteration."""
    trips = cast(sub(loop.stop, loop.start), FLOAT64)
    size = reduce(mul, (cast(extent, FLOAT64) for extent in (const(loop.step), *shape)))
    return le(max_(size, _LEAST_TRIPS), trips)


def _needs(function: Function, outputs: Outputs) -> dict[Buffer, Expr]:
    """Return the buffers whose writes may have to be undone, each with a test of whether so."""
    aliasing = Aliasing(function)
    needs: dict[Buffer, Expr] = {}
    for buffer in visible(aliasing, aliasing.effects.writes):
        root = aliasing.root(buffer)
        is_output = outputs.get(root) if isinstance(root, Var) else None
        if is_output != TRUE:
            needs[buffer] = not_(is_output) if is_output else TRUE
    return needs


def _test_of_safety(function: Function, limits: _Limits) -> Expr | None:
    """Return a test of the entry's parameters under which the call meets no limit, if any."""
    calls = (x for x in statements(function.body) if isinstance(x, Call) and not x.foreign)
    if function.role is not Role.ENTRY or any(limits[call.function] for call in calls):
        return None
    if MissedHandlerError in limits[function.name]:
        return None
    return passing_condition(function, lambda check: check.is_limit)


def _affine_in(code: Stmt) -> IsAffine:
    inner = effects(code).binds

    def is_affine(index: Expr, counters: Iterable[Var]) -> bool:
        def is_known(atom: Expr) -> bool:
            is_fixed = not (reads_memory(atom) or effects(atom).names & inner)
            return is_fixed or any(atom == counter for counter in counters)

        return affine.is_affine(index, is_known)

    return is_affine


def _fills_box(stmt: Stmt, buffer: Buffer, steps: Mapping[str, int]) -> bool:
    """Return whether code takes about as long as a copy of the box that it writes, or longer.

    `steps` has the counters of the loops around it.
    """
    found = effects(stmt)
    match stmt:
        case _ if buffer not in found.writes:
            return True
        case s.Store(_, indices):
            moving = [
                (term, coefficient)
                for index in indices
                for term, coefficient in Linear.of(index).terms.items()
                if effects(term).names & steps.keys()
            ]
            return len(dict(moving)) == len(moving) and all(
                isinstance(term, Var) and abs(coefficient * steps[term.name]) <= _MAX_STEP
                for term, coefficient in moving
            )
        case For(var, body=body, step=step):
            return not found.jumps and _fills_box(body, buffer, {**steps, var.name: step})
        case s.If(guard=False) if found.has_loop:
            return False
        case Call():
            return False
    return all(_fills_box(inner, buffer, steps) for inner in stmt.substatements)


def _with_named_extents(function: Function) -> Function:
    """Return the function with no load in the shape of a view, so that a save may repeat it."""
    names = Names(function)

    def rule(stmt: Stmt) -> Stmt:
        if not isinstance(stmt, Block):
            return stmt
        body: list[Stmt] = []
        for inner in stmt.body:
            if isinstance(inner, s.Bind) and reads_memory(*inner.shape):
                lets = [s.Let(names.fresh("extent"), x, loc=inner.loc) for x in inner.shape]
                body += [*lets, replace(inner, shape=tuple(let.var for let in lets))]
            else:
                body.append(inner)
        return stmt if len(body) == len(stmt.body) else replace(stmt, body=tuple(body))

    return with_body(function, rewrite_statements(function.body, rule))
