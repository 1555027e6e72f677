"""Vector loads and stores, and the code that other CPUs get."""

import re

import numpy as np
import pytest

from tests.support.handmade import function_over, run_over
from tests.support.oracle import assembly_of, assert_equal
from tilery.abi.models.constants import ConstantSig
from tilery.abi.signature import sig_of
from tilery.backends import llvm
from tilery.ir import expressions as e
from tilery.ir.build import add, const, lt, mul
from tilery.ir.statements import Allocate, Bind, Block, Check, For, Program, Store
from tilery.ir.types import FLOAT64
from tilery.targets.cpu import named_cpu, runnable_models

LANES = 8
ACROSS = e.Ramp(const(0), const(1), LANES)


@pytest.mark.parametrize("cpu", runnable_models())
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("code", ["?", "i2", "f8"])
def test_every_spacing(code, masked, cpu):
    """Adjacent, reversed, strided, all one element, and from data; the highest lane wins."""
    source = (np.arange(40) * 7 % 5).astype(code)
    picks = np.array([3, 39, 3, 0, 17, 17, 8, 1])
    mask = np.array([1, 0, 1, 1, 1, 0, 1, 0], bool) | (not masked)
    ramps = [(2, 1), (20, -1), (1, 3), (5, 0)]
    loaded, stored = np.ones((5, LANES), code), np.ones((5, 40), code)

    def build(source, picks, mask, loaded, stored):
        indices = [e.Ramp(const(base), const(step), LANES) for base, step in ramps]
        active = e.Load(mask, (ACROSS,)) if masked else None
        for row, index in enumerate([*indices, e.Load(picks, (ACROSS,))]):
            yield Store(loaded, (const(row), ACROSS), e.Load(source, (index,), active))
            yield Store(stored, (const(row), index), e.Load(source, (ACROSS,)), active)

    run_over(build, source, picks, mask, loaded, stored, cpu=cpu)
    for row, index in enumerate([*(base + step * np.arange(LANES) for base, step in ramps), picks]):
        assert_equal(loaded[row], np.where(mask, source[index], 0).astype(code))
        expected = np.ones(40, code)
        for lane in np.flatnonzero(mask):
            expected[index[lane]] = source[lane]
        assert_equal(stored[row], expected)


@pytest.mark.parametrize("step", [1, -1, 2, 0])
def test_masked_lanes_touch_no_memory(step):
    array = np.ones(4)

    def build(array):
        nowhere = (e.Ramp(const(1 << 44), const(step), LANES),)
        never = lt(
            e.Ramp(e.Cast(e.Load(array, (const(0),)), type=ACROSS.base.type), const(1), LANES), 0
        )
        total = e.Reduce(e.Op.ADD, e.Load(array, nowhere, never))
        yield Store(array, nowhere, const(2.0, FLOAT64.with_lanes(LANES)), never)
        yield Store(array, (const(1),), total)

    run_over(build, array)
    assert array.tolist() == [1, 0, 1, 1]


@pytest.mark.parametrize("cpu", runnable_models())
@pytest.mark.parametrize("masked", [False, True])
def test_both_halves_of_rows(masked, cpu):
    """Only the first pair may be joined: then rows have gaps, and then a half reads the other."""
    source, rows = np.arange(1.0, LANES + 1), np.zeros((3, 2 * LANES, 2))
    mask, expected = (source % 3 > 0) | (not masked), np.zeros_like(rows)

    def build(source, mask, memory):
        rows, layout = e.Buffer("rows", FLOAT64, 3), (expected.shape, expected.strides)
        yield Bind(
            rows, e.OwnerOf(memory), e.AddressOf(memory), *(tuple(map(const, x)) for x in layout)
        )
        active, given = e.Load(mask, (ACROSS,)) if masked else None, e.Load(source, (ACROSS,))
        for k, step in enumerate((1, 2, 1)):
            row = const(k), e.Ramp(const(0), const(step), LANES)
            first = e.Load(rows, (*row, const(0)), active) if k == 2 else given
            yield Store(rows, (*row, const(0)), given, active)
            yield Store(rows, (*row, const(1)), add(first, first), active)

    run_over(build, source, mask, rows, cpu=cpu)
    expected[0, :LANES] = expected[1, ::2] = expected[2, :LANES] = np.outer(source * mask, (1, 2))
    assert_equal(rows, expected)


def test_complex_numbers_are_stored_in_whole_vectors():
    z = np.ones(9, complex)
    assert "vmovhpd" not in assembly_of(lambda a, b: a + b, z, z, cpu="haswell")


def test_any_byte_but_zero_is_true():
    flags, counts = np.arange(LANES, dtype=np.uint8).view(bool), np.zeros(LANES, np.int64)
    run_over(
        lambda flags, counts: [
            Store(counts, (ACROSS,), e.Cast(e.Load(flags, (ACROSS,)), type=ACROSS.type))
        ],
        flags,
        counts,
    )
    assert counts.tolist() == [0] + [1] * (LANES - 1)


def test_a_vector_check_reports_its_first_failing_lane():
    def build(values):
        loaded = e.Load(values, (ACROSS,))
        yield Check(lt(loaded, 10), ValueError, "{} at {} of {}", (loaded, ACROSS, const(LANES)))

    with pytest.raises(ValueError, match=r"^10\.0 at 4 of 8$"):
        run_over(build, np.arange(LANES) * 2.5)


def register_tile(model):
    """The assembly of twelve accumulators, each a whole register, around a loop."""
    cpu = named_cpu(model)
    lanes, k = cpu.vector_bytes // 8, e.Var("k")
    cells = {(i, j): e.Buffer("sum", FLOAT64.with_lanes(lanes)) for i in range(6) for j in range(2)}
    columns = [e.Ramp(const(j * lanes), const(1), lanes) for j in range(2)]

    def build(a, b, c):
        def update(i, j):
            left = e.Broadcast(e.Load(a, (k, const(i))), lanes)
            return add(e.Load(cells[i, j]), mul(left, e.Load(b, (k, columns[j]))))

        yield from (Allocate(cell, zeroed=True) for cell in cells.values())
        body = Block(tuple(Store(cell, (), update(*at)) for at, cell in cells.items()))
        yield For(k, const(0), const(500), body)
        yield from (Store(c, (const(i), columns[j]), e.Load(x)) for (i, j), x in cells.items())

    arrays = [np.zeros((500, 16))] * 3
    function = function_over(build, *arrays)
    return llvm.assembly(
        Program((function,), tuple(map(sig_of, arrays)), (), ConstantSig(None)), cpu
    )


@pytest.mark.parametrize(
    ("model", "product", "spill"),
    [
        ("haswell", r"vmulpd.*%ymm", r"%ymm.*\(%rsp\)"),
        ("avx512", r"vmulpd.*%zmm", r"%zmm.*\(%rsp\)"),
        ("neon", r"fmul(\.2d|\s+v\d+\.2d)", r"\bq\d+, \[sp"),
    ],
)
def test_a_register_tile_fills_the_models_vectors_and_does_not_spill(model, product, spill):
    assembly = register_tile(model)
    assert len(re.findall(product, assembly)) == 12
    assert not re.search(spill, assembly)
