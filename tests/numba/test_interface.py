"""What programs can see of a dispatcher, of ufuncs and of threads, besides results."""

import numba
import numba.typed
import numpy as np
import pytest

import tilery.numba as nb

TABLE = np.zeros(3)


def test_a_read_only_array_or_a_global_one_takes_no_store():
    @nb.njit
    def store(a):
        a[0] = 1

    @nb.njit
    def update_global():
        view = TABLE[1:]
        view += 1

    with pytest.raises(nb.TypingError, match="readonly"):
        store(np.broadcast_to(0.0, 3))
    with pytest.raises(nb.TypingError, match="readonly"):
        update_global()
    with pytest.raises(nb.TypingError, match="readonly"):
        nb.njit(lambda: store(TABLE))()
    assert nb.njit(lambda: store(TABLE.copy()))() is None
    assert not TABLE.any()


def test_signatures_are_as_numbas():
    def shown(package):
        pair = package.njit(lambda x, y=2: [[x * y]])
        pair(1.5)
        tied = package.njit(["(f8, i8)", "(i8, f8)"])(lambda x, y: x + y)
        with pytest.raises(TypeError, match="Ambiguous overloading"):
            tied(1, 1)
        result = pair.nopython_signatures[0].return_type
        return str(pair.signatures), str(result.dtype.dtype), tied(1.5, 1)

    assert shown(nb) == shown(numba)


def test_a_declared_signature_is_compiled_when_it_is_asked_for():
    def generator(x):
        yield open(x)  # noqa: SIM115

    for function in (lambda x: open(x), generator):  # noqa: SIM115
        kernel = nb.njit("(i8,)")(function)
        with pytest.raises(nb.TypingError):
            _ = kernel.signatures
        with pytest.raises(nb.TypingError):
            kernel.compile("(i8,)")


def test_the_code_can_be_inspected():
    kernel = nb.njit("f8(f8)")(lambda x: x * 3)
    assert "fmul double" in kernel.inspect_llvm(kernel.signatures[0])
    assert "mul" in kernel.inspect_asm()[(nb.float64,)]


def test_a_typed_set():
    Set = nb.typed.Set

    @nb.njit
    def change(keys, rows):
        keys.add(rows.getitem_unchecked(0))
        keys.discard(2)
        keys.discard(77)
        own, same = Set(), Set.empty(nb.float64)
        for key in keys:
            own.add(key / 2)
            same.add(key / 2)
        return own, 1 in keys, len(keys), own == same, own != same.copy()

    keys = Set.empty(nb.uint8)
    keys |= {1, 2}
    own, *facts = change(keys, nb.typed.List([260]))
    assert (sorted(keys), sorted(own), facts) == ([1, 4], [0.5, 2.0], [True, 2, True, False])
    assert str(nb.typeof(own)) == str(numba.types.SetType(numba.float64))
    assert change.nopython_signatures[0].return_type[0] == nb.typeof(own)


def test_a_gufunc_gives_a_kernel_nothing():
    @nb.guvectorize(["void(f8[:], f8[:])"], "(n)->(n)")
    def double(row, out):
        out[:] = 2 * row

    out = np.zeros(2)
    assert nb.njit(lambda a, out: double(a, out))(np.ones(2), out) is None
    assert double(out, out) is out
    assert out.tolist() == [4, 4]


def test_a_kernel_sets_its_threads_and_its_chunk_size():
    @nb.njit(parallel=True)
    def limited(ids):
        before = nb.get_num_threads()
        nb.set_num_threads(1)
        with nb.parallel_chunksize(5):
            size = nb.get_parallel_chunksize()
            for i in nb.prange(len(ids)):
                ids[i] = nb.get_thread_id()
        return before, nb.get_num_threads(), size, nb.get_parallel_chunksize()

    before, ids = nb.get_num_threads(), np.ones(1 << 20, int)
    try:
        assert limited(ids) == (before, 1, 5, 0)
        assert nb.get_num_threads() == 1
    finally:
        nb.set_num_threads(before)
    assert not ids.any()


def test_a_ufunc_obeys_errstate_unless_a_kernel_calls_it():
    divide, zeros = nb.vectorize(["f8(f8, f8)"])(lambda x, y: x / y), np.zeros(2)
    with np.errstate(divide="raise"):
        assert divide(zeros + 1, 2.0).tolist() == [0.5, 0.5]
        with pytest.raises(FloatingPointError):
            divide(1.0, zeros)
        assert np.isinf(nb.njit(lambda a: divide(1.0, a))(zeros)).all()
    mean, seen = nb.vectorize(["f8(u1, f8)"])(lambda x, y: (x + x) / y), []
    with np.errstate(divide="call", over="ignore", call=lambda kind, _: seen.append(kind)):
        assert mean(np.uint8([200, 1]), np.array([2.0, 0.0])).tolist() == [200, np.inf]
    assert seen == ["divide by zero"]
