"""Calls from Python: binding, dispatch, results and errors."""

import gc
import inspect
import itertools
import pickle
import resource
import sys
import traceback
import weakref
from collections import namedtuple

import numpy as np
import pytest

import tilery
from tests.support.oracle import assembly_of, assert_same, compiled, run_ir
from tilery.abi.models.scalars import NUMPY_SCALARS
from tilery.abi.signature import sig_of
from tilery.api.specialise import library
from tilery.backends import llvm
from tilery.ir.expressions import Var
from tilery.ir.statements import Block, Function, Program, Return
from tilery.runtime.dispatchers import dispatcher
from tilery.runtime.entries import Entry
from tilery.targets.cpu import host_cpu

Point = namedtuple("Point", "x y")
SCALE = 2


def echo_program(value):
    sig = sig_of(value)
    params = tuple(Var(f"slot{n}", type=type_) for n, type_ in enumerate(sig.slots))
    function = Function("echo", params, sig.slots, Block((Return(params),)))
    return Program((function,), (sig,), (), sig)


def test_every_kind_of_value_comes_back_as_it_went_in():
    numbers = [cls(3 - 2j if dtype.kind == "c" else 100) for cls, dtype in NUMPY_SCALARS.items()]
    value = (True, False, -(2**63), 0.5, 1 - 2j, None, "text", Point(1, (2.0,)), (), *numbers)
    result = run_ir(echo_program(value), value)
    assert repr(result) == repr(value)


def layouts():
    base = np.zeros((4, 4, 4))
    cuts = [slice(None), slice(None, None, -2), slice(0, 1), slice(0, 0)]
    for axes in itertools.permutations(range(3)):
        for index in itertools.product(cuts, repeat=3):
            yield base.transpose(axes)[index]
        for shape in itertools.product([1, 4], repeat=3):
            yield np.broadcast_to(np.zeros(shape).transpose(axes), base.shape)
    yield from (base.astype(">f8"), base.astype("i8"), base[0], base.view(np.memmap))


def test_native_code_accepts_just_the_arrays_of_its_signature():
    arrays = [(sig_of(array), array) for array in layouts()]
    for sig, example in dict(arrays).items():
        entry = Entry(llvm.compile_program(echo_program(example), host_cpu()), library())
        echo = dispatcher(library(), [entry], lambda array: None)
        for its_sig, array in arrays:
            assert echo(array) is (array if its_sig == sig else None), (array.strides, sig)


def test_keywords_defaults_and_stars():
    @tilery.njit
    def mix(a, /, b=10, *rest, c=100):
        return a + 2 * b + 3 * c + len(rest)

    for args, keywords in [((1,), {}), ((1, 2), {}), ((1, 2, 3, 4), {}), ((1,), {"c": 5, "b": 7})]:
        assert mix(*args, **keywords) == mix.py_func(*args, **keywords)
    mix.py_func.__defaults__ = (0.5,)
    assert mix(1) == 302.0


@pytest.mark.parametrize(("args", "keywords"), [((), {}), ((1, 2, 3), {}), ((1,), {"self": 1})])
def test_a_wrong_call_gets_pythons_own_error(args, keywords):
    @tilery.njit(fastmath=True, parallel=False)
    def add(a, b=1):
        return a + b

    assert add(1, 2) == 3
    errors = []
    for function in (add, add.py_func):
        with pytest.raises(TypeError) as caught:
            function(*args, **keywords)
        errors.append(str(caught.value))
    assert errors[0] == errors[1]


def test_each_kind_of_call_is_compiled_once(monkeypatch):
    @tilery.njit
    def scaled(x):
        return x * SCALE

    for scale in (2, 3, 0.5, 4):
        monkeypatch.setitem(globals(), "SCALE", scale)
        for x in (1, 1.5, np.float32(2), 7):
            assert repr(scaled(x)) == repr(x * scale)
    assert len(scaled._entries) == 6
    monkeypatch.delitem(globals(), "SCALE")
    with pytest.raises(NameError, match="SCALE"):
        scaled(1)


def test_an_int_past_64_bits_is_refused(monkeypatch):
    @tilery.njit
    def scaled(x):
        return x * SCALE

    with pytest.raises(OverflowError, match="'x'"):
        scaled(2**63)
    assert scaled(4) == 8
    monkeypatch.setitem(globals(), "SCALE", np.float64(2))
    with pytest.raises(OverflowError, match="'x'"):
        scaled(-(2**63) - 1)


@pytest.mark.parametrize(
    "value", [bytearray(1), np.ma.zeros(2), np.zeros(2, object), (1, bytearray(1))], ids=repr
)
def test_an_unsupported_argument_is_named(value):
    @tilery.njit
    def first(data):
        return data[0]

    with pytest.raises(tilery.CompileError, match=r"test_calls.py:\d+: argument 'data' is"):
        first(value)


def test_a_compile_error_shows_no_compiler_frames():
    @tilery.njit
    def reads(x):
        return open(x)

    with pytest.raises(tilery.CompileError) as caught:
        reads("file")
    assert len(traceback.extract_tb(caught.tb)) == 2
    assert caught.value.__cause__ is None and caught.value.__suppress_context__


