"""Emits functions, statement by statement."""

from __future__ import annotations

from collections.abc import Sequence, Set
from contextlib import nullcontext
from functools import cached_property

from tilery.abi.models.arrays import MAX_EXTENT
from tilery.abi.native.language import OFFSETS
from tilery.abi.table_routines import TableRoutine
from tilery.analysis.aliasing import Memory
from tilery.analysis.effects import effects
from tilery.backends.llvm import arithmetic, attempts, foreign, storage
from tilery.backends.llvm.access import BufferLayout, alias_tag
from tilery.backends.llvm.borrowing import borrowed_views
from tilery.backends.llvm.closure import CLOSURE, Closure
from tilery.backends.llvm.effort import copies_of_body, has_irregular_loop, tests_data
from tilery.backends.llvm.expressions import THREAD, Expressions, Term
from tilery.backends.llvm.frame import StackFrame
from tilery.backends.llvm.inner_loops import emit_inner_loop
from tilery.backends.llvm.intrinsics import emit_intrinsic
from tilery.backends.llvm.masks import mask_widths
from tilery.backends.llvm.pairs import are_halves, buffers_of_pairs
from tilery.backends.llvm.polling import OUTER_WEIGHT, Countdown, PollingPlan, plan_polling
from tilery.backends.llvm.ssa import NULL, SsaValue, listed, register_type, word
from tilery.backends.llvm.stops import Stops, stops_in
from tilery.backends.llvm.table_calls import emit_table_call
from tilery.backends.llvm.unit import Unit, load_slot, store_slots
from tilery.errors import InternalError, StackLimitError
from tilery.ir import expressions as e
from tilery.ir import statements as s
from tilery.ir.build import not_
from tilery.ir.intrinsics import Intrinsic
from tilery.ir.types import BOOL, OWNER, Type
from tilery.ir.visit import statements, walk
from tilery.runtime.artifact import Callback, Failure
from tilery.runtime.native import pool, stack_limits
from tilery.targets.cpu import Cpu

_DEPTH = SsaValue("i64", "%depth")  # So many more calls may nest.
_COUNTER = SsaValue("ptr", "%counter")
_INPUTS, _OUTPUTS = SsaValue("ptr", "%inputs"), SsaValue("ptr", "%outputs")
_CALLER = SsaValue("ptr", "%caller")
# The frontend has declined to inline these. They are told of their callers, for tracebacks.
_SHARED = (s.Role.HELPER, s.Role.OPERATION)


def result_type(results: Sequence[Type]) -> str:
    """Return a callee's type of result: whether it succeeded, and then its values."""
    return f"{{{listed(['i1', *map(register_type, results)])}}}"


def emit_function(unit: Unit, function: s.Function, *, is_entry: bool) -> None:
    """Add a function, and the tasks of its parallel loops, to the unit's module."""
    if effects(function.body).falls_through:  # The machine would run on into what comes next.
        raise InternalError(f"a path through {function.name} does not return")
    emitter = _Emitter(unit, _FunctionFacts(function, unit.cpu), is_entry=is_entry)
    params = emitter.receive_slots(function) if is_entry else emitter.receive_arguments(function)
    if stops_in(function):
        emitter.stops = Stops(unit, function, emitter.b, emitter.expressions)
    is_repeated = function.name in unit.repeated
    emitter.frame.counts_inline = is_repeated and emitter.repays_counts(function.body)
    emitter.block(function.body)
    suffix = emitter.stops.finish() if emitter.stops else ""
    name = unit.symbols[function.name]
    emitter.frame.finish(name, "i64" if is_entry else result_type(function.results), params, suffix)
    is_hot = function.role is not s.Role.CROSSING
    if is_hot and has_irregular_loop(function.body, repeats=not is_entry, in_task=False):
        unit.module.fully_optimised.add(name)


def _has_calls(*roots: s.Stmt) -> bool:
    return any(isinstance(stmt, s.Call) for stmt in statements(*roots))


