"""Emit one shader, statement by statement."""

from __future__ import annotations

from tilery.analysis.effects import effects
from tilery.backends.vulkan import arithmetic, subgroups
from tilery.backends.vulkan.expressions import ExpressionEmitter
from tilery.backends.vulkan.shader_module import ShaderModule
from tilery.backends.vulkan.structured_flow import StructuredFlow
from tilery.errors import InternalError
from tilery.ir import grids as g
from tilery.ir import statements as s
from tilery.ir.expressions import Const, Op
from tilery.ir.types import BOOL, INDEX, UINT32, UINT64, Type
from tilery.runtime.artifact import Failure
from tilery.runtime.device.interface import Shader
from tilery.runtime.device.vulkan.layout import PUSHED, STATUS_WORDS, WORD
from tilery.spirv import Id

_UNROLLED_TRIPS = 8
# `while` loops read the flag once in so many iterations, as it lies in the host's memory.
_POLL_INTERVAL = 1 << 14
# The first is a scope, and the second is memory semantics.
_WORKGROUP, _SHARED_MEMORY_IN_ORDER = 2, 0x108


def emit_shader(dispatch: g.Dispatch, *, others_may_fail: bool) -> Shader:
    code, function = ShaderModule(), dispatch.shader
    with code.b.function(code.b.emit("OpTypeVoid")) as (main, _):
        emitter = _StatementEmitter(code)
        emitter.begin(function, dispatch.size, others_may_fail)
        emitter.block(function.body)
        if code.b.current_block:
            code.end("OpReturn")
    binary, failures = code.finish(main, dispatch.size), tuple(emitter.failures)
    abilities = frozenset(code.abilities)
    return Shader(binary, dispatch.title, abilities, dispatch.writes, failures, dispatch.size)


