"""Outline a grid as a shader, and the call that launches it.

grid of g workgroups:               def shader(address, stride, bits):
    a[i] = a[i] * x         ->          a, x = view(address, stride), float(bits)
                                        a[i] = a[i] * x
                                    launch(shader, g, &a, a.strides[0], bits(x))
"""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping

import numpy as np

from tilery.abi.models.scalars import ScalarSig
from tilery.analysis.aliasing import alias_sets
from tilery.analysis.effects import effects
from tilery.analysis.strides import byte_strides
from tilery.errors import UnsupportedValueError
from tilery.ir.build import block, cast
from tilery.ir.expressions import AddressOf, Bitcast, Buffer, Const, Expr, Load, Var
from tilery.ir.grids import BUILT_INS, Dispatch, Grid
from tilery.ir.statements import Allocate, Bind, Check, Function, HostCall, Let, Stmt, Store
from tilery.ir.types import ADDRESS, INDEX, OWNER, Type
from tilery.ir.variables import drop_stale_variables
from tilery.ir.visit import free_vars
from tilery.location import Location
from tilery.passes.arrays.blocked_sums import blocked_sums
from tilery.passes.scalar.uniquify_names import uniquify_names
from tilery.schedule.gpu.shader_support import is_aligned

WORD = ScalarSig(np.dtype(np.int64), python=True)


def host_call(function: Callable[..., object], loc: Location | None, *words: Expr) -> HostCall:
    return HostCall(function, (WORD,) * len(words), words, loc=loc)


def address_of(buffer: Buffer) -> Expr:
    return cast(AddressOf(buffer), INDEX)


def outline(
    grid: Grid, declarations: Mapping[Buffer, Allocate | Bind], resident: Container[Buffer]
) -> list[Stmt]:
    """Return the host's checks of alignment, and then the call of a `Dispatch`."""
    found = effects(grid.body)
    outside = [buffer for buffer in found.uses if buffer not in found.declares]
    arrays = [buffer for buffer in outside if buffer in resident]
    words: dict[Expr, Var] = {}

    def passed(value: Expr) -> Expr:
        """Return the shader's form of a value of the host's, which is passed in one word."""
        if isinstance(value, Const):
            return value
        bits = Type("int", value.type.bits) if value.type.is_float else value.type
        word = cast(Bitcast(value, type=bits) if value.type.is_float else value, INDEX)
        param = cast(words.setdefault(word, Var(f"#word{len(words)}")), bits)
        return Bitcast(param, type=value.type) if value.type.is_float else param

    addresses = [cast(passed(address_of(buffer)), ADDRESS) for buffer in arrays]
    start: list[Stmt] = []
    for buffer, address in zip(arrays, addresses, strict=True):
        strides = tuple(map(passed, byte_strides(declarations[buffer])))
        shape = (Const(0),) * buffer.rank  # Checks have their own copies of the extents.
        start.append(Bind(buffer, Const(0, type=OWNER), address, shape, strides))
    for cell in (buffer for buffer in outside if buffer not in resident):
        start += Allocate(cell), Store(cell, (), passed(Load(cell)))
    given = (var for var in free_vars(grid.body).values() if var not in BUILT_INS)
    start += (Let(var, passed(var)) for var in given)
    body = block(*start, *grid.body.body)
    shader = uniquify_names(Function("shader", tuple(words.values()), (), body, loc=grid.loc))
    shader = drop_stale_variables(shader)
    shader = shader if grid.is_product else blocked_sums(shader)
    writes = tuple(buffer in found.writes for buffer in arrays)
    overlapping = [] if grid.is_guarded else alias_sets(found, declarations)
    numbers = {x: n for n, group in enumerate(overlapping, len(arrays)) for x in group}
    groups = tuple(numbers.get(buffer, own) for own, buffer in enumerate(arrays))
    dispatch = Dispatch(shader, grid.size, writes, tuple(buffer.name for buffer in arrays), groups)
    message = "a view whose elements are not aligned cannot be used on the device"
    checks = [
        Check(is_aligned(view), UnsupportedValueError, message, loc=grid.loc)
        for view in map(declarations.get, arrays)
        if isinstance(view, Bind) and view.buffer.type.size > 1
    ]
    return [*checks, host_call(dispatch, grid.loc, *grid.groups, *words)]
