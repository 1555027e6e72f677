"""The expansions give what the plain operations give, on either side of every threshold."""

from dataclasses import replace

import numpy as np
import pytest

from tests.passes.vector.harness import function_of, run
from tilery.ir.build import block, cast, const
from tilery.ir.expressions import Binary, Buffer, Const, Load, Op, Var
from tilery.ir.statements import For, LoopKind, Store
from tilery.ir.types import FLOAT32, FLOAT64, INT64, of_dtype, to_dtype
from tilery.passes.vector.expand_integers import expand_integers
from tilery.passes.vector.vectorise import vectorise
from tilery.targets.cpu import named_cpu

CPU = named_cpu("haswell")


def edge_values(dtype):
    info = np.iinfo(dtype)
    near = {sign * 2**n + by for n in range(64) for by in (-1, 0, 1) for sign in (1, -1)}
    values = sorted(near | {7, 2**63 // 3, 2**63 // 3 + 1, -(2**63 // 3), -(2**63 // 3) - 1})
    return np.array([value for value in values if info.min <= value <= info.max], dtype)


def assert_unchanged(operation, *arrays):
    i, count = Var("i"), len(arrays[0]) // 4 * 4 + 4
    inputs = [Buffer(f"x{n}", of_dtype(array.dtype), 1) for n, array in enumerate(arrays)]
    value = operation(*(Load(buffer, (i,)) for buffer in inputs))
    outputs = Buffer("lanes", value.type, 1), Buffer("scalars", value.type, 1)
    wide, plain = (For(i, Const(0), Const(count), block(Store(b, (i,), value))) for b in outputs)
    wide = replace(wide, kind=LoopKind.VECTOR, lanes=4)
    function = vectorise(function_of([*inputs, *outputs], wide, plain), CPU)
    expanded = expand_integers(function, CPU)
    assert expanded is not function
    lanes, scalars = np.zeros(
        (2, count), bool if value.type.kind == "bool" else to_dtype(value.type)
    )
    run(expanded, *(np.resize(array, count) for array in arrays), lanes, scalars, 0)
    np.testing.assert_array_equal(lanes, scalars)


@pytest.mark.parametrize("dtype", [np.int64, np.int32, np.uint16, np.int8])
@pytest.mark.parametrize("op", [Op.FLOORDIV, Op.MOD])
def test_division(op, dtype):
    a, b = (side.ravel() for side in np.meshgrid(edge_values(dtype), edge_values(dtype)))
    assert_unchanged(lambda x, y: Binary(op, x, y), a, b)


def test_overflow_of_products():
    a, b = (side.ravel() for side in np.meshgrid(edge_values(np.int64), edge_values(np.int64)))
    assert_unchanged(lambda x, y: Binary(Op.MUL_FITS, x, y), a, b)
    for factor in 1, 3, 4, -3, 0:
        assert_unchanged(lambda x, by=factor: Binary(Op.MUL_FITS, x, const(by)), a)


@pytest.mark.parametrize("type_", [FLOAT32, FLOAT64], ids=str)
def test_conversions(type_):
    integers = edge_values(np.int64)
    assert_unchanged(lambda x: cast(x, type_), integers)
    floats = np.concatenate([integers[abs(integers / 2) < 2**61] + by for by in (0, 0.5, -0.75)])
    assert_unchanged(lambda x: cast(x, INT64), floats.astype(to_dtype(type_)))
