"""Builds and runs small IR functions over contiguous one-dimensional arrays."""

from tests.support.oracle import run_ir
from tilery.ir.expressions import Const, Var
from tilery.ir.statements import Bind, Block, Function, Return
from tilery.ir.types import ADDRESS, OWNER
from tilery.ir.verifier import verify

N = Var("n")


def function_of(buffers, *body):
    """It takes an array for each buffer, and then `N`."""
    params, binds = [], []
    for buffer in buffers:
        owner = Var(f"{buffer.name}_owner", type=OWNER)
        address = Var(f"{buffer.name}_address", type=ADDRESS)
        size, stride = Var(f"{buffer.name}_size"), Var(f"{buffer.name}_stride")
        params += owner, address, size, stride
        binds.append(Bind(buffer, owner, address, (size,), (Const(buffer.type.size),)))
    return Function("test", (*params, N), (), Block((*binds, *body, Return())))


def run(function, *args):
    verify(function)
    run_ir(function, *args)
