"""Emit expressions, and keep track of where each buffer lies."""

from __future__ import annotations

import math
from dataclasses import dataclass

from tilery.backends.vulkan import arithmetic
from tilery.backends.vulkan.shader_module import ShaderModule
from tilery.errors import InternalError
from tilery.ir import expressions as e
from tilery.ir.grids import Shared
from tilery.ir.scope import Scope
from tilery.ir.statements import Allocate, Bind
from tilery.ir.types import BOOL, INDEX, UINT32
from tilery.spirv import Id


@dataclass(frozen=True)
class _Global:
    address: Id
    strides: tuple[Id, ...]


@dataclass(frozen=True)
class _Local:
    variable: Id
    storage: str
    strides: tuple[int, ...]  # These count elements.


class ExpressionEmitter:
    def __init__(self, code: ShaderModule) -> None:
        self._c = code
        self.variables: Scope[str, Id] = Scope()
        # This is added to each array's address. The driver cannot know its value.
        self.opaque_zero = Id(0)
        self._buffers: dict[e.Buffer, _Global | _Local] = {}

    def value(self, node: e.Expr) -> Id:
        c = self._c
        match node:
            case e.Var(name):
                return self.variables[name]
            case e.Const(number):
                return c.constant(number, node.type)
            case e.Unary(op, x):
                return arithmetic.unary(c, op, x.type, self.value(x))
            case e.Binary(op, e.Unary(e.UnaryOp.ABS, x), e.Const(math.inf)) if op in e.PREDICATES:
                return arithmetic.compare_magnitude(c, op, x.type, self.value(x), math.inf)
            case e.Binary(op, x, y, relaxed):
                return arithmetic.binary(c, op, x.type, self.value(x), self.value(y), relaxed)
            case e.Select(condition, then, otherwise):
                return c.select(node.type, *map(self.value, (condition, then, otherwise)))
            case e.Cast(x):
                return arithmetic.cast(c, self.value(x), x.type, node.type)
            case e.Bitcast(x) if BOOL not in (x.type, node.type):
                return arithmetic.bitcast(c, self.value(x), x.type, node.type)
            case e.Bitcast(x):
                return arithmetic.cast(c, self.value(x), x.type, node.type)
            case e.Load(buffer, indices) if isinstance(self._buffers[buffer], _Global):
                return c.load(self.address(buffer, indices), buffer.type)
            case e.Load(buffer, indices):
                return c.op("Load", buffer.type, self._element(buffer, indices))
        raise InternalError(f"no SPIR-V for {node!r}")

    def store(self, buffer: e.Buffer, indices: tuple[e.Expr, ...], value: Id) -> None:
        if isinstance(self._buffers[buffer], _Global):
            self._c.store(self.address(buffer, indices), buffer.type, value)
        else:
            self._c.b.emit("OpStore", self._element(buffer, indices), value)

    def bind(self, node: Bind) -> None:
        strides = tuple(map(self.value, node.strides))
        address = self._c.op("IAdd", INDEX, self.value(node.address), self.opaque_zero)
        self._buffers[node.buffer] = _Global(address, strides)

    def allocate(self, node: Allocate) -> None:
        c, buffer = self._c, node.buffer
        shape = [int(extent.value) for extent in node.shape if isinstance(extent, e.Const)]
        order = list(node.order or range(buffer.rank))
        strides = (
            math.prod(shape[inner] for inner in order[order.index(axis) + 1 :])
            for axis in range(buffer.rank)
        )
        held = c.type(buffer.type)
        if shape:
            held = c.b.emit("OpTypeArray", held, c.constant(max(math.prod(shape), 1)))
        if isinstance(node, Shared):
            variable, storage = c.global_variable("Workgroup", held), "Workgroup"
        else:
            variable, storage = c.b.variable("Function", held), "Function"
        # A driver may take what is read from unset memory for a new value at each use.
        if node.zeroed or node.dtype is not None:
            c.b.emit("OpStore", variable, c.b.emit("OpConstantNull", held))
        self._buffers[buffer] = _Local(variable, storage, tuple(strides))

    def address(self, buffer: e.Buffer, indices: tuple[e.Expr, ...]) -> Id:
        c, place = self._c, self._buffers[buffer]
        assert isinstance(place, _Global)
        address = place.address
        for index, stride in zip(indices, place.strides, strict=True):
            address = c.op("IAdd", INDEX, address, c.op("IMul", INDEX, self.value(index), stride))
        return address

    def _element(self, buffer: e.Buffer, indices: tuple[e.Expr, ...]) -> Id:
        c, place = self._c, self._buffers[buffer]
        assert isinstance(place, _Local)
        if not indices:
            return place.variable
        position = c.constant(0)
        for index, stride in zip(indices, place.strides, strict=True):
            narrow = c.op("UConvert", UINT32, self.value(index))
            step = c.op("IMul", UINT32, narrow, c.constant(stride))
            position = c.op("IAdd", UINT32, position, step)
        pointer = c.b.emit("OpTypePointer", place.storage, c.type(buffer.type))
        return c.b.emit("OpAccessChain", pointer, place.variable, position)
