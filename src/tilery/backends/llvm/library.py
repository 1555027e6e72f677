"""Translates the run-time library, whose language `abi.native.language` describes, to LLVM IR."""

from __future__ import annotations

import ast
import inspect
import sys
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any

from tilery.abi.native.language import COROUTINE_WORDS, OFFSETS, ROUTINES, WORD, symbol
from tilery.abi.signature import load_models
from tilery.backends.llvm.ssa import SsaValue, listed, word
from tilery.backends.llvm.writer import FunctionWriter, ModuleText
from tilery.errors import InternalError
from tilery.runtime.library import PART_MODULES, Part
from tilery.runtime.native import (
    c_calls,
    calls,
    captures,
    class_queries,
    cycles,
    delegates,
    dict_tables,
    handover,
    heap,
    inner_loops,
    kernel_calls,
    loans,
    memory,
    numpy_loops,
    polls,
    pool,
    pure_calls,
    set_tables,
    stack_limits,
    state,
    tables,
    texts,
    undo,
    undo_call,
)

_CORE = (
    *(c_calls, calls, captures, class_queries, cycles, delegates, handover, heap, inner_loops),
    *(kernel_calls, loans, memory, numpy_loops, polls, pool, pure_calls, stack_limits, state),
    *(undo, undo_call),
)
# Each short string or small object goes through these, and the calls would double their cost.
_INLINED = (
    *(tables.mark_at, tables.copy_row, dict_tables._home, dict_tables._link),
    *(set_tables._has_key, set_tables._is_too_full, set_tables._vacancy),
    *(heap.give_back, heap.take_free, heap._free_list, memory.allocate_in_heap, memory._started),
    *(memory._recycle, texts._character, texts._claim, texts._mixed, texts._packed),
)
_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "sdiv",
    ast.Mod: "srem",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.LShift: "shl",
    ast.RShift: "ashr",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "slt",
    ast.LtE: "sle",
    ast.Gt: "sgt",
    ast.GtE: "sge",
}
_ATOMIC_UPDATES = {"add": "add", "swap": "xchg"}


def library_module(architecture: str, part: Part = Part.CORE) -> ModuleText:
    """Return a module that defines one part of the library."""
    module = ModuleText()
    names: set[str] = set()
    load_models()
    marked = dict.fromkeys(sys.modules[routine.__module__] for routine in ROUTINES.values())
    sources = (*_CORE, *marked) if part is Part.CORE else map(import_module, PART_MODULES[part])
    for source in sources:
        for node in ast.parse(inspect.getsource(source)).body:
            if isinstance(node, ast.AsyncFunctionDef):
                _Coroutine(module, source, architecture).define(node)
            elif isinstance(node, ast.FunctionDef) and (
                source not in marked or vars(source)[node.name] in ROUTINES.values()
            ):
                assert node.name not in names, f"two routines are named {node.name}"
                names.add(node.name)
                _Routine(module, source, architecture).define(node)
    return module


def _c_symbol(name: str) -> str:
    """Return a C function's symbol. The loader gives some its own names: see `runtime.linker`."""
    return symbol(name) if name.startswith(("PyArray_", "PyExc_")) else name


