"""What a shader can hold, and what is worth one."""

from __future__ import annotations

import math

from tilery.analysis.work import work
from tilery.ir.build import and_, cast, eq, or_
from tilery.ir.expressions import (
    AddressOf,
    Const,
    Expr,
    Literal,
    Math,
    OwnerOf,
    SnippetValue,
    ThreadCount,
)
from tilery.ir.statements import Allocate, Bind, Call, HostCall, Return, Stmt, Store
from tilery.ir.types import FLOAT16, INDEX, OWNER
from tilery.ir.visit import Node, walk
from tilery.schedule.gpu.math_recipes import RECIPES
from tilery.schedule.gpu.remark_text import array_names
from tilery.schedule.nest import Nest
from tilery.targets.gpu import GpuLimits, GpuPolicy, gpu_of

REGISTER_BYTES = 4


def limits_of(nest: Nest) -> GpuLimits:
    return gpu_of(nest.context.options).limits


def policy_of(nest: Nest) -> GpuPolicy:
    assert isinstance(nest.policy, GpuPolicy)
    return nest.policy


def obstacle(code: Stmt, limits: GpuLimits, *, has_scratch: bool = False) -> str | None:
    """Return why a shader cannot hold the code, or None if it can.

    With `has_scratch`, the caller finds room for the arrays that are too large to be private.
    """
    for node in walk(code):
        if reason := _obstacle_in(node, limits):
            return reason
        if isinstance(node, Allocate) and not has_scratch and not fits_registers(node, limits):
            return f"each iteration makes {array_names(node.buffer)}, and decides its size"
    return None


def fits_registers(allocation: Allocate, limits: GpuLimits) -> bool:
    """Return whether an invocation can keep the array in its private memory."""
    extents = (x.value if isinstance(x, Const) else math.inf for x in allocation.shape)
    return math.prod(extents) * allocation.buffer.type.size <= limits.private_bytes


def has_little_work(code: Stmt, policy: GpuPolicy) -> bool:
    """Return whether the code is known to be so short that one invocation will do."""
    amount = work(code)
    return isinstance(amount, Const) and amount.value <= policy.little_work


def is_aligned(view: Bind) -> Expr:
    """Return the test that a view's elements are aligned, as a shader's loads require."""
    bits = cast(view.address, INDEX)
    for stride in view.strides:
        bits = or_(bits, stride)
    return eq(and_(bits, view.buffer.type.size - 1), 0)


def _obstacle_in(node: Node, limits: GpuLimits) -> str | None:
    match node:
        case Call(foreign=True, callee=callee) if callee.draws:
            return "it draws random numbers"
        case Call():
            return "it recurs, or builds a list, or calls a routine that is only for the CPU"
        case HostCall() | ThreadCount() | Literal():
            return "it calls back into Python"
        case Return():
            return "it returns from the function"
        case SnippetValue():
            return "it runs code that is only for the CPU"
        case Math(name) if name not in RECIPES:
            return f"the device has no {name}"
        case Expr() if node.type is FLOAT16 and not limits.has_float16:
            return "this target has no float16"
        case Bind() | AddressOf() | OwnerOf():
            return "it builds a list or rebinds an array"
        case Allocate(buffer) | Store(buffer) if buffer.type == OWNER:
            return "it builds a list or rebinds an array"
        case Expr() if node.type.kind in ("owner", "address"):
            return "it builds a list or rebinds an array"
    return None