@pytest.mark.parametrize("value", [len, 3, int])
def test_only_functions_can_be_decorated(value):
    with pytest.raises(TypeError, match="function written in Python"):
        tilery.njit(value)


def element(a, i):
    return 1.0 + a[i]


def test_the_traceback_names_the_users_lines():
    @tilery.njit
    def outer(a):
        return element(a, 7)

    with pytest.raises(IndexError, match="7") as caught:
        outer(np.zeros(3))
    *_, first, second = traceback.extract_tb(caught.tb)
    assert (first.name, first.line) == ("outer", "return element(a, 7)")
    assert (second.name, second.line) == ("element", "return 1.0 + a[i]")


@pytest.mark.parametrize("n", [0, 3, 100_000])
def test_a_returned_array_is_numpys_own(n):
    def make(n):
        total = 0.0
        for i in range(2000):
            total += i
        a = np.zeros((n, 2))
        return a, a, total

    a, again, _ = assert_same(make, n)
    assert a is again and a.base is None and a.flags.owndata and a.flags.writeable
    assert np._core.multiarray.get_handler_name(a) == "default_allocator"


def test_the_result_of_a_function_that_is_called_is_not_copied():
    kernel, a = tilery.njit(lambda a: np.linalg.cholesky(a)), np.eye(4)
    assert "is compiled once, and called" in str(kernel.explain(a))
    assert "allocate_result" in assembly_of(kernel.py_func, a)


def test_large_zeros_that_are_barely_used_are_not_filled():
    def make(like, n, touched):
        total = 0.0
        for k in range(3):
            table = np.zeros(n)
            table[: touched[k]] += 1
            total += table[touched[k] // 2] + table[n - 1]
        return total, np.zeros_like(like, shape=(n // 64, 8, 8))

    like = np.ones((2, 3, 4)).transpose(1, 2, 0)
    for n in (640, 5 << 20):
        zeros = assert_same(make, like, n, np.array([9, n, 9]))[1]
        assert zeros.strides == (64, 8, n) and not zeros.flags.c_contiguous
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    compiled(make)(like, 1 << 26, np.array([9, 9, 9]))
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 256  # huge pages an array


@pytest.mark.parametrize("n", [4, 100_000])
def test_a_returned_view_keeps_its_base_alive(n):
    @tilery.njit
    def views(given, n):
        made = np.zeros(n)
        for i in range(2000):
            made[i % n] = 5.0
        return given, given[1:], made[1:], made[::-1]

    given = np.arange(4.0)
    before = sys.getrefcount(given)
    same, tail, rest, backwards = views(given, n)
    assert sys.getrefcount(given) == before + 2
    assert same is given and tail.base is given
    assert np.shares_memory(rest, backwards) and rest[0] == backwards[-1] == 5.0
    del same, tail
    assert sys.getrefcount(given) == before


def test_an_allocation_that_fails_raises_memory_error():
    @tilery.njit
    def huge(n):
        return np.empty((n, n))

    with pytest.raises(MemoryError, match=r"\(16000000, 16000000\)"):
        huge(16_000_000)
    with pytest.raises(ValueError, match="too big"):
        huge(2**31)
    assert huge(2).shape == (2, 2)


@tilery.njit
def halve(x):
    return x / 2


def test_a_kernel_pickles_and_introspects_like_a_function():
    assert pickle.loads(pickle.dumps(halve)) is halve
    assert pickle.loads(pickle.dumps(tilery.njit(element)))(np.ones(1), 0) == 2.0
    assert (halve.__name__, str(inspect.signature(halve))) == ("halve", "(x)")


def test_a_kernel_that_is_dropped_is_freed():
    kernel = tilery.njit(element)
    assert kernel(np.ones(1), 0) == 2.0
    alive = weakref.ref(kernel._entries[0])
    del kernel
    gc.collect()
    assert alive() is None


def test_keywords_and_defaults_are_bound_as_python_binds_them():
    """Once the kernel is compiled, native code does it."""

    @tilery.njit
    def digits(a, /, b, c=3, d=4):
        return 1000 * a + 100 * b + 10 * c + d

    def outcome(function, args, keywords):
        try:
            return function(*args, **keywords)
        except TypeError as error:
            return str(error)

    for count, size in itertools.product(range(6), range(4)):
        for names in itertools.permutations("abcde", size):
            call = range(1, count + 1), {name: ord(name) for name in names}
            assert outcome(digits, *call) == outcome(digits.py_func, *call)
    digits.py_func.__defaults__ = (7, 8, 9)
    assert digits(6) == 6789


def test_a_function_whose_code_is_replaced_is_compiled_again():
    kernel = tilery.njit(lambda: 1)
    assert kernel() == kernel() == 1
    kernel.py_func.__code__ = first = (lambda x, y: x - y).__code__
    assert kernel(5, 2) == kernel(y=2, x=5) == 3
    kernel.py_func.__code__ = (lambda y, x: x - y).__code__
    assert kernel(y=2, x=5) == 3 and kernel(5, 2) == -3
    kernel.py_func.__code__ = first
    assert kernel(y=2, x=5) == 3