class _Routine:
    def __init__(self, module: ModuleText, source: ModuleType, architecture: str) -> None:
        self._b = FunctionWriter(module)
        self._globals = vars(source)
        self._architecture = architecture
        self._locals: dict[str, SsaValue] = {}

    def define(self, function: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        b = self._b
        params = [b.fresh("i64") for _ in function.args.args]
        for param, value in zip(function.args.args, params, strict=True):
            b.store(value, self._place(ast.Name(param.arg)))
        self._block(function.body)
        b.terminate("ret i64 0")
        linkage = "internal " if function.name.startswith("_") else ""
        is_inlined = self._globals[function.name] in _INLINED
        b.module.inlines |= is_inlined
        b.finish(symbol(function.name), f"{linkage}i64", params, "alwaysinline" * is_inlined)

    def _return(self, value: SsaValue) -> None:
        self._b.terminate(f"ret {value}")

    def _variable(self) -> SsaValue:
        return self._b.alloca("i64")

    def _block(self, body: list[ast.stmt]) -> None:
        for stmt in body:
            self._statement(stmt)

    def _statement(self, stmt: ast.stmt) -> None:
        b = self._b
        match stmt:
            case ast.Expr(ast.Constant()):
                pass
            case ast.Expr(value):
                self._value(value)
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                b.store(self._value(value), self._place(target))
            case ast.AugAssign(target, op, value):
                b.store(self._value(ast.BinOp(target, op, value)), self._place(target))
            case ast.Return(result):
                self._return(self._value(result or ast.Constant(0)))
            case ast.If(test, then, otherwise) if (known := self._known(test)) is not None:
                self._block(then if known else otherwise)
            case ast.If(test, then, otherwise):
                other, end = b.label(), b.label()
                b.leave_unless(self._truth(test), other)
                self._block(then)
                b.jump(end)
                b.start(other)
                self._block(otherwise)
                b.start(end)
            case ast.While(test, body):
                head, end = b.label(), b.label()
                b.start(head)
                b.leave_unless(self._truth(test), end)
                self._block(body)
                b.jump(head)
                b.start(end)
            case ast.For(ast.Name() as counter, ast.Call(ast.Name("range"), [*start, stop]), body):
                step = ast.AugAssign(counter, ast.Add(), ast.Constant(1))
                b.store(self._value(start[0]) if start else word(0), self._place(counter))
                self._statement(
                    ast.While(ast.Compare(counter, [ast.Lt()], [stop]), [*body, step], [])
                )
            case _:
                raise InternalError(f"not in the library's language: {ast.unparse(stmt)}")

    def _place(self, node: ast.expr) -> SsaValue:
        b = self._b
        match node:
            case ast.Name(name):
                if name not in self._locals:
                    self._locals[name] = self._variable()
                return self._locals[name]
            case ast.Attribute(record, field):
                base, offset = self._value(record), word(OFFSETS[field])
            case ast.Subscript(words, index):
                base, offset = self._value(words), b.mul(self._value(index), word(WORD))
            case _:
                raise InternalError(f"not a place: {ast.unparse(node)}")
        return b.offset(b.convert("inttoptr", base, "ptr"), offset)

    def _known(self, node: ast.expr) -> Any:
        """Return what a constant or a name of the module stands for, or None."""
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name) if name not in self._locals:
                return self._globals[name]
            case ast.Attribute(record, "WORDS"):
                return self._known(record).WORDS
        return None

    def _truth(self, node: ast.expr) -> SsaValue:
        return self._b.compare("ne", self._value(node), word(0))

    def _value(self, node: ast.expr) -> SsaValue:
        b = self._b
        known = self._known(node)
        match node:
            case _ if isinstance(known, int):
                return word(known)
            case _ if isinstance(known, FunctionType):
                return self._address(SsaValue("ptr", f"@{symbol(known.__name__)}"))
            case ast.Attribute(ast.Name("c"), name):
                name = _c_symbol(name)
                b.module.declarations[name] = f"@{name} = external global i8"
                return self._address(SsaValue("ptr", f"@{name}"))
            case ast.BinOp(left, ast.FloorDiv() | ast.Mod() as op, right):  # These may trap.
                a, divisor = self._value(left), self._value(right)
                return b.let("i64", f"{_OPERATORS[type(op)]} {a}, {divisor.ref}")
            case ast.BinOp(left, op, right):
                return b.op(_OPERATORS[type(op)], self._value(left), self._value(right))
            case ast.Compare(left, [test], [right]):
                holds = b.compare(_OPERATORS[type(test)], self._value(left), self._value(right))
                return b.convert("zext", holds, "i64")
            case ast.UnaryOp(ast.Not(), operand):
                return self._value(ast.Compare(operand, [ast.Eq()], [ast.Constant(0)]))
            case ast.UnaryOp(ast.USub(), operand):
                return b.op("sub", word(0), self._value(operand))
            case ast.BoolOp(op, [first, *rest]):
                result, end = b.alloca("i64"), b.label()
                b.store(value := self._value(first), result)
                for operand in rest:
                    goes_on = "ne" if isinstance(op, ast.And) else "eq"
                    b.leave_unless(b.compare(goes_on, value, word(0)), end)
                    b.store(value := self._value(operand), result)
                b.start(end)
                return b.load("i64", result)
            case ast.IfExp(test, then, otherwise):
                chosen = ast.Name(b.label() + "?")
                self._locals[chosen.id] = b.alloca("i64")
                arms = [ast.Assign([chosen], arm) for arm in (then, otherwise)]
                self._statement(ast.If(test, [arms[0]], [arms[1]]))
                return self._value(chosen)
            case ast.Call(ast.Attribute(ast.Name("machine"), name), args):
                return self._primitive(name, args)
            case ast.Call(callee, args):
                return self._call(callee, [self._value(arg) for arg in args])
        return b.load("i64", self._place(node))

    def _address(self, pointer: SsaValue) -> SsaValue:
        return self._b.convert("ptrtoint", pointer, "i64")

    def _call(self, callee: ast.expr, args: list[SsaValue]) -> SsaValue:
        b = self._b
        match callee, self._known(callee):
            case ast.Attribute(ast.Name("c"), name), _:
                return b.call("i64", _c_symbol(name), *args, attributes="nobuiltin")
            case _, FunctionType(__name__=name):
                return b.call("i64", symbol(name), *args)
            case _, type():
                return args[0]
        pointer = b.convert("inttoptr", self._value(callee), "ptr")
        return b.let("i64", f"call i64 {pointer.ref}({listed(args)})")

    def _primitive(self, name: str, args: list[ast.expr]) -> SsaValue:
        b = self._b
        match name, args:
            case "resume", [ast.Call(callee, given), frames]:
                return self._call(callee, [self._value(x) for x in (frames, *given)])
            case "address", [field]:
                return self._address(self._place(field))
            case "stack", [words] if known := self._known(words):
                return self._address(b.alloca(f"[{known} x i64]"))
            case "stack", [words]:
                return self._address(b.let("ptr", f"alloca i64, {self._value(words)}"))
            case "static", [words]:
                size = eval(ast.unparse(words), self._globals)
                name = f"static{len(b.module.definitions)}"
                text = f"@{name} = internal global [{size} x i64] zeroinitializer, align 128"
                b.module.definitions[name] = text
                return self._address(SsaValue("ptr", f"@{name}"))
            case "int32", [value]:
                return b.convert("sext", b.convert("trunc", self._value(value), "i32"), "i64")
            case "double", [value]:
                return b.convert("bitcast", self._value(value), "double")
            case "pause", [] if self._architecture == "x86_64":
                return b.call("void", "llvm.x86.sse2.pause")
            case "pause", []:
                return b.call("void", "llvm.aarch64.isb", SsaValue("i32", "15"))
        return self._atomic(name, self._place(args[0]), [self._value(arg) for arg in args[1:]])

    def _atomic(self, name: str, place: SsaValue, operands: list[SsaValue]) -> SsaValue:
        b = self._b
        if name == "load":
            return b.let("i64", f"load atomic i64, {place} seq_cst, align 8")
        if name == "store":
            b.do(f"store atomic {operands[0]}, {place} seq_cst, align 8")
            return word(0)
        if name == "replace":
            pair = b.let("{i64, i1}", f"cmpxchg {place}, {listed(operands)} seq_cst seq_cst")
            return b.convert("zext", b.let("i1", f"extractvalue {pair}, 1"), "i64")
        return b.let("i64", f"atomicrmw {_ATOMIC_UPDATES[name]} {place}, {operands[0]} seq_cst")


