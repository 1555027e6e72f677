"""Intrinsics give Numba's results, and take the most transparent form that they can."""

import functools

import numba
import numpy as np
import pytest
from llvmlite import ir
from numba.core import cgutils as real_cgutils
from numba.cpython.unsafe import numbers as real_numbers

import tilery.numba
from tilery.abi.signature import sig_of
from tilery.ir.printer import show
from tilery.numba.core import cgutils
from tilery.numba.core.errors import NumbaError, TypingError
from tilery.numba.cpython.unsafe import numbers
from tilery.numba.extending import intrinsic
from tilery.pipeline import lower
from tilery.runtime.cache.kernels import CacheSlot

njit, types = tilery.numba.njit, tilery.numba.types
I32, I64, I128 = map(ir.IntType, (32, 64, 128))


@functools.cache
def kernels(nb):
    """Return the same kernels for either engine."""
    cg, bits = (real_cgutils, real_numbers) if nb is numba else (cgutils, numbers)
    t, define = nb.types, nb.extending.intrinsic
    leading_zeros, trailing_zeros = bits.leading_zeros, bits.trailing_zeros

    @define
    def widen(_, x):
        def codegen(context, builder, signature, args):
            return builder.fpext(builder.bitcast(args[0], ir.HalfType()), ir.FloatType())

        return t.float32(t.uint16), codegen

    @define
    def product(_, x, y):
        def codegen(context, builder, signature, args):
            whole = builder.mul(*(builder.zext(arg, I128) for arg in args))
            halves = [builder.trunc(z, I64) for z in (builder.lshr(whole, I128(64)), whole)]
            return context.make_tuple(builder, signature.return_type, halves)

        return t.UniTuple(t.uint64, 2)(t.uint64, t.uint64), codegen

    @define
    def converted(_, x, to):
        def codegen(context, builder, signature, args):
            return context.cast(builder, args[0], x, to.dtype)

        return to.dtype(x, to), codegen

    @define
    def mixed(_, pair, flag):
        def codegen(context, builder, signature, args):
            n, z = cg.unpack_tuple(builder, args[0])
            part = context.make_complex(builder, pair[1], z).imag
            is_less = builder.and_(builder.icmp_unsigned("<", n, n.type(7)), args[1])
            quotient = builder.sdiv(n.type(100), builder.or_(n, n.type(1)))
            return context.make_tuple(builder, signature.return_type, [is_less, quotient, part])

        return t.Tuple((t.boolean, pair[0], t.float64))(pair, flag), codegen

    def element(context, builder, array_type, array, indices):
        view = context.make_array(array_type)(context, builder, array)
        return cg.get_item_pointer(context, builder, array_type, view, indices, wraparound=True)

    @define
    def fetch_add(_, a, i, x):
        def codegen(context, builder, signature, args):
            place = element(context, builder, a, args[0], [args[1]])
            return builder.atomic_rmw("add", place, args[2], "monotonic")

        return a.dtype(a, t.intp, a.dtype), codegen

    @define
    def row_sum(_, a, i):
        def codegen(context, builder, signature, args):
            shape = context.make_array(a)(context, builder, args[0]).shape
            total = cg.alloca_once_value(builder, context.get_constant(a.dtype, 0))
            with cg.for_range(builder, builder.extract_value(shape, 1)) as loop:
                item = builder.load(element(context, builder, a, args[0], [args[1], loop.index]))
                builder.store(builder.fadd(builder.load(total), item), total)
            return builder.load(total)

        return a.dtype(a, t.intp), codegen

    @define
    def on_stack(_, x):
        return t.CPointer(x)(x), lambda c, builder, s, args: cg.alloca_once_value(builder, args[0])

    @define
    def at_address(_, address):
        def codegen(context, builder, signature, args):
            return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

        return t.CPointer(t.float64)(t.uintp), codegen

    @define(prefer_literal=True)
    def length(_, text, *rest):
        size = len(text.literal_value) + len(rest)
        return t.intp(text, t.StarArgTuple.from_types(rest)), lambda *_: I64(size)

    @define
    def absolute(_, x):
        def codegen(context, builder, signature, args):
            function = cg.get_or_insert_function(builder.module, ir.FunctionType(I32, [I32]), "abs")
            return builder.call(function, args)

        return t.int32(t.int32), codegen

    @nb.njit
    def on_numbers(n, x):
        small = np.int8(n)
        return (
            (widen(n), product(n, -3), mixed((small, 2j * x), x > 0), length("abc", n, x)),
            (converted(small, np.uint32), converted(x, np.int16), converted(n, np.float32)),
            (converted(x, np.bool_), converted(small, np.complex64), absolute(n)),
            (leading_zeros(small), trailing_zeros(small), trailing_zeros(n), leading_zeros(n)),
        )

    @nb.njit
    def on_memory(a, counts):
        local = np.zeros(3, np.int64)
        local[2] = 5
        old = fetch_add(local, -1, 2) + local[2] + fetch_add(counts, 1, 3) + counts[1]
        first, second = on_stack(1.5), on_stack(2.5)
        first[0] += second[0]
        fresh = a * 2
        fresh[0, 1] = 1.0
        raw = at_address(fresh.ctypes.data)
        raw[1] += 7.0
        return old, first[0], fresh[0, 1], row_sum(a, 1), row_sum(a.T, -1), row_sum(fresh, 0)

    @nb.njit
    def widened(a, out):
        for i in range(len(a)):
            out[i] = widen(a[i]) + np.float32(product(a[i], 1 << 60)[0])

    @nb.njit(parallel=True)
    def histogram(a, counts):
        for i in nb.prange(len(a)):
            fetch_add(counts, a[i] & 3, 1)

    return locals()


