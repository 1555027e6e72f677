"""Emits one kernel, statement by statement."""

from __future__ import annotations

from tilery.analysis.strides import mentions
from tilery.backends.llvm.arithmetic import to_memory
from tilery.backends.llvm.expressions import Term
from tilery.backends.llvm.ssa import SsaValue, word
from tilery.backends.llvm.writer import FunctionWriter, ModuleText
from tilery.backends.ptx import machine, memory
from tilery.backends.ptx.expressions import Expressions
from tilery.backends.ptx.warps import exchanged
from tilery.errors import InternalError
from tilery.ir import grids as g
from tilery.ir import statements as s
from tilery.ir.expressions import Buffer, Load
from tilery.ir.visit import walk
from tilery.runtime.artifact import Failure
from tilery.runtime.device.cuda.layout import ENTRY, HEADER, REPORT_WORDS, WARP_BITS, WORD, Report
from tilery.runtime.device.interface import Shader

# `while` loops read the flag once in so many iterations, as it lies in the host's memory.
_POLL_INTERVAL = 1 << 14
_MAX_UNROLLED_TRIPS = 16
# So many invocations can each have all the registers that one may. A larger workgroup needs a
# launch bound. A smaller one gets none, since ptxas would then spill to fit one more workgroup.
_ROOMY_WORKGROUP = 256
_HEADER = {name: SsaValue("i64", f"%{name}") for name in HEADER}
_RELAXED = 'syncscope("device") monotonic'


def emit_shader(dispatch: g.Dispatch, *, others_may_fail: bool) -> Shader:
    module = ModuleText(converts_halves=True)
    b = FunctionWriter(module)
    emitter = _StatementEmitter(b, dispatch)
    params = emitter.begin(others_may_fail)
    emitter.block(dispatch.shader.body)
    b.terminate("ret void")
    b.finish(ENTRY, "ptx_kernel void", params, "convergent")
    if dispatch.size > _ROOMY_WORKGROUP:
        bound = module.metadata(f'ptr @{ENTRY}, !"maxntidx", i32 {dispatch.size}')
        module.directives.append(f"!nvvm.annotations = !{{{bound}}}")
    code = machine.assemble(module, WORD * len(params)).encode()
    failures = tuple(emitter.failures)
    return Shader(code, dispatch.title, frozenset(), dispatch.writes, failures, dispatch.size)


