"""Prints the IR as Python-like text, for people and for tests."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from tilery.ir import expressions as e
from tilery.ir import grids as g
from tilery.ir import statements as s
from tilery.ir.expressions import Op, UnaryOp
from tilery.ir.types import FLOAT64, INDEX, OWNER, to_dtype

_COMPARISON, _PREFIX, _ATOM = 1, 8, 9
_PRECEDENCE = {
    **dict.fromkeys((Op.LT, Op.LE, Op.EQ, Op.NE), _COMPARISON),
    **{Op.OR: 2, Op.XOR: 3, Op.AND: 4, Op.SHL: 5, Op.SHR: 5, Op.ADD: 6, Op.SUB: 6},
    **dict.fromkeys((Op.MUL, Op.DIV, Op.FLOORDIV, Op.MOD), 7),
}


def show(node: e.Expr | s.Stmt | s.Function | s.Program, *, variables: bool = False) -> str:
    """Return the text of some code. With `variables`, comments give the source variables.

    Buffers or labels that share a name get `@2`, `@3` and so on. A relaxed `+` is written `+~`.
    """
    if isinstance(node, s.Program):
        return "\n\n".join(show(function, variables=variables) for function in node.functions)
    printer = _Printer(variables)
    if isinstance(node, e.Expr):
        return printer.expr(node)
    lines = printer.function(node) if isinstance(node, s.Function) else printer.lines(node)
    return "\n".join(lines)


def _constant(const: e.Const) -> str:
    scalar = const.type.scalar
    if scalar == OWNER and not const.value:
        return "None"
    if scalar.kind == "bool":
        text, plain = str(bool(const.value)), const.type.lanes == 1
    else:
        text = str(to_dtype(scalar).type(const.value) if scalar.is_float else const.value)
        plain = const.type in (INDEX, FLOAT64)
    return text if plain else f"{const.type}({text})"


def _mask(mask: str) -> str:
    return f" where {mask}" if mask else ""


class _Printer:
    def __init__(self, variables: bool) -> None:
        self._variables = variables
        self._names: dict[e.Buffer | s.Label, str] = {}
        self._namesakes: Counter[tuple[type, str]] = Counter()

    def name(self, thing: e.Buffer | s.Label) -> str:
        if thing not in self._names:
            key = type(thing), thing.name
            self._namesakes[key] += 1
            count = self._namesakes[key]
            self._names[thing] = thing.name if count == 1 else f"{thing.name}@{count}"
        return self._names[thing]

    def expr(self, node: e.Expr | None, context: int = 0) -> str:
        if node is None:
            return ""
        text, precedence = self._expr(node)
        return f"({text})" if precedence < context else text

    def exprs(self, nodes: Iterable[e.Expr]) -> str:
        return ", ".join(self.expr(node) for node in nodes)

    def _expr(self, node: e.Expr) -> tuple[str, int]:
        match node:
            case e.Const():
                return _constant(node), _ATOM
            case e.Var(name):
                return name, _ATOM
            case e.Unary(UnaryOp.NEG | UnaryOp.NOT as op, value):
                return op.value + self.expr(value, _ATOM), _PREFIX
            case e.Binary(op, a, b, relaxed) if op in _PRECEDENCE:
                level = _PRECEDENCE[op]
                left = self.expr(a, level + (level == _COMPARISON))
                return f"{left} {op.value}{'~' * relaxed} {self.expr(b, level + 1)}", level
            case e.Load(buffer, indices, mask):
                return f"{self.name(buffer)}[{self.exprs(indices)}{_mask(self.expr(mask))}]", _ATOM
            case s.Section(base, indices, spanned, written=written):
                whole = self.name(node.buffer) if node.buffer else self.expr(base, _ATOM)
                parts = (":" if n in spanned else self.expr(x) for n, x in enumerate(indices))
                return f"{'writes' if written else 'reads'} {whole}[{', '.join(parts)}]", _ATOM
        name, arguments = self._call(node)
        return f"{name}({arguments})", _ATOM

    def _call(self, node: e.Expr) -> tuple[str, str]:
        match node:
            case e.Unary(op, value):
                return op.value, self.expr(value)
            case e.Binary(op, a, b):
                return op.value, self.exprs((a, b))
            case e.Select(condition, then, otherwise):
                return "select", self.exprs((condition, then, otherwise))
            case e.Cast(value):
                return str(node.type), self.expr(value)
            case e.Bitcast(value):
                return "bitcast", f"{self.expr(value)}, {node.type}"
            case e.Math(name, args):
                return name, self.exprs(args)
            case e.SnippetValue(snippet, args, number):
                return f"{snippet.name}.{number}", self.exprs(args)
            case e.Wide(outcome, inputs, fits, narrow, is_test):
                shown = (
                    f"{outcome}, {self.exprs(inputs)}, if {self.expr(fits)}: {self.expr(narrow)}"
                )
                return "wide_fits" if is_test else "wide", shown
            case e.AddressOf(buffer):
                return "address_of", self.name(buffer)
            case e.OwnerOf(buffer):
                return "owner_of", self.name(buffer)
            case e.Literal(data):
                return "literal", repr(data[:16]) + "..." * (len(data) > 16)
            case e.ThreadCount():
                return "thread_count", ""
            case e.Ramp(base, stride, lanes):
                return "ramp", f"{self.exprs((base, stride))}, {lanes}"
            case e.Broadcast(value, lanes):
                return "broadcast", f"{self.expr(value)}, {lanes}"
            case e.Shuffle(a, b, picks):
                return "shuffle", f"{self.exprs((a, b))}, {list(picks)}"
            case e.MaskBits(value):
                return "mask_bits", self.expr(value)
            case e.Reduce(op, value):
                return "reduce", f"{op.value}, {self.expr(value)}"
        raise TypeError(f"not an expression: {node!r}")

    def function(self, function: s.Function) -> Iterator[str]:
        params = ", ".join(
            f"{var.name}: {'extent' if var in function.extents else var.type}"
            for var in function.params
        )
        results = f" -> {', '.join(map(str, function.results))}" if function.results else ""
        yield f"def {function.name}({params}){results}:"
        yield from self._indented(function.body)

    def _indented(self, block: s.Block) -> list[str]:
        return [f"    {line}" for line in self.lines(block)]

    def lines(self, stmt: s.Stmt) -> list[str]:
        if not isinstance(stmt, s.Block):
            return self._statement(stmt)
        return [line for item in stmt.body for line in self._statement(item)] or ["pass"]

    def _statement(self, stmt: s.Stmt) -> list[str]:
        lines = [self._head(stmt)]
        if self._variables and stmt.variables:
            pairs = (f"{name} = {self.expr(value)}" for name, value in stmt.variables)
            lines[0] += f"  # {', '.join(pairs)}"
        match stmt:
            case s.If(_, then, otherwise):
                lines += self._indented(then)
                lines += ["else:", *self._indented(otherwise)] if otherwise.body else []
            case g.Grid(body=body):
                lines += self._indented(body)
            case s.HostCall(g.Dispatch(shader)):
                lines += [f"    {line}" for line in self.function(shader)]
            case s.For(body=body) | s.While(body) | s.Labelled(_, body) | (s.Block() as body):
                lines += self._indented(body)
        return lines

    def _head(self, stmt: s.Stmt) -> str:
        match stmt:
            case s.Block():
                return "block:"
            case g.Grid(groups, size):
                return f"on ({self.exprs(groups)}) workgroups of {size}:"
            case g.Shared(buffer, shape):
                return f"share {self._declaration(buffer, shape)}"
            case g.Barrier():
                return "barrier"
            case g.Exchange(buffer, _, value):
                return (
                    f"{self.expr(e.Load(buffer))} = exchange({self.expr(value)}, {stmt.distance})"
                )
            case g.AtomicAdd(buffer, indices, value):
                return f"atomic {self.expr(e.Load(buffer, indices))} += {self.expr(value)}"
            case g.AtomicMax(buffer, indices, value):
                return f"atomic {self.expr(e.Load(buffer, indices))} max= {self.expr(value)}"
            case s.Let(var, value):
                return f"{var.name} = {self.expr(value)}"
            case s.Allocate(buffer, shape, order, zeroed):
                options = (f", order={order}" if order else "") + ", zeroed" * zeroed
                options += ", mirrored" * stmt.is_mirrored
                return f"allocate {self._declaration(buffer, shape)}{options}"
            case s.Bind(buffer, owner, address, shape, strides):
                place = f"at {self.expr(address)}, strides [{self.exprs(strides)}]"
                return f"bind {self._declaration(buffer, shape)} {place}, in {self.expr(owner)}"
            case s.Prefetch(buffer, indices):
                return f"prefetch {self.expr(e.Load(buffer, indices))}"
            case s.Save(buffer, starts, stops):
                spans = (
                    f"{self.expr(a)}:{self.expr(b)}" for a, b in zip(starts, stops, strict=True)
                )
                purpose = "for the call " * stmt.for_call
                return f"save {purpose}{self.name(buffer)}[{', '.join(spans)}]"
            case s.HoldSignals(condition):
                return f"hold signals if {self.expr(condition)}"
            case s.Free(buffer):
                return f"free {self.name(buffer)}"
            case s.Store(buffer, indices, value, mask):
                return f"{self.expr(e.Load(buffer, indices, mask))} = {self.expr(value)}"
            case s.Check(condition, exception):
                return f"check {self.expr(condition)} else {exception.__name__}"
            case s.If(condition):
                return f"{'attempt ' * stmt.attempt}if {self.expr(condition)}:"
            case s.For():
                return self._loop(stmt)
            case s.While():
                return "while True:"
            case s.Labelled(label):
                return f"label {self.name(label)}:"
            case s.Exit(label):
                return f"exit {self.name(label)}"
            case s.Return(values):
                return f"return {self.exprs(values)}".rstrip()
            case s.Call(results, function, args, sections):
                targets = f"{self.exprs(results)} = " if results else ""
                touches = f" which {self.exprs(sections)}" if sections else ""
                return f"{targets}call {function}({self.exprs(args)}){touches}"
            case s.HostCall(function, _, args):
                return f"host {getattr(function, '__name__', 'function')}({self.exprs(args)})"
            case s.Stop(_, values):
                return f"stop at line {stmt.loc and stmt.loc.line} with ({self.exprs(values)})"
        raise TypeError(f"not a statement: {stmt!r}")

    def _declaration(self, buffer: e.Buffer, shape: tuple[e.Expr, ...]) -> str:
        return f"{self.name(buffer)}: {buffer.type}[{self.exprs(shape)}]"

    def _loop(self, loop: s.For) -> str:
        kind = "" if loop.kind is s.LoopKind.SERIAL else loop.kind.value
        if loop.lanes:
            kind += f"({loop.lanes} x {loop.copies})" if loop.copies > 1 else f"({loop.lanes})"
        if loop.threaded_if is not None:
            kind += f"(if {self.expr(loop.threaded_if)})"
        if loop.in_order_if is not None:
            kind += f"(in order if {self.expr(loop.in_order_if)})"
        bounds = self.exprs((loop.start, loop.stop)) + f", {loop.step}" * (loop.step != 1)
        return f"{kind} for {loop.var.name} in range({bounds}):".lstrip()