class _StatementEmitter:
    def __init__(self, code: ShaderModule) -> None:
        self._c, self._x, self._control = code, ExpressionEmitter(code), StructuredFlow(code)
        self._pushed = self._read_push_constants()
        self._fallible: s.Label | None = None
        self._iterations: Id | None = None
        self.failures: list[Failure] = []

    def _read_push_constants(self) -> dict[str, Id]:
        c, b = self._c, self._c.b
        layout = b.emit("OpTypeStruct", *[c.type(UINT64)] * len(PUSHED), result=b.new_id())
        b.emit("OpDecorate", layout, "Block")
        for number in range(len(PUSHED)):
            b.emit("OpMemberDecorate", layout, number, "Offset", number * WORD)
        pushed = b.emit("OpLoad", layout, c.global_variable("PushConstant", layout))
        return {name: c.op("CompositeExtract", UINT64, pushed, n) for n, name in enumerate(PUSHED)}

    def begin(self, function: s.Function, size: int, others_may_fail: bool) -> None:
        """Emit the prologue, which reads the position in the grid and the parameters."""
        c, variables = self._c, self._x.variables
        if others_may_fail:
            # A failure in this same dispatch must not count, or a barrier would wait for ever.
            failed = c.op("UConvert", UINT64, c.atomic("Load", self._pushed["status"]))
            before = (c.offset(x, -1) for x in (failed, self._pushed["serial"]))
            with c.when(c.op("ULessThan", BOOL, *before)):
                c.end("OpReturn")
        group = c.built_in("WorkgroupId", c.b.emit("OpTypeVector", c.type(UINT32), 3))
        for axis, var in enumerate(g.GROUP):
            own = c.op("UConvert", INDEX, c.op("CompositeExtract", UINT32, group, axis))
            variables[var.name] = c.op("IAdd", INDEX, own, self._pushed[f"first_{'xyz'[axis]}"])
        local = c.built_in("LocalInvocationIndex", c.type(UINT32))
        if g.SUBGROUP_BITS.name in effects(function.body).names:
            local, bits = subgroups.position(c, local, size)
            variables[g.SUBGROUP_BITS.name] = c.op("UConvert", INDEX, bits)
        variables[g.LOCAL.name] = c.op("UConvert", INDEX, local)
        # See `pipelines._adapted`. The driver cannot know that these bits are 0.
        unknown = c.op("ShiftRightLogical", UINT64, self._pushed["serial"], c.constant(32))
        switch = c.op("UConvert", UINT64, c.op("SpecConstant", UINT32, 0))
        wanted = c.op("BitwiseAnd", UINT64, unknown, switch)
        self._x.opaque_zero = c.op("BitwiseAnd", UINT64, wanted, variables[g.LOCAL.name])
        for n, param in enumerate(function.params):
            variables[param.name] = c.load(c.offset(self._pushed["parameters"], n * WORD), INDEX)

    def block(self, block: s.Block) -> None:
        with self._x.variables.nested():
            for stmt in block.body:
                if self._c.b.current_block:
                    self._statement(stmt)

    def _statement(self, stmt: s.Stmt) -> None:
        c, x, control = self._c, self._x, self._control
        match stmt:
            case s.Let(var, value):
                x.variables[var.name] = x.value(value)
            case g.AtomicAdd(buffer, indices, value):
                self._add_atomically(x.address(buffer, indices), x.value(value), buffer.type)
            case g.Exchange(buffer, _, value):
                other = subgroups.exchanged(c, x.value(value), value.type, stmt.distance)
                x.store(buffer, (), other)
            case g.AtomicMax(buffer, indices, value):
                c.atomic("UMax", x.address(buffer, indices), x.value(value))
            case s.Store(buffer, indices, value):
                x.store(buffer, indices, x.value(value))
            case s.Check():
                self._check(stmt)
            case s.Block():
                self.block(stmt)
            case s.Allocate():
                x.allocate(stmt)
            case s.Bind():
                x.bind(stmt)
            case s.Free():
                pass
            case s.If(condition, then, otherwise):
                control.branch(
                    x.value(condition), lambda: self.block(then), lambda: self.block(otherwise)
                )
            case s.For():
                self._for(stmt)
            case s.While(body):
                with control.loop(lambda: c.constant(1, BOOL), lambda: None):
                    self._stop_if_cancelled()
                    self.block(body)
            case s.Labelled(label, body):
                outer = self._fallible
                self._fallible = label if isinstance(stmt, g.Fallible) else outer
                with control.labelled(label):
                    self.block(body)
                self._fallible = outer
            case s.Exit(label):
                control.leave(label)
            case s.Return():
                c.end("OpReturn")
            case g.Barrier():
                numbers = _WORKGROUP, _WORKGROUP, _SHARED_MEMORY_IN_ORDER
                c.b.emit("OpControlBarrier", *map(c.constant, numbers))
            case _:
                raise InternalError(f"no SPIR-V for {type(stmt).__name__}")

    def _for(self, loop: s.For) -> None:
        c, x = self._c, self._x
        counter, stop = c.b.variable("Function", c.type(INDEX)), x.value(loop.stop)
        c.b.emit("OpStore", counter, x.value(loop.start))

        def goes_on() -> Id:
            x.variables[loop.var.name] = c.op("Load", INDEX, counter)
            return c.op("SLessThan", BOOL, x.variables[loop.var.name], stop)

        def advance() -> None:
            c.b.emit("OpStore", counter, c.offset(c.op("Load", INDEX, counter), loop.step))

        ends = [end.value for end in (loop.start, loop.stop) if isinstance(end, Const)]
        hint = "Unroll" if len(ends) == 2 and ends[1] - ends[0] <= _UNROLLED_TRIPS else "None"
        with x.variables.nested(), self._control.loop(goes_on, advance, hint):
            self.block(loop.body)

    def _check(self, stmt: s.Check) -> None:
        """Emit a check. Only the first invocation that fails describes its failure."""
        c, status = self._c, self._pushed["status"]
        assert len(stmt.values) <= STATUS_WORDS - 2
        types = tuple(value.type for value in stmt.values)
        with c.when(c.op("LogicalNot", BOOL, self._x.value(stmt.condition))):
            serial = c.op("UConvert", UINT32, self._pushed["serial"])
            earlier = c.atomic("CompareExchange", status, serial, c.constant(0))
            with c.when(c.op("IEqual", BOOL, earlier, c.constant(0))):
                c.store(c.offset(status, WORD), INDEX, c.constant(len(self.failures), INDEX))
                for n, value in enumerate(stmt.values, 2):
                    c.store(c.offset(status, n * WORD), value.type, self._x.value(value))
            self._abort()
        self.failures.append(Failure(stmt.exception, stmt.message, types, stmt.loc))

    def _abort(self) -> None:
        """Leave the shader, or only the `Fallible` part of it if a barrier follows."""
        if self._fallible:
            self._control.leave(self._fallible)
        else:
            self._c.end("OpReturn")

    def _stop_if_cancelled(self) -> None:
        """Poll for Ctrl-C, once in `_POLL_INTERVAL` iterations."""
        c, b = self._c, self._c.b
        if not self._iterations:
            pointer = b.emit("OpTypePointer", "Function", c.type(UINT32))
            self._iterations = b.emit("OpVariable", pointer, "Function", c.constant(0))
        count = c.op("IAdd", UINT32, c.op("Load", UINT32, self._iterations), c.constant(1))
        b.emit("OpStore", self._iterations, count)
        phase = c.op("BitwiseAnd", UINT32, count, c.constant(_POLL_INTERVAL - 1))
        with c.when(c.op("IEqual", BOOL, phase, c.constant(0))):
            flag = c.atomic("Load", self._pushed["cancel"])
            with c.when(c.op("INotEqual", BOOL, flag, c.constant(0))):
                self._abort()

    def _add_atomically(self, address: Id, value: Id, type_: Type) -> None:
        """Add in halves of 32 bits, since few devices have wider atomics. Carries commute too."""
        c = self._c
        low = c.resize(value, type_, UINT32)
        before = c.atomic("IAdd", address, low)
        if type_.bits == 64:
            fits = arithmetic.binary(c, Op.ADD_FITS, UINT32, before, low)
            carry = c.select(UINT32, fits, c.constant(0), c.constant(1))
            upper = c.op("ShiftRightLogical", UINT64, value, c.constant(32))
            high = c.op("IAdd", UINT32, c.resize(upper, UINT64, UINT32), carry)
            with c.when(c.op("INotEqual", BOOL, high, c.constant(0))):
                c.atomic("IAdd", c.offset(address, 4), high)