class _StatementEmitter:
    def __init__(self, b: FunctionWriter, dispatch: g.Dispatch) -> None:
        self._b, self._x, self._dispatch = b, Expressions(b), dispatch
        self._ends: dict[s.Label, str] = {}
        self._fallible: s.Label | None = None
        self._iterations = b.alloca("i32")
        self._arrays: list[Buffer] = []
        self._own: set[Buffer] = set()  # These are private or shared.
        self.failures: list[Failure] = []

    def begin(self, others_may_fail: bool) -> list[SsaValue]:
        """Emit the prologue, which reads the position in the grid. Return the parameters."""
        b, variables = self._b, self._x.variables
        b.store(SsaValue("i32", "0"), self._iterations)
        if others_may_fail:
            # A failure in this same dispatch must not count, or a barrier would wait for ever.
            # So a stale value does no harm, and the load may be cached.
            failed = b.load("i64", self._pointer("status"), ", align 8")
            is_clear, is_own = (b.compare("eq", failed, x) for x in (word(0), _HEADER["serial"]))
            with b.rarely_unless(b.op("or", is_clear, is_own)):
                b.terminate("ret void")
        self._read_position(anew=False)
        variables[g.SUBGROUP_BITS.name] = Term(word(WARP_BITS))
        params = list(_HEADER.values())
        for param in self._dispatch.shader.params:
            params.append(b.fresh("i64"))
            variables[param.name] = Term(params[-1])
        return params

    def block(self, block: s.Block) -> None:
        with self._x.variables.nested():
            for stmt in block.body:
                self._statement(stmt)

    def _statement(self, stmt: s.Stmt) -> None:
        b, x = self._b, self._x
        match stmt:
            case s.Let(var, value):
                x.variables[var.name] = x.term(value)
            case g.AtomicAdd(buffer, indices, value) | g.AtomicMax(buffer, indices, value):
                address, step = x.buffers[buffer].address(b, x.values(indices)), x.value(value)
                op = "add" if isinstance(stmt, g.AtomicAdd) else "umax"
                b.let(step.type, f"atomicrmw {op} {address}, {step} {_RELAXED}")
            case g.Exchange(buffer, _, value):
                received = exchanged(b, x.value(value), value.type, stmt.distance)
                x.buffers[buffer].store(b, (), received)
            case s.Store(buffer, indices, value):
                x.buffers[buffer].store(b, x.values(indices), x.value(value))
            case s.Check():
                self._check(stmt)
            case s.Block():
                self.block(stmt)
            case s.Allocate(buffer):
                x.buffers[buffer] = memory.allocate(b, stmt)
                self._own.add(buffer)
            case s.Bind():
                self._bind(stmt)
            case s.Free():
                pass
            case s.If(condition, then, otherwise):
                other, end = b.label(), b.label()
                b.leave_unless(x.value(condition), other)
                with b.conditional():
                    self.block(then)
                    b.jump(end)
                    b.start(other)
                    self.block(otherwise)
                b.start(end)
            case s.For():
                self._for(stmt)
            case s.While(body):
                with b.loop() as head:
                    self._stop_if_cancelled()
                    self.block(body)
                    b.jump(head)
            case s.Labelled(label, body):
                outer, self._ends[label] = self._fallible, b.label()
                self._fallible = label if isinstance(stmt, g.Fallible) else outer
                with x.variables.nested():
                    if isinstance(stmt, g.Seldom):
                        self._read_position(anew=True)
                    self.block(body)
                self._fallible = outer
                b.start(self._ends[label])
            case s.Exit(label):
                b.jump(self._ends[label])
            case s.Return():
                b.terminate("ret void")
            case g.Barrier():
                b.call("void", "llvm.nvvm.barrier0")
            case _:
                raise InternalError(f"no PTX for {type(stmt).__name__}")

    def _bind(self, stmt: s.Bind) -> None:
        """Emit the declaration of an array. They come in the order of the dispatch's `writes`."""
        b, x, dispatch = self._b, self._x, self._dispatch
        group = dispatch.alias_groups[len(self._arrays)]
        self._arrays.append(stmt.buffer)
        members = zip(dispatch.alias_groups, dispatch.writes, strict=True)
        x.buffers[stmt.buffer] = memory.bind(
            b,
            b.convert("ptrtoint", x.value(stmt.address), "i64"),
            x.values(stmt.strides),
            stmt.buffer.type,
            alias_class=f"group {group}",
            is_constant=not any(is_written for other, is_written in members if other == group),
        )

    def _for(self, loop: s.For) -> None:
        b, x = self._b, self._x
        start, stop = x.values((loop.start, loop.stop))
        if start.literal is not None and stop.literal is not None:
            counts = range(start.literal, stop.literal, loop.step)
            if not counts[_MAX_UNROLLED_TRIPS:] and self._walks_own_array(loop):
                for count in counts:
                    with x.variables.nested():
                        x.variables[loop.var.name] = Term(word(count))
                        self.block(loop.body)
                return
        b.leave_unless(b.compare("slt", start, stop), end := b.label())
        b.store(start, cell := b.alloca("i64"))
        with b.loop() as head, x.variables.nested():
            x.variables[loop.var.name] = Term(counter := b.load("i64", cell))
            self.block(loop.body)
            b.store(following := b.op("add nsw", counter, word(loop.step)), cell)
            b.branch(b.compare("slt", following, stop), head, end)
        b.start(end)

    def _walks_own_array(self, loop: s.For) -> bool:
        """Return whether unrolling could keep an array in registers, or merge shared loads."""
        return any(
            mentions(loop.var, *node.indices)
            for node in walk(loop.body)
            if isinstance(node, Load | s.Store) and node.buffer in self._own
        )

    def _check(self, stmt: s.Check) -> None:
        """Emit a check. Only the first invocation that fails describes its failure."""
        b, serial = self._b, _HEADER["serial"]
        assert Report.VALUES + len(stmt.values) <= REPORT_WORDS
        with b.rarely_unless(self._x.value(stmt.condition)):
            status = self._pointer("status")
            swap = b.let("{i64, i1}", f"cmpxchg {status}, i64 0, {serial} {_RELAXED} monotonic")
            b.leave_unless(b.let("i1", f"extractvalue {swap}, 1"), reported := b.label())
            values = (to_memory(b, self._x.value(value), value.type) for value in stmt.values)
            for n, value in enumerate([serial, word(len(self.failures)), *values], Report.SERIAL):
                b.store(value, self._pointer("report", n), f", align {WORD}")
            b.start(reported)
            self._abort()
        types = tuple(value.type for value in stmt.values)
        self.failures.append(Failure(stmt.exception, stmt.message, types, stmt.loc))

    def _abort(self) -> None:
        """Leave the kernel, or only the `Fallible` part of it if a barrier follows."""
        if self._fallible:
            self._b.jump(self._ends[self._fallible])
        else:
            self._b.terminate("ret void")

    def _stop_if_cancelled(self) -> None:
        """Poll for Ctrl-C, once in `_POLL_INTERVAL` iterations."""
        b = self._b
        count = b.add(b.load("i32", self._iterations), SsaValue("i32", "1"))
        b.store(count, self._iterations)
        phase = b.op("and", count, SsaValue("i32", str(_POLL_INTERVAL - 1)))
        with b.rarely_unless(b.compare("ne", phase, SsaValue("i32", "0"))):
            address = self._pointer("report", Report.CANCELLED)
            flag = b.let("i64", f"load volatile i64, {address}, align {WORD}")
            with b.rarely_unless(b.compare("eq", flag, word(0))):
                self._abort()

    def _pointer(self, name: str, words: int = 0) -> SsaValue:
        pointer = self._b.convert("inttoptr", _HEADER[name], memory.GLOBAL)
        return memory.offset(self._b, pointer, words * WORD)

    def _read_position(self, *, anew: bool) -> None:
        """Define `GROUP` and `LOCAL`. What is read anew, LLVM can neither hoist nor reuse."""
        b, variables = self._b, self._x.variables

        def read(name: str) -> SsaValue:
            if anew:
                value = b.let("i32", f'call i32 asm sideeffect "mov.u32 $0, %{name};", "=r"()')
            else:
                value = b.call("i32", f"llvm.nvvm.read.ptx.sreg.{name}")
            return b.convert("zext", value, "i64")

        for axis, var in zip("xyz", g.GROUP, strict=True):
            variables[var.name] = Term(b.add(read(f"ctaid.{axis}"), _HEADER[f"first_{axis}"]))
        local = read("tid.x")
        b.call("void", "llvm.assume", b.compare("ult", local, word(self._dispatch.size)))
        variables[g.LOCAL.name] = Term(local)
