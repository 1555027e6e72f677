"""Emits a kernel's expressions, which are all scalars."""

from __future__ import annotations

from tilery.backends.llvm import arithmetic
from tilery.backends.llvm.expressions import Term, fused_multiply_add
from tilery.backends.llvm.ssa import SsaValue, constant, like, memory_type
from tilery.backends.llvm.writer import FunctionWriter
from tilery.backends.ptx.memory import Place
from tilery.errors import InternalError
from tilery.ir import expressions as e
from tilery.ir.expressions import Op
from tilery.ir.scope import Scope
from tilery.ir.types import FLOAT16, FLOAT32, UINT64, Type


class Expressions:
    """Emits the expressions of one kernel, and knows its variables and buffers."""

    def __init__(self, b: FunctionWriter) -> None:
        self._b = b
        self.variables: Scope[str, Term] = Scope()
        self.buffers: dict[e.Buffer, Place] = {}

    def value(self, node: e.Expr) -> SsaValue:
        return self.term(node).value

    def values(self, nodes: tuple[e.Expr, ...]) -> list[SsaValue]:
        return [self.term(node).value for node in nodes]

    def term(self, node: e.Expr) -> Term:
        match node:
            case e.Var(name):
                return self.variables[name]
            case e.Binary():
                return self._binary(node, self.term(node.a), self.term(node.b))
        return Term(self._plain(node))

    def _binary(self, node: e.Binary, x: Term, y: Term) -> Term:
        b, op, type_ = self._b, node.op, node.a.type
        if node.relaxed and op in (Op.ADD, Op.SUB) and (x.factors or y.factors):
            return Term(fused_multiply_add(b, op, type_, x, y))
        is_logical = op is Op.SHL or (op is Op.SHR and type_.kind == "uint")
        if is_logical and type_.bits == 64 and y.value.literal is None:
            return Term(self._shifted(op, x.value, y.value))
        value = arithmetic.binary(b, op, type_, x.value, y.value)
        may_fuse = node.relaxed and op is Op.MUL and type_.is_float and type_.bits > 16
        return Term(value, factors=(x.value, y.value) if may_fuse else None)

    def _shifted(self, op: Op, x: SsaValue, count: SsaValue) -> SsaValue:
        """Shift 64 bits with PTX's own instruction, which gives 0 for a large count.

        LLVM 22 would choose it too, but drops the upper half of the count as it does so.
        """
        b, name = self._b, "shl.b64" if op is Op.SHL else "shr.u64"
        count = b.convert("trunc", b.intrinsic("umin", count, like(count, 64)), "i32")
        asm = f'call i64 asm "{name} $0, $1, $2;", "=l,l,r"({x}, {count})'
        return b.pure("i64", f"{asm} nounwind willreturn memory(none)", x, count)

    def _plain(self, node: e.Expr) -> SsaValue:
        b = self._b
        match node:
            case e.Const(number):
                return constant(number, node.type)
            case e.Load(buffer, indices):
                return self.buffers[buffer].load(b, self.values(indices))
            case e.Unary(op, x):
                return arithmetic.unary(b, op, node.type, self.value(x))
            case e.Select(condition, then, otherwise):
                return b.select(self.value(condition), self.value(then), self.value(otherwise))
            case e.Cast(x) if x.type.is_float and node.type.is_integer:
                return self._truncated(self.value(x), x.type, node.type)
            case e.Cast(x):
                return arithmetic.cast(b, self.value(x), x.type, node.type)
            case e.Bitcast(x):
                stored = arithmetic.to_memory(b, self.value(x), x.type)
                bits = b.convert("bitcast", stored, memory_type(node.type))
                return arithmetic.from_memory(b, bits, node.type)
            case e.Math("fma", args):
                return b.intrinsic("fma", *self.values(args))
        raise InternalError(f"no PTX for {node!r}")

    def _truncated(self, x: SsaValue, source: Type, target: Type) -> SsaValue:
        """Convert to an integer. What does not fit is as on x86, where a GPU would saturate."""
        b = self._b
        if source is FLOAT16:
            x, source = arithmetic.cast(b, x, source, FLOAT32), FLOAT32
        limit = 2.0**31 if target.limits[1] < 1 << 31 else 2.0**63
        least = constant(-limit, source)
        if target == UINT64:
            is_beyond = b.compare("oge", x, constant(2 * limit, source))
            x = b.select(is_beyond, constant(0.0, source), x)
            fits = b.compare("oge", x, least)
        else:
            fits = b.compare("olt", b.intrinsic("fabs", x), constant(limit, source))
        return arithmetic.cast(b, b.select(fits, x, least), source, target)
