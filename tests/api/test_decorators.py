"""The options and signatures that Numba's users write."""

import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilery
from tests.support.oracle import assert_equal
from tilery.runtime.threads import limits
from tilery.types import UniTuple, signatures_of


def test_numbas_options_are_accepted():
    @tilery.njit(nopython=True, nogil=True, inline="always", boundscheck=False, fastmath={"nnan"})
    def at(a, i):
        return a[i]

    assert not at.options.fastmath
    with pytest.raises(IndexError):
        at(np.zeros(2), 2)
    assert tilery.njit(error_model="numpy")(lambda x: 1.0 / x)(0.0) == np.inf


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"paralel": True}, "unknown option 'paralel'; did you mean 'parallel'"),
        ({"locals": {}}, "unknown option 'locals'; there are fastmath"),
        ({"error_model": "c"}, "'python' or 'numpy'"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tilery.njit(**options)


def test_inspect_sees_what_kind_of_function_it_is():
    async def fetch(x, k=2):
        return x * k

    assert inspect.iscoroutinefunction(tilery.jit(fetch))
    assert tilery.jit(fetch).__defaults__ == (2,)


@pytest.mark.parametrize("name", ["njit", "set_num_threads"])
def test_tilerys_own_functions_are_refused_by_name(name):
    function = getattr(tilery, name)
    with pytest.raises(tilery.CompileError, match=rf"{name}\(\) cannot be compiled"):
        tilery.njit(lambda: function(1))()


def test_text_and_type_objects_give_the_same_signatures():
    objects = [
        tilery.void(tilery.f8[:, :], UniTuple(tilery.int32, 2)),
        (tilery.uint8,),
        tilery.float64(),
    ]
    text = ["void(float64[:, :], UniTuple(i4, 2))", "uint8", " types.double()\r\n"]
    assert signatures_of(text) == signatures_of(objects)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("flaot64(int64)", "did you mean float64"),
        ("float64(", "cannot read the signature"),
        ("float64(float64[3])", "':' or '::1'"),
        ("void(print('hello'))", "there is no type print"),
        ("float64(1)", "a signature such as"),
        ("(" * 50_000, "cannot read the signature"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_signature_is_refused(text, message):
    with pytest.raises(TypeError, match=message):
        tilery.njit(text)


@tilery.njit(["uint64(uint64)", "float32(float32)"])
def scramble(x):
    return x * x


def test_a_signature_converts_arguments_and_results_also_when_inlined():
    assert repr(scramble(np.uint8(200))) == "np.uint64(40000)"
    assert repr(scramble(0.1)) == repr(np.float32(0.1) * np.float32(0.1))
    assert repr(tilery.njit(lambda x: scramble(x))(np.uint8(200))) == "np.uint64(40000)"
    assert repr(tilery.njit("float64(int64)")(lambda n: n + 1)(2)) == "3.0"


def test_arrays_must_be_as_declared_but_for_their_layout():
    first = tilery.njit(tilery.float64(tilery.float64[::1]))(lambda a: a[0])
    assert first(np.ones(4)[::2]) == 1.0
    for wrong in (np.ones(2, np.float32), np.ones((2, 2)), 1.0):
        with pytest.raises(TypeError, match=r"matches none of float64\(float64\[:\]\)"):
            first(wrong)


def test_types_serve_as_dtypes_and_casts():
    @tilery.njit
    def make(x):
        return np.zeros(2, tilery.int16), tilery.float32(x)

    assert repr(make(0.1)) == repr(make.py_func(0.1))


def test_set_num_threads_holds_for_the_calling_thread():
    in_a_kernel = tilery.njit(lambda: tilery.get_num_threads())

    def limited():
        tilery.set_num_threads(1)
        return tilery.get_num_threads(), in_a_kernel()

    with ThreadPoolExecutor(1) as other:
        assert other.submit(limited).result() == (1, 1)
    assert tilery.get_num_threads() == in_a_kernel() == limits().most
    for count in (0, limits().most + 1):
        with pytest.raises(ValueError, match="must be from 1 to"):
            tilery.set_num_threads(count)


@tilery.vectorize
def relative(a, b):
    return a / b if a > b else 0


@tilery.vectorize(["int32(int32, int32)", "float64(float64, float64)"], target="parallel")
def gap(a, b):
    return a - b if a > b else b - a


def test_vectorize_broadcasts_and_finds_the_dtype():
    a, b = np.arange(300_000.0).reshape(-1, 3), np.array([2.0, 0.0, 5.0], ">f8")
    with np.errstate(all="ignore"):
        assert_equal(relative(a, b), np.where(a > b, a / b, 0))
    assert_equal(relative([1, 4], 2), np.array([0.0, 2.0]))
    assert repr(relative(3, 2)) == "np.float64(1.5)"
    assert relative(np.zeros((0, 2)), 1.0).shape == (0, 2)
    assert_equal(tilery.njit(lambda x: relative(x, 2) + 1)(b), np.array([1, 1, 3.5]))


def test_vectorize_chooses_the_first_safe_signature():
    small = np.array([1, 9], np.int8)
    assert_equal(gap(small, 4), np.array([3, 5], np.int32))
    assert_equal(gap(small, 4.5), np.array([3.5, 4.5]))
    with pytest.raises(TypeError, match="not supported for the input types"):
        gap(small, 1j)
    with pytest.raises(TypeError, match="array of object"):
        relative([None], 1)
    assert pickle.loads(pickle.dumps(gap)) is gap


def test_vectorize_reads_before_it_overwrites():
    a = np.arange(6.0) ** 2
    expected = np.array([0, *np.diff(a)])
    out = a[1:]
    assert gap(a[:-1], a[1:], out=out) is out
    assert_equal(a, expected)


@tilery.guvectorize(["void(f8[:], f8, f8[:], i8[:])"], "(n),()->(n),()")
def running(row, start, sums, positive):
    positive[0] = 0
    for i in range(len(row)):
        start += row[i]
        sums[i] = start
        positive[0] += row[i] > 0


def test_guvectorize_repeats_over_the_outer_axes():
    rows, starts = np.arange(-5, 7).reshape(3, 4), np.array([[0.0], [10.0]])
    sums, positive = running(rows, starts)
    assert_equal(sums, rows.cumsum(axis=1) + starts[..., None])
    assert_equal(positive, np.array([[0, 2, 4]] * 2))
    assert repr(running([1.0, -2.0], 1)) == "(array([2., 0.]), np.int64(1))"
    outputs = np.zeros((4, 3, 2)).T, np.zeros((2, 3), np.int64)
    assert running(rows, starts, *outputs)[0] is outputs[0]
    assert_equal(outputs, (sums, positive))


def test_guvectorize_checks_layouts_and_shapes():
    @tilery.guvectorize("(n),(n)->()")
    def dot(a, b, out):
        out[0] = 0
        for i in range(len(a)):
            out[0] += a[i] * b[i]

    assert_equal(dot(np.eye(2), np.array([3.0, 4.0]), np.empty(2)), np.array([3.0, 4.0]))
    with pytest.raises(ValueError, match=r"argument 1 has shape \(3,\)"):
        dot(np.ones(2), np.ones(3), np.empty(()))
    with pytest.raises(TypeError, match="takes 3 arguments"):
        dot(np.ones(2), np.ones(2))
    with pytest.raises(ValueError, match="not a layout"):
        tilery.guvectorize("n->n")(dot.py_func)
    with pytest.raises(TypeError, match="a group for each parameter"):
        tilery.guvectorize("(n)->(n)")(dot.py_func)


def test_compiled_code_calls_both_kinds_as_python_does():
    def both(rows, out):
        sums, positive = running(rows, 1.0)
        gap(sums, positive[:, None], out=out)
        running(out[:, ::-1], 0.0, out, positive)  # the input is the output, backwards
        return positive

    rows, out = np.arange(-5.0, 7).reshape(3, 4), np.zeros((3, 4))
    positive = tilery.njit(both)(rows, out)
    gaps = abs(rows.cumsum(axis=1) + 1 - (rows > 0).sum(axis=1)[:, None])
    assert_equal((out, positive), (gaps[:, ::-1].cumsum(axis=1), (gaps > 0).sum(axis=1)))


def test_vectorize_reduces_and_accumulates_in_order():
    minus = tilery.vectorize(["int64(int64, int64)"], identity=0)(lambda a, b: a - b)
    small = np.arange(12, dtype=np.int8).reshape(3, 4) * 10
    wide = small.astype(np.int64)
    assert_equal(minus.reduce(small, axis=-1), np.subtract.reduce(wide, axis=-1))
    assert_equal(minus.reduce(small, axis=None), np.subtract.reduce(wide.ravel()))
    assert_equal(minus.accumulate(small, axis=1), np.subtract.accumulate(wide, axis=1))
    assert_equal(minus.outer([1, 2], wide), np.subtract.outer([1, 2], wide))
    assert_equal(minus.reduce(small[:0]), np.zeros(4, np.int64))
    with pytest.raises(ValueError, match="no identity"):
        gap.reduce(small[:0])
    with pytest.raises(RuntimeError, match="with signature"):
        running.accumulate(small)


def test_a_ufunc_leaves_pandas_objects_to_pandas():
    series = pytest.importorskip("pandas").Series([1.0, 5.0], index=["x", "y"])
    add = tilery.vectorize(lambda a, b: a + 2 * b)
    add.py_func.__name__ = "add"  # not NumPy's
    assert add(series, series[::-1]).to_dict() == {"x": 3.0, "y": 15.0}


def test_a_ufunc_is_refused_and_explained_at_its_own_lines():
    refusals = (lambda x: np.ma.isMA(x), "cannot be compiled"), (lambda x: (x, x), "a number")
    for function, message in refusals:
        with pytest.raises(tilery.CompileError, match=message) as caught:
            tilery.vectorize(function)(np.ones(2))
        assert [place.file for place in caught.value.loc.stack()] == [__file__]
    assert "return a / b if a > b else 0" in str(relative.explain(np.ones(9), 2.0))


def test_a_ufunc_takes_numbas_targets_and_the_gpu():
    for given, target in {"cpu": "cpu", "parallel": "cpu", "cuda": "cuda"}.items():
        assert tilery.vectorize(target=given)(gap.py_func).options.target.name == target
    with pytest.raises(ValueError, match="'parallel' or 'vulkan', not 'metal'"):
        tilery.guvectorize("(n)->(n)", target="metal")
