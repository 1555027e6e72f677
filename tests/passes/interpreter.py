"""Runs scalar IR with NumPy's scalars: an oracle that shares no code with the passes."""

import operator

import numpy as np

from tilery.ir import expressions as e
from tilery.ir import statements as s
from tilery.ir.expressions import Op, UnaryOp
from tilery.ir.types import to_dtype


def _fits(operation):
    return lambda a, b: np.iinfo(a).min <= operation(int(a), int(b)) <= np.iinfo(a).max


OPERATIONS = {
    **{UnaryOp.NEG: np.negative, UnaryOp.NOT: np.invert, UnaryOp.ABS: np.abs},
    **{UnaryOp.SQRT: np.sqrt, UnaryOp.FLOOR: np.floor, UnaryOp.CEIL: np.ceil},
    **{UnaryOp.TRUNC: np.trunc, UnaryOp.RINT: np.rint, Op.COPYSIGN: np.copysign},
    **{Op.ADD: np.add, Op.SUB: np.subtract, Op.MUL: np.multiply, Op.DIV: np.divide},
    **{Op.FLOORDIV: np.floor_divide, Op.MOD: np.mod, Op.MIN: min, Op.MAX: max},
    **{Op.AND: np.bitwise_and, Op.OR: np.bitwise_or, Op.XOR: np.bitwise_xor},
    **{Op.SHL: np.left_shift, Op.SHR: np.right_shift},
    **{Op.LT: np.less, Op.LE: np.less_equal, Op.EQ: np.equal, Op.NE: np.not_equal},
    Op.WRAP: lambda a, b: np.add(a, b) if a < 0 else a,
    Op.IN_RANGE: lambda a, b: 0 <= a < b,
    Op.ADD_FITS: _fits(operator.add),
    Op.SUB_FITS: _fits(operator.sub),
    Op.MUL_FITS: _fits(operator.mul),
}


class Jump(Exception):
    """Its arguments are the label, or None for a return, and the values."""


def evaluate(node, names):
    """`names` holds variables by name, and buffers as arrays."""
    match node:
        case e.Const(value):
            pass
        case e.Var(name):
            value = names[name]
        case e.Unary(op, a):
            value = OPERATIONS[op](evaluate(a, names))
        case e.Binary(op, a, b):
            value = OPERATIONS[op](evaluate(a, names), evaluate(b, names))
        case e.Select(condition, then, otherwise):
            sides = evaluate(otherwise, names), evaluate(then, names)
            value = sides[bool(evaluate(condition, names))]
        case e.Cast(a):
            value = evaluate(a, names).astype(to_dtype(node.type))
        case e.Load(buffer, indices):
            value = names[buffer][_subscript(names[buffer], indices, names)]
    return to_dtype(node.type).type(value)


def _subscript(array, indices, names):
    subscript = tuple(int(evaluate(index, names)) for index in indices)
    assert all(0 <= i < n for i, n in zip(subscript, array.shape, strict=True)), "out of range"
    return subscript


def _execute(block, outer):
    names = dict(outer)
    for stmt in block.body:
        match stmt:
            case s.Block():
                _execute(stmt, names)
            case s.Let(var, value):
                names[var.name] = evaluate(value, names)
            case s.Allocate(buffer, shape, _, zeroed):
                extents = [evaluate(extent, names) for extent in shape]
                names[buffer] = np.full(extents, 0 if zeroed else 99, to_dtype(buffer.type))
            case s.Bind(buffer):
                names[buffer] = names[f"array {buffer.name}"]
            case s.Free(buffer):
                del names[buffer]
            case s.Store(buffer, indices, value):
                names[buffer][_subscript(names[buffer], indices, names)] = evaluate(value, names)
            case s.Check(condition, exception, message):
                if not evaluate(condition, names):
                    raise exception(message)
            case s.If(condition, then, otherwise):
                _execute(then if evaluate(condition, names) else otherwise, names)
            case s.For(var, start, stop, body, step):
                for counter in range(evaluate(start, names), evaluate(stop, names), step):
                    _execute(body, names | {var.name: counter})
            case s.While(body):
                while True:
                    _execute(body, names)
            case s.Labelled(label, body):
                try:
                    _execute(body, names)
                except Jump as jump:
                    if jump.args[0] is not label:
                        raise
            case s.Exit(label):
                raise Jump(label, ())
            case s.Return(values):
                raise Jump(None, [evaluate(value, names) for value in values])


def outcome(function, scalars, arrays):
    """What a call returns or raises, and leaves in the arrays, which are bound by their names."""
    copies = {f"array {name}": array.copy() for name, array in arrays.items()}
    try:
        with np.errstate(all="ignore"):
            _execute(function.body, scalars | copies)
    except Jump as jump:
        result = jump.args[1]
    except (IndexError, OverflowError, ValueError) as error:
        result = error
    return repr(result), [repr(array.tolist()) for array in copies.values()]
