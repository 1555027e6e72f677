"""Shorthand for IR functions over arrays."""

from tests.support.oracle import run_ir
from tilery.ir.build import const
from tilery.ir.expressions import Buffer, Var
from tilery.ir.statements import Bind, Block, Function, Return
from tilery.ir.types import ADDRESS, OWNER, of_dtype


def function_over(build, *arrays):
    """`build` takes a buffer for each array and gives statements. Strides are constants."""
    params, binds = [], []
    for n, array in enumerate(arrays):
        owner, address = Var(f"owner{n}", type=OWNER), Var(f"address{n}", type=ADDRESS)
        layout = [Var(f"layout{n}_{k}") for k in range(2 * array.ndim)]
        params += [owner, address, *layout]
        buffer = Buffer(f"array{n}", of_dtype(array.dtype), array.ndim)
        strides = tuple(map(const, array.strides))
        binds.append(Bind(buffer, owner, address, tuple(layout[: array.ndim]), strides))
    body = build(*(bind.buffer for bind in binds))
    return Function("handmade", tuple(params), (), Block((*binds, *body, Return())))


def run_over(build, *arrays, **options):
    run_ir(function_over(build, *arrays), *arrays, **options)
