"""Checks the rules that the IR's docstrings state, so that a fault is blamed on its pass."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import zip_longest

from tilery.abi.models.tuples import TupleSig
from tilery.errors import InternalError
from tilery.ir import expressions as e
from tilery.ir import statements as s
from tilery.ir.grids import BUILT_INS, Grid
from tilery.ir.printer import show
from tilery.ir.scope import Scope
from tilery.ir.types import ADDRESS, BOOL, INDEX, OWNER, Type
from tilery.ir.typing_rules import type_error
from tilery.ir.visit import children, declared_vars, statements, walk


def verify(code: s.Program | s.Function, sound: s.Program | None = None) -> None:
    """Raise InternalError at the first fault. Calls are checked only in a whole program.

    `sound` is an earlier version of the program that has passed. What is unchanged is skipped.
    """
    if isinstance(code, s.Function):
        _Verifier(code, None).run()
        return
    functions = {function.name: function for function in code.functions}
    if len(functions) != len(code.functions):
        raise InternalError("invalid IR: two functions have one name")
    entry = code.functions[0]
    inputs = TupleSig((*code.arguments, *(capture.sig for capture in code.captures)))
    if _types(entry.params) != inputs.slots or entry.results != code.result.slots:
        raise InternalError(f"invalid IR: {entry.name} does not have its signature's slots")
    before = sound.functions if sound and _prototypes(sound) == _prototypes(code) else ()
    for function, earlier in zip_longest(code.functions, before):
        if not (earlier and _is_unchanged(function, earlier)):
            _Verifier(function, functions).run()


def _prototypes(program: s.Program) -> list[object]:
    return [(f.name, f.params, f.results) for f in program.functions]


def _is_unchanged(function: s.Function, earlier: s.Function) -> bool:
    return function.body is earlier.body and function.extents == earlier.extents


def _types(values: Iterable[e.Expr]) -> tuple[Type, ...]:
    return tuple(value.type for value in values)


def _falls_through(stmt: s.Stmt) -> bool:
    """Return whether the next statement may run. The verifier trusts no analysis."""
    match stmt:
        case s.Return() | s.Exit() | s.While() | s.Check(e.Const(0)):
            return False
        case s.Block(body):
            return all(map(_falls_through, reversed(body)))
        case s.If(_, then, otherwise):
            return _falls_through(otherwise) or _falls_through(then)
        case s.Labelled(label, body):
            return _falls_through(body) or s.Exit(label) in statements(body)
    return True


def _jumps_out(body: s.Block) -> bool:
    inside = list(statements(body))
    own = {stmt.label for stmt in inside if isinstance(stmt, s.Labelled)}
    return any(
        isinstance(stmt, s.Return) or (isinstance(stmt, s.Exit) and stmt.label not in own)
        for stmt in inside
    )


class _Fault(Exception):
    """A broken rule, before it is known in which statement."""


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise _Fault(fault)


def _expect(values: Iterable[e.Expr], expected: tuple[Type, ...]) -> None:
    if (found := _types(values)) != expected:
        have, want = (", ".join(map(str, types)) for types in (found, expected))
        raise _Fault(f"({have}) where ({want}) belongs")


class _Verifier:
    def __init__(self, function: s.Function, callees: Mapping[str, s.Function] | None) -> None:
        self._function = function
        self._callees = callees
        self._vars: Scope[str, Type] = Scope()
        # Each buffer maps to the block that declares it, or to None once it is freed.
        self._buffers: Scope[e.Buffer, s.Block | None] = Scope()
        self._labels: Scope[s.Label, None] = Scope()

    def run(self) -> None:
        function = self._function
        for param in function.params:
            if param.name in self._vars:
                raise InternalError(f"invalid IR: {function.name} has two of '{param.name}'")
            self._vars[param.name] = param.type
        if not function.extents <= set(function.params):
            raise InternalError(f"invalid IR: an extent of {function.name} is not a parameter")
        self._block(function.body)
        if _falls_through(function.body):
            raise InternalError(f"invalid IR: a path through {function.name} does not return")

    def _block(self, block: s.Block) -> None:
        with self._vars.nested(), self._buffers.nested():
            for stmt in block.body:
                try:
                    self._statement(stmt, block)
                except _Fault as fault:
                    head = show(stmt).partition("\n")[0]
                    where = f"{self._function.name} ({stmt.loc or 'no location'})"
                    raise InternalError(f"invalid IR in {where}: {fault}\n    {head}") from None

    def _statement(self, stmt: s.Stmt, parent: s.Block) -> None:
        for child in children(stmt):
            if isinstance(child, e.Expr):
                self._expression(child)
        for name, value in stmt.variables:
            try:
                self._expression(value)
            except _Fault as fault:
                raise _Fault(f"source variable '{name}': {fault}") from None
        self._operand_types(stmt)
        match stmt:
            case s.Block():
                self._block(stmt)
            case s.Allocate(buffer) | s.Bind(buffer):
                _require(self._buffers.get(buffer) is None, f"'{buffer.name}' is already in scope")
                self._buffers[buffer] = parent
            case s.Free(buffer):
                self._use(buffer)
                _require(self._buffers[buffer] is parent, "freed outside its declaration's block")
                self._buffers[buffer] = None
            case s.Store(buffer) | s.Prefetch(buffer) | s.Save(buffer):
                self._use(buffer)
            case s.If(_, then, otherwise):
                if stmt.attempt:
                    _require(stmt.guard, "an attempt is no guard")
                    _require(not _jumps_out(then), "a jump out of an attempt")
                self._block(then)
                self._block(otherwise)
            case s.For():
                self._loop(stmt)
            case Grid(body=body):
                with self._vars.nested():
                    for var in BUILT_INS:
                        self._vars[var.name] = var.type
                    self._block(body)
            case s.While(body):
                self._block(body)
            case s.Labelled(label, body):
                _require(label not in self._labels, "the label is already in scope")
                with self._labels.nested():
                    self._labels[label] = None
                    self._block(body)
            case s.Exit(label):
                _require(label in self._labels, f"label '{label.name}' is not in scope")
        for var in declared_vars(stmt):
            self._vars[var.name] = var.type

    def _operand_types(self, stmt: s.Stmt) -> None:
        match stmt:
            case s.Let(var, value):
                _expect([value], (var.type,))
            case s.Allocate(buffer, shape, order):
                _expect(shape, (INDEX,) * buffer.rank)
                is_order = order is None or sorted(order) == list(range(buffer.rank))
                _require(is_order, "the order is no permutation of the axes")
            case s.Bind(buffer, owner, address, shape, strides):
                _expect([owner, address], (OWNER, ADDRESS))
                _expect(shape, (INDEX,) * buffer.rank)
                _expect(strides, (INDEX,) * buffer.rank)
            case s.Store(buffer, indices, value, mask):
                element = e.Load(buffer, indices, mask)
                if fault := type_error(element):
                    raise _Fault(fault)
                _expect([value], (element.type,))
            case s.Prefetch(buffer, indices):
                _expect(indices, (INDEX,) * buffer.rank)
            case s.Check(condition):
                _expect([condition], (BOOL.with_lanes(condition.type.lanes),))
            case s.Save(buffer, starts, stops):
                _expect(starts, (INDEX,) * buffer.rank)
                _expect(stops, (INDEX,) * buffer.rank)
            case s.If(condition) | s.HoldSignals(condition):
                _expect([condition], (BOOL,))
            case s.For(var, start, stop, threaded_if=threaded_if, in_order_if=in_order_if):
                _expect([var, start, stop], (INDEX,) * 3)
                for condition in filter(None, (threaded_if, in_order_if)):
                    _expect([condition], (BOOL,))
            case s.Return(values):
                _expect(values, self._function.results)
            case s.Call(results, name, args, foreign=False) if self._callees is not None:
                _require(name in self._callees, f"there is no function '{name}'")
                _expect(args, _types(self._callees[name].params))
                _expect(results, self._callees[name].results)
                for section in stmt.sections:
                    if not isinstance(section, s.Section):
                        raise _Fault(f"{show(section)} where a section belongs")
                    _expect(section.indices, (INDEX,) * len(section.indices))
                    _expect(args[section.argument : section.argument + 1], (OWNER,))
            case s.HostCall(_, sigs, args):
                _expect(args, TupleSig(sigs).slots)

    def _loop(self, loop: s.For) -> None:
        _require(loop.step > 0, "the step is not positive")
        if loop.kind is s.LoopKind.VECTOR:
            _require(loop.lanes.bit_count() == 1, "the lanes are not a power of two")
        if loop.kind is not s.LoopKind.SERIAL:
            _require(not _jumps_out(loop.body), f"a jump out of a {loop.kind.value} loop")
        with self._vars.nested():
            self._vars[loop.var.name] = loop.var.type
            self._block(loop.body)

    def _use(self, buffer: e.Buffer) -> None:
        _require(buffer in self._buffers, f"buffer '{buffer.name}' is not in scope")
        _require(self._buffers[buffer] is not None, f"'{buffer.name}' is used after it is freed")

    def _expression(self, root: e.Expr) -> None:
        for node in walk(root):
            assert isinstance(node, e.Expr)
            if isinstance(node, e.Var):
                declared = self._vars.get(node.name)
                if declared is None:
                    raise _Fault(f"variable '{node.name}' is not in scope")
                if declared != node.type:
                    raise _Fault(f"'{node.name}' is a {declared}, but used as a {node.type}")
            elif isinstance(node, e.Load | e.AddressOf | e.OwnerOf):
                self._use(node.buffer)
            if fault := type_error(node):
                raise _Fault(f"{fault} in {show(node)}")