class _Coroutine(_Routine):
    """It takes its frame first, and returns whether it is suspended.

    The frame's first word says where to go on, and the second has the result.
    """

    def define(self, function: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        b = self._b
        self._frame, *params = every = [b.fresh("i64") for _ in range(len(function.args.args) + 1)]
        base = b.convert("inttoptr", self._frame, "ptr")
        # They are computed first, since control may enter in the middle of a loop.
        words = [b.offset(base, n * WORD) for n in range(COROUTINE_WORDS + 2)]
        self._point, self._result, *self._unused, _, self._awaited_result = words
        self._inner_frame = b.add(self._frame, word(COROUTINE_WORDS * WORD))
        waits = (node for node in ast.walk(function) if isinstance(node, ast.Await))
        self._resumptions = {node: (number, b.label()) for number, node in enumerate(waits, 1)}
        point = b.load("i64", self._point)
        for number, label in self._resumptions.values():
            b.leave_unless(b.compare("ne", point, word(number)), label)
        for param, value in zip(function.args.args, params, strict=True):
            b.store(value, self._place(ast.Name(param.arg)))
        self._block(function.body)
        self._return(word(0))
        b.finish(symbol(function.name), "internal i64", every)

    def _return(self, value: SsaValue) -> None:
        self._b.store(value, self._result)
        self._b.store(word(0), self._point)
        super()._return(word(0))

    def _variable(self) -> SsaValue:
        return self._unused.pop()

    def _value(self, node: ast.expr) -> SsaValue:
        if not (isinstance(node, ast.Await) and isinstance(call := node.value, ast.Call)):
            return super()._value(node)
        b, (number, label) = self._b, self._resumptions[node]
        b.store(word(number), self._point)
        if isinstance(call.func, ast.Attribute):  # It is `machine.suspend`.
            super()._return(word(1))
            b.start(label)
            return word(0)
        b.start(label)
        waits = self._call(call.func, [self._inner_frame, *map(self._value, call.args)])
        b.leave_unless(b.compare("ne", waits, word(0)), done := b.label())
        super()._return(word(1))
        b.start(done)
        return b.load("i64", self._awaited_result)