class _FunctionFacts:
    """Holds what must be known of a whole function before any of it is emitted."""

    def __init__(self, function: s.Function, cpu: Cpu) -> None:
        self.name, self.role = function.name, function.role
        self.result_type = result_type(function.results)
        self.escapes = effects(function.body).escapes
        self.freed = effects(function.body).frees
        self.mask_widths = mask_widths(function, cpu)
        self.pairs = buffers_of_pairs(function)
        self._function, self._body = function, function.body

    def use_of(self, buffer: e.Buffer) -> storage.Use:
        if buffer not in self.escapes:
            return storage.Use.PRIVATE
        return storage.Use.OWNED if buffer in self._owned else storage.Use.ADDRESSED

    def may_overlap(self, a: e.Buffer, b: e.Buffer) -> bool:
        return self._memory.may_overlap(a, b)

    @cached_property
    def _memory(self) -> Memory:
        return Memory(self._function)

    @cached_property
    def _owned(self) -> set[e.Buffer]:
        simple = (x for x in statements(self._body) if not x.substatements and effects(x).escapes)
        return {node.buffer for node in walk(*simple) if isinstance(node, e.OwnerOf)}


class _Emitter:
    """Emits one LLVM function: a function of the program, or the task of a parallel loop."""

    def __init__(self, unit: Unit, facts: _FunctionFacts, *, is_entry: bool) -> None:
        self.unit = unit
        self.frame = StackFrame(unit, facts.role)
        self.b = self.frame.b
        self.expressions = Expressions(self.b, unit.cpu, facts.mask_widths, facts.pairs)
        self.live_owners = {NULL}  # These owners stay alive for as long as they are in scope.
        self.stops: Stops | None = None  # Only a debug build has them.
        self._facts = facts
        self._labels: dict[s.Label, tuple[str, int]] = {}
        self._depth = _DEPTH
        self._countdown = Countdown(self.frame)
        self._is_entry = is_entry
        self._in_loop = False
        self._in_task = False
        self._varying: Set[str] = frozenset()  # The innermost `For` declares these variables.

    def receive_slots(self, entry: s.Function) -> list[object]:
        """Load the entry's arguments from the run-time library's slots. Return its parameters."""
        if _has_calls(entry.body):
            self._depth = self.frame.runtime(stack_limits.prepare_calls, THREAD, result="i64")
        extent = f", !range {self.b.module.metadata(f'i64 0, i64 {MAX_EXTENT + 1}')}"
        for number, param in enumerate(entry.params):
            limits = extent if param in entry.extents else ""
            self._receive(param, load_slot(self.b, _INPUTS, number, param.type, limits))
        return [THREAD, _INPUTS, _OUTPUTS]

    def receive_arguments(self, callee: s.Function) -> list[object]:
        """Give names to the arguments of a callee. Return its parameters."""
        params: list[object] = [THREAD, _DEPTH]
        if callee.role in _SHARED:
            self.frame.caller = _CALLER
            params.append(_CALLER)
        for param in callee.params:
            self._receive(param, value := self.b.fresh(register_type(param.type)))
            limits = f"range(i64 0, {MAX_EXTENT + 1})" if param in callee.extents else ""
            params.append(f"{value.type} {limits} {value.ref}")
        return params

    def _receive(self, param: e.Var, value: SsaValue) -> None:
        self.expressions.variables[param.name] = Term(value)
        self.live_owners.add(value)

    def block(self, block: s.Block) -> None:
        x = self.expressions
        with x.variables.nested(), x.buffers.nested(), self.frame.scope():
            borrowed = borrowed_views(block)
            body = enumerate(block.body)
            for position, stmt in body:
                if isinstance(stmt, s.Bind):
                    self._bind(stmt, is_borrowed=position in borrowed)
                elif isinstance(stmt, s.Store) and self._store_halves(
                    *block.body[position : position + 2]
                ):
                    next(body)
                else:
                    self._statement(stmt)
                if self.stops:
                    self.stops.after(stmt)

    def _statement(self, stmt: s.Stmt) -> None:
        b, x, frame = self.b, self.expressions, self.frame
        match stmt:
            case s.Let(var, value):
                x.variables[var.name] = x.term(value)
            case s.Store():
                self._store(stmt)
            case s.Prefetch(buffer, indices):
                x.access(buffer, indices).prefetch()
            case s.Save():
                attempts.save(frame, x, stmt)
            case s.HoldSignals(condition):
                self._countdown.hold_signals(x.value(condition))
            case s.Check():
                self._check(stmt)
            case s.Block():
                self.block(stmt)
            case s.Allocate():
                self._allocate(stmt)
            case s.Free(buffer):
                frame.release(buffer)
            case s.If(condition, then, otherwise):
                other, end = b.label(), b.label()
                if stmt.rare:
                    b.branch(x.value(not_(condition)), other, taken := b.label(), likely=True)
                    b.start(taken)
                else:
                    b.leave_unless(x.value(condition), other)
                with b.conditional():
                    with attempts.attempt(frame, x, then, other) if stmt.attempt else nullcontext():
                        self._branch(stmt, then)
                    b.jump(end)
                    b.start(other)
                    self._branch(stmt, otherwise)
                b.start(end)
            case s.For():
                self._for(stmt)
            case s.While():
                self._while(stmt)
            case s.Labelled(label, body):
                self._labels[label] = (end := b.label(), frame.depth)
                self.block(body)
                b.start(end)
            case s.Exit(label):
                end, depth = self._labels[label]
                frame.release_from(depth)
                b.jump(end)
            case s.Return(values):
                self._return(values)
            case s.Call(function=TableRoutine()):
                emit_table_call(b, x, stmt)
            case s.Call(function=Intrinsic()):
                emit_intrinsic(frame, x, stmt, self._depth)
            case s.Call(inner_loop=loop) if loop:
                self._countdown.count_call()
                emit_inner_loop(frame, x, stmt, loop)
            case s.Call(foreign=True):
                self._call_foreign(stmt)
            case s.Call():
                self._call(stmt)
            case s.HostCall(function, sigs, args):
                site = Callback(function, sigs, stmt.loc)
                frame.fail_unless(frame.call_host(site, [arg.type for arg in args], x.values(args)))
            case s.Stop() if self.stops:
                self.stops.stop(stmt)
            case _:
                raise InternalError(f"no code for {type(stmt).__name__}")

    def _branch(self, stmt: s.If, body: s.Block) -> None:
        """Emit one side of a branch.

        LLVM would step the addresses of its loops in each iteration of the loop around it, however
        seldom it is taken. It cannot, if it does not know where their subscripts come from.
        """
        x = self.expressions
        with x.variables.nested():
            if self._varying and effects(body).has_loop and tests_data(stmt) and not self.stops:
                for name in sorted(effects(body).names & self._varying - effects(body).binds):
                    term = x.variables.get(name)
                    if term and term.value.type == "i64" and term.value.literal is None:
                        x.variables[name] = Term(self.b.opaque(term.value))
            self.block(body)

    def _allocate(self, stmt: s.Allocate) -> None:
        x, buffer = self.expressions, stmt.buffer
        use = self._facts.use_of(buffer)
        if stmt.shape or use is not storage.Use.PRIVATE:
            repeats = self._in_loop or self._in_task or self._facts.name in self.unit.repeated
            shape, once = x.values(stmt.shape), not repeats
            place = storage.allocate(self.frame, stmt, shape, use=use, runs_once=once)
        else:
            place = storage.cell(self.frame, buffer, x.cell_type(buffer.type))
        if buffer not in self._facts.freed:
            self.live_owners.add(place.owner)
        x.buffers[buffer] = place

    def _bind(self, stmt: s.Bind, *, is_borrowed: bool) -> None:
        x, buffer = self.expressions, stmt.buffer
        address, owner, *strides = x.values((stmt.address, stmt.owner, *stmt.strides))
        x.buffers[buffer] = BufferLayout(
            address, tuple(strides), owner, storage.alias_class_of(buffer)
        )
        if not (is_borrowed or owner in self.live_owners):
            self.frame.retain(owner)
            self.frame.hold(buffer, owner)

    def _store(self, stmt: s.Store) -> None:
        x = self.expressions
        if stmt.buffer.type == OWNER:
            place = x.access(stmt.buffer, stmt.indices).scalar_pointer()
            memory = x.buffers[stmt.buffer]
            self.frame.assign(place, x.value(stmt.value), alias_tag(self.b, memory.alias_class))
        else:
            x.store(stmt)
        if stmt.buffer.rank:  # It is the order among stores that makes a long block slow.
            self.b.end_long_block()

    def _store_halves(self, first: s.Stmt, second: s.Stmt | None = None) -> bool:
        """Emit two stores as one if that can be done, and return whether it has been."""
        if self.stops or not (isinstance(first, s.Store) and isinstance(second, s.Store)):
            return False
        is_pair = are_halves(first, second, self._facts.may_overlap)
        if is_done := is_pair and self.expressions.store_halves(first, second):
            self.b.end_long_block()
        return is_done

    def _check(self, stmt: s.Check) -> None:
        b = self.b
        holds = self.expressions.value(stmt.condition)
        with b.rarely_unless(arithmetic.reduce(b, e.Op.AND, BOOL, holds)):
            values, lane = self.expressions.values(stmt.values), word(0)
            if holds.lanes > 1:
                failing = arithmetic.unary(b, e.UnaryOp.NOT, BOOL, arithmetic.mask_bits(b, holds))
                lane = b.intrinsic("cttz", failing, SsaValue("i1", "false"))
            types = tuple(value.type.scalar for value in stmt.values)
            site = Failure(stmt.exception, stmt.message, types, stmt.loc)
            self.frame.fail(site, types, [b.lane(value, lane) for value in values])

    def _return(self, results: tuple[e.Expr, ...]) -> None:
        b = self.b
        values = self.expressions.values(results)
        for result, value in zip(results, values, strict=True):
            if result.type == OWNER:
                self.frame.retain(value)
        self.frame.release_from(0)
        if self._is_entry:
            store_slots(b, _OUTPUTS, [result.type for result in results], values)
            b.terminate("ret i64 1")
            return
        packed = SsaValue(self._facts.result_type, "poison")
        for index, value in enumerate([SsaValue("i1", "true"), *values]):
            packed = b.let(packed.type, f"insertvalue {packed}, {value}, {index}")
        b.terminate(f"ret {packed}")

    def _call(self, stmt: s.Call) -> None:
        b, x = self.b, self.expressions
        self._countdown.count_call()
        if self.unit.roles[stmt.function] is s.Role.RECURSIVE:
            self._limit_recursion(stmt)
        record = (
            [self.frame.record_call(stmt.loc)] if self.unit.roles[stmt.function] in _SHARED else []
        )
        args = (THREAD, b.add(self._depth, word(-stmt.levels)), *record, *x.values(stmt.args))
        types = [var.type for var in stmt.results]
        with self.stops.calling(stmt.loc) if self.stops else nullcontext():
            packed = b.call(result_type(types), self.unit.symbols[stmt.function], *args)
        self.frame.fail_unless(b.let("i1", f"extractvalue {packed}, 0"))
        for index, var in enumerate(stmt.results, 1):
            value = b.let(register_type(var.type), f"extractvalue {packed}, {index}")
            x.variables[var.name] = Term(value)
            if var.type == OWNER:
                self.frame.hold(value, value)
                self.live_owners.add(value)

    def _limit_recursion(self, stmt: s.Call) -> None:
        b = self.b
        floor = b.load("ptr", b.offset(THREAD, OFFSETS["stack_floor"]))
        has_stack = b.compare("ugt", b.call("ptr", "llvm.stacksave.p0"), floor)
        has_depth = b.compare("sgt", self._depth, word(0))
        with b.rarely_unless(b.op("and", has_stack, has_depth)):
            message = "maximum recursion depth exceeded"
            with b.rarely_unless(has_depth):
                self.frame.fail(Failure(RecursionError, message, (), stmt.loc))
            self.frame.fail(Failure(StackLimitError, message, (), stmt.loc))

    def _call_foreign(self, stmt: s.Call) -> None:
        args, types = self.expressions.values(stmt.args), [var.type for var in stmt.results]
        if stmt.snippet:
            values = foreign.call_snippet(self.b, stmt.snippet, args)
        else:
            if stmt.callee.external:  # It may block, or wait for a thread that needs the GIL.
                self._countdown.poll_if_holding_gil(self.expressions.call_field("released_gil"))
            values = foreign.call_address(self.b, args[0], args[1:], types)
        for var, value in zip(stmt.results, values, strict=True):
            self.expressions.variables[var.name] = Term(value)

    def _loop_body(self, body: s.Block) -> None:
        in_loop, self._in_loop = self._in_loop, True
        was_inline, self.frame.counts_inline = self.frame.counts_inline, self.repays_counts(body)
        self.block(body)
        self._in_loop, self.frame.counts_inline = in_loop, was_inline

    def repays_counts(self, body: s.Block) -> bool:
        """Return whether code that runs often had better count its references inline."""
        if self._in_task or self._facts.name in self.unit.in_tasks or self.stops:
            return False
        found = effects(body)
        # An array that a search may replace by a longer one is bound anew at each step.
        rebinds = found.has_exit and any(buffer.type == OWNER for buffer in found.reads)
        return rebinds or any(x.alias_set is not e.AliasSet.ARRAYS for x in found.reads)

    def _iteration(self, loop: s.For, counter: SsaValue) -> None:
        with self.expressions.variables.nested():
            self.expressions.variables[loop.var.name] = Term(counter)
            if self.stops:
                self.stops.record(loop.var)
            outer, self._varying = self._varying, effects(loop).binds
            self._loop_body(loop.body)
            self._varying = outer

    def _copies(self, loop: s.For | s.While) -> int:
        return 1 if self.stops else copies_of_body(loop)  # gdb would stop in only one of them.

    def _while(self, loop: s.While) -> None:
        is_innermost = not effects(loop.body).has_loop
        outer_loop_polls = is_innermost and loop.walks_memory and self._in_loop
        if is_innermost and not outer_loop_polls:
            self._countdown.clamp_at_zero()
        with self.expressions.invariant_cells(loop.body), self.b.loop() as head:
            if outer_loop_polls:
                self._countdown.count(word(OUTER_WEIGHT))
            else:
                self._countdown.poll_if_due(OUTER_WEIGHT, is_nonnegative=is_innermost)
            for _ in range(self._copies(loop)):
                self._loop_body(loop.body)
            self.b.jump(head)

    def _for(self, loop: s.For) -> None:
        b = self.b
        start, stop = self.expressions.values((loop.start, loop.stop))
        b.leave_unless(b.compare("slt", start, stop), end := b.label())
        if loop.kind is s.LoopKind.PARALLEL and not self._in_task:
            self._countdown.count_call()
            self._parallel(loop, start, self._trips(loop, start, stop))
        elif not (plan := plan_polling(loop, outer_loop_polls=self._in_loop)).strip:
            self._iterate(loop, start, stop, plan)
        else:
            b.store(start, cell := b.alloca("i64"))
            b.start(head := b.label())
            first, longest = b.load("i64", cell), word(plan.strip * loop.step)
            following = b.add(first, b.intrinsic("umin", b.op("sub", stop, first), longest))
            self._iterate(loop, first, following, plan)
            self._countdown.poll_if_due(0)
            b.store(following, cell)
            b.branch(b.compare("eq", following, stop), end, head, likely=True)
        b.start(end)

    def _trips(self, loop: s.For, start: SsaValue, stop: SsaValue) -> SsaValue:
        """Return the number of iterations of a loop that is not empty."""
        b = self.b
        last = b.op("udiv", b.add(b.op("sub", stop, start), word(-1)), word(loop.step))
        return b.add(last, word(1))

    def _iterate(self, loop: s.For, start: SsaValue, stop: SsaValue, plan: PollingPlan) -> None:
        """Emit a loop that runs at least once."""
        b = self.b
        if plan.weight and not plan.may_break:
            self._countdown.count(
                b.mul(b.op("sub", stop, start), word(-(-plan.weight // loop.step)))
            )
        b.store(start, cell := b.alloca("i64"))
        with self.expressions.invariant_cells(loop.body), b.loop() as head:
            if plan.each_iteration:
                self._countdown.poll_if_due(OUTER_WEIGHT)
            following, end, copies = b.load("i64", cell), b.label(), self._copies(loop)
            if plan.may_break:
                self._countdown.count(word(plan.weight * copies))
            for copy in range(copies):
                if copy:
                    b.leave_unless(b.compare("slt", following, stop), end)
                # Strength reduction is slow to compile, and cannot pay in a few iterations.
                self._iteration(loop, b.opaque(following) if loop.is_remainder else following)
                following = b.op("add nsw", following, word(loop.step))
            b.store(following, cell)
            b.branch(b.compare("slt", following, stop), head, end)
        b.start(end)

    def _parallel(self, loop: s.For, start: SsaValue, count: SsaValue) -> None:
        """Outline the loop's body as a task, and hand it to the thread pool."""
        b = self.b
        task = _Emitter(self.unit, self._facts, is_entry=False)
        closure = Closure(b, task.b)
        closure.carry_scope(loop, self.expressions, task.expressions)
        # Nothing outside the loop is released while it runs.
        task.live_owners.update(closure.carried)
        task.frame.caller = closure.carry(self.frame.caller)
        task.frame.log = closure.carry(self.frame.log)
        if _has_calls(loop.body):
            task._depth = closure.carry(self._depth)
            task.frame.runtime(stack_limits.limit_stack, THREAD)
        name = self.unit.unique("task")
        task._task(name, loop, closure.carry(start), closure.carry(count))
        worth_it = self.expressions.value(loop.threaded_if) if loop.threaded_if else word(1)
        args = (
            SsaValue("ptr", f"@{name}"),
            closure.fill(),
            count,
            b.convert("zext", worth_it, "i64"),
        )
        self.frame.fail_unless(self.frame.runtime(pool.run_parallel, THREAD, *args, result="i64"))

    def _task(self, name: str, loop: s.For, start: SsaValue, count: SsaValue) -> None:
        """Emit the function that `pool.run_parallel` gives to each thread."""
        b = self.b
        self._in_task = True
        head, claimed, end = b.label(), b.label(), b.label()
        b.store(word(-1), cell := b.alloca("i64"))
        b.start(head)
        b.store(b.add(b.load("i64", cell), word(1)), cell)
        b.leave_unless(b.compare("ne", _COUNTER, NULL), claimed)
        self._leave_if_stopped()
        b.store(b.let("i64", f"atomicrmw add {_COUNTER}, i64 1 monotonic"), cell)
        b.start(claimed)
        b.leave_unless(b.compare("ult", number := b.load("i64", cell), count), end)
        self._countdown.poll_if_due(OUTER_WEIGHT)
        self._iteration(loop, b.add(start, b.mul(number, word(loop.step))))
        b.jump(head)
        b.start(end)
        b.terminate("ret i64 1")
        self.frame.finish(name, "i64", [THREAD, CLOSURE, _COUNTER])
        if has_irregular_loop(loop.body, repeats=True, in_task=True):
            self.unit.module.fully_optimised.add(name)

    def _leave_if_stopped(self) -> None:
        stopped = self.expressions.call_field("stopped")
        flag = self.b.let("i64", f"load atomic i64, {stopped} monotonic, align 8")
        self.frame.fail_unless(self.b.compare("eq", flag, word(0)))
