"""What a shader cannot hold."""

from __future__ import annotations

import math

from tilery.ir.expressions import AddressOf, Const, Expr, Math, OwnerOf, ThreadCount
from tilery.ir.statements import Allocate, Bind, Call, HostCall, Return, Stmt, Store
from tilery.ir.types import OWNER
from tilery.ir.visit import Node, walk
from tilery.schedule.gpu.functions import RECIPES
from tilery.schedule.gpu.words import named

MAX_PRIVATE_BYTES = 1024  # of an array that an invocation keeps to itself


def obstacle(*code: Stmt, has_scratch: bool = False) -> str | None:
    """With `has_scratch`, the caller finds room for the arrays that are not `is_small`."""
    for node in walk(*code):
        if reason := _obstacle_in(node):
            return reason
        if isinstance(node, Allocate) and not has_scratch and not is_small(node):
            return f"each iteration makes {named(node.buffer)}, and decides its size"
    return None


def is_small(allocation: Allocate) -> bool:
    extents = (x.value if isinstance(x, Const) else math.inf for x in allocation.shape)
    return math.prod(extents) * allocation.buffer.type.size <= MAX_PRIVATE_BYTES


def _obstacle_in(node: Node) -> str | None:
    match node:
        case Call(foreign=True, callee=callee) if callee.draws:
            return "it draws random numbers"
        case Call():
            return "it recurs, or builds a list, or calls a routine that is only for the CPU"
        case HostCall() | ThreadCount():
            return "it calls back into Python"
        case Return():
            return "it returns from the function"
        case Math(name) if name not in RECIPES:
            return f"the device has no {name}"
        case Bind() | AddressOf() | OwnerOf():
            return "it rebinds an array or a list"
        case Allocate(buffer) | Store(buffer) if buffer.type == OWNER:
            return "it rebinds an array or a list"
        case Expr() if node.type.kind in ("owner", "address"):
            return "it rebinds an array or a list"
    return None