def both(name, *args):
    def run(nb):
        given = [x.copy("K") if isinstance(x, np.ndarray) else x for x in args]
        return kernels(nb)[name](*given), *given

    np.testing.assert_equal(run(tilery.numba), run(numba))


def program_of(kernel, *args):
    return show(lower(kernel.py_func, tuple(map(sig_of, args)), kernel.options)[0])


@pytest.mark.parametrize("n", [0, 1, -1, 6, 15360, -(2**63), 2**40 + 128])
def test_numbers(n):
    both("on_numbers", n, -2.75)
    both("on_numbers", n, 0.0)


def test_memory():
    both("on_memory", np.arange(12.0).reshape(3, 4), np.arange(4))


def test_pure_code_runs_in_lanes():
    a, out = np.arange(10_000, 10_037, dtype=np.uint16), np.zeros(37, np.float32)
    both("widened", a, out)
    text = program_of(kernels(tilery.numba)["widened"], a, out)
    assert "ramp(" in text
    assert "intrinsic.product" in text
    assert "intrinsic.widen" not in text


def test_atomics_run_on_threads():
    kernel, a, counts = kernels(tilery.numba)["histogram"], np.arange(400_000), np.zeros(4, int)
    kernel(a, counts)
    assert counts.tolist() == [100_000] * 4
    assert "parallel" in program_of(kernel, a, counts)


STEP = 1


def stepping():
    @intrinsic
    def step(_, x):
        return x(x), lambda context, builder, signature, args: builder.add(args[0], I64(STEP))

    return njit(lambda x: step(x))


def test_the_cache_follows_what_a_generator_reads(monkeypatch):
    def is_cached(kernel):
        return bool(CacheSlot(kernel.py_func, (sig_of(1),), kernel.options, disk=True).load())

    assert stepping()(1) == 2
    assert is_cached(stepping())
    monkeypatch.setitem(globals(), "STEP", 5)
    assert stepping()(1) == 6


def test_an_array_with_gaps_is_not_taken_for_a_contiguous_one():
    @intrinsic
    def third(_, a):
        def codegen(context, builder, signature, args):
            data = context.make_array(a)(context, builder, args[0]).data
            return builder.load(cgutils.gep(builder, data, 2))

        return (a.dtype(a), codegen) if a.layout == "C" else None

    kernel, a = njit(lambda a: third(a)), np.arange(9).reshape(3, 3)
    assert kernel(a) == 2
    with pytest.raises(TypeError, match="contiguous"):
        kernel(a[:, :2])


def undefined(context, builder, signature, args):
    return builder.call(ir.Function(builder.module, ir.FunctionType(I64, []), "no_such_name"), [])


@pytest.mark.parametrize(
    ("codegen", "message"),
    [
        (None, "No implementation of function <intrinsic broken>"),
        (lambda context, *_: context.nrt, "has no `context.nrt`"),
        (lambda *_: cgutils.Structure, "has no cgutils.Structure"),
        (lambda *_: I32(0), "is declared to give i64"),
        (lambda c, builder, *_: builder.phi(I64), "LLVM rejects"),
        (undefined, "no loaded library defines 'no_such_name'"),
    ],
)
def test_refusals(codegen, message):
    @intrinsic
    def broken(_, x):
        return codegen and (types.int64(x), codegen)

    with pytest.raises(NumbaError if codegen else TypingError, match=message) as caught:
        njit(lambda x: broken(x))(1)
    assert "test_intrinsics.py" in str(caught.value)
    with pytest.raises(NotImplementedError):
        broken(1)


def test_an_intrinsic_can_return_stack_slots_whose_lengths_are_arguments():
    nb = tilery.numba
    pointer = nb.types.CPointer(nb.float64)

    @intrinsic
    def slots(_, m, n):
        def codegen(context, builder, signature, args):
            places = [cgutils.alloca_once(builder, ir.DoubleType(), size=x) for x in args]
            return context.make_tuple(builder, signature.return_type, places)

        return nb.types.UniTuple(pointer, 2)(nb.intp, nb.int32), codegen

    @nb.njit(inline="always")
    def rows(m, n):
        p, q = slots(m, n)
        return nb.carray(p, m), nb.carray(q, n)

    @nb.njit
    def total(m, n):
        (a, b), (c, _) = rows(m, n), rows(3, 0)
        a[:], b[:], c[:] = 1, 1000, 0.5
        return a.sum() + b.sum() + c.sum()

    assert (total(99, 17), total(0, 0)) == (17100.5, 1.5)
    with pytest.raises(ValueError, match="cannot have -1 items"):
        total(-1, 1)
