"""`jit`, its options, its signatures and the dispatcher that it returns."""

import copy
import io
import pickle

import numba as real
import numpy as np
import pytest

import tilery
import tilery.numba as nb
from tilery.numba import types


def scaled(a, k):
    return a[0] * k


def outcome(function, *args):
    try:
        return repr(function(*args))
    except TypeError as error:
        return str(error)


def test_declared_signatures_convert_and_reject_as_numbas_do():
    declared = ["float32(float64[::1], int8)", "int64(int32[:], float64)"]
    ours, theirs = (engine.njit(declared)(scaled) for engine in (nb, real))
    frozen = np.full(3, 0.1)
    frozen.flags.writeable = False
    arrays = (
        np.full(3, 0.1),
        np.full(6, 0.1)[::2],
        frozen,
        np.full(4, 7, "i4")[::2],
        np.ones((1, 1)),
    )
    for a in arrays:
        for k in (300, 2.5, 1j):
            assert outcome(ours, a, k) == outcome(theirs, a, k)
    assert str(ours.signatures) == str(theirs.signatures)
    assert str(ours.nopython_signatures) == str(theirs.nopython_signatures)
    with pytest.raises(RuntimeError, match="compilation disabled"):
        ours.compile("(float32[:], int8)")


@nb.njit(types.uint8(types.optional(types.int16), types.UniTuple(types.float32, 2)))
def narrow(x, pair):
    return pair[1] if x is None else x


def test_a_compiled_caller_converts_to_the_signature_too():
    @nb.njit
    def caller(n):
        return narrow(n, (1, 2)), narrow(None, (n, 7.9))

    assert caller(65536 + 300) == (44, 7)
    with pytest.raises(nb.TypingError, match=r"Invalid use of narrow with parameters \(int64, int"):
        nb.njit(lambda: narrow(1, 2))()


def test_a_first_class_function_is_called_with_its_declared_types():
    twice = nb.njit(lambda x: x * 2)
    as_int = types.FunctionType(types.int32(types.int32))
    apply = nb.njit(types.float64(as_int, types.float64))(lambda f, x: f(x))
    assert (apply(twice, 2.75), twice(2.75)) == (4.0, 5.5)


def test_a_function_that_is_always_inlined_loses_its_signature_and_locals():
    def results(engine):
        @engine.njit("int8(int64)", locals={"y": engine.int16}, inline="always")
        def inner(x):
            y = x * 1000
            return y + 1

        return engine.njit(lambda f, x: (inner(x), f(x)))(inner, 70.5), inner(70.5)

    assert results(nb) == results(real) == ((70501.0, 113), 113)


def test_compile_adds_a_signature_and_disable_compile_closes_the_list():
    f = nb.njit(scaled)
    key = types.float64[::1], types.int64
    assert f.signatures == []
    f.compile(key)
    assert f.overloads[key].signature == types.float64(*key)
    assert f.overloads[key].entry_point(np.ones(2), 3) == 3.0
    assert len(f._entries) == 1  # The call has used the code that compile() made.
    assert f(np.ones(2), 2.5) == 2.5
    assert f.signatures == [key, (types.float64[::1], types.float64)]
    f.compile("int8(float64[::1], uint8)")
    assert (f(np.full(2, 1.5), np.uint8(200)), f(np.full(2, 1.5), 200)) == (44, 300.0)
    f.inspect_types(text := io.StringIO(), key)
    assert "-> float64" in text.getvalue()
    with pytest.raises(nb.TypingError):
        f.compile("none(float32[:], int64)")
    assert len(f.signatures) == 3
    f.disable_compile()
    with pytest.raises(TypeError, match="No matching definition"):
        f(np.ones(2, "i8"), 1)


def test_the_typing_context_resolves_a_call():
    context, vector = nb.core.registry.cpu_target.typing_context, types.float32[::1]
    found = context.resolve_function_type(nb.typeof(nb.njit(lambda a: a * 2)), (vector,), {})
    assert found == vector(vector)
    assert context.resolve_function_type(nb.typeof(narrow), (vector,), {}) is None


def test_recompile_takes_up_changed_options():
    f = nb.njit(lambda x: 1 / x)
    with pytest.raises(ZeroDivisionError):
        f(0.0)
    f.targetoptions["error_model"] = "numpy"
    f.recompile()
    assert f(0.0) == np.inf


@pytest.mark.parametrize(
    "function",
    [lambda a: open(a), lambda a: len(a[0]), lambda a: a.rows, lambda a: a[0, 0]],  # noqa: SIM115
)
def test_what_numba_cannot_type_is_a_typing_error(function):
    with pytest.raises(nb.TypingError):
        nb.njit(function)(np.ones(2))


def test_a_raised_error_keeps_its_class():
    @nb.njit
    def complain():
        raise TypeError("mine")

    with pytest.raises(TypeError) as caught:
        complain()
    assert caught.type is TypeError


def test_arguments_are_taken_as_numba_types_them():
    class Tagged(np.ndarray):
        pass

    f = nb.njit(scaled)
    assert f(np.ones(1, "u8").view(Tagged), 2**64 - 1) == 2**64 - 1
    with pytest.raises(nb.TypingError, match="MaskedArray"):
        f(np.ma.ones(2), 1)


def test_options():
    assert nb.jit(forceobj=True)(lambda x: f"{x!r:>4}" + repr(object))(1).startswith("   1<class")
    assert nb.njit(locals={"x": nb.int8}, parallel={"fusion": False})(lambda x: x + 0)(300) == 44
    with pytest.raises(TypeError, match="did you mean 'parallel'"):
        nb.njit(paralel=True)
    with pytest.raises(TypeError, match="Signature mismatch"):
        nb.njit("(int64,)")(scaled)
    with pytest.raises(nb.UnsupportedError, match="pipeline_class"):
        nb.njit(pipeline_class=object)


def test_disable_jit_leaves_functions_alone(monkeypatch):
    monkeypatch.setattr(nb.config, "DISABLE_JIT", 1)
    assert nb.njit("f8(f8[:], f8)")(scaled) is scaled


def test_jit_module_takes_only_the_modules_own_functions():
    namespace = {"nb": nb, "scaled": scaled}
    exec("def own(): return 1\nnb.jit_module(error_model='numpy')", namespace)
    assert isinstance(namespace["own"], nb.core.registry.CPUDispatcher)
    assert namespace["scaled"] is scaled


def test_a_pickle_keeps_signatures_and_options():
    sent = pickle.loads(pickle.dumps(nb.njit("int8(float64[:], int64)", nogil=True)(scaled)))
    assert (sent(np.ones(1), 300), sent.targetoptions["nogil"]) == (44, True)
    with pytest.raises(TypeError, match="No matching definition"):
        sent(np.ones(1, "f4"), 1)
    assert pickle.loads(pickle.dumps(narrow)) is narrow


def test_the_types_of_earlier_calls_are_not_pickled():
    first, second = nb.njit(scaled), nb.njit(scaled)
    assert nb.typeof(first) != nb.typeof(second)
    ignore = nb.njit(lambda f: 1)
    assert ignore(ignore) == 1
    assert pickle.loads(pickle.dumps(ignore)).signatures == []


def test_plain_pickle_takes_closures_and_generated_functions():
    step = 3

    @nb.njit
    def down(n):
        return np.abs(n) if n < step else down(n - step)

    namespace = {"np": np, "down": down}
    exec("def made(x): return np.sqrt(down(x))", namespace)
    assert copy.deepcopy([down]) == [copy.copy(down)] == [down]
    assert pickle.loads(pickle.dumps(nb.njit(namespace["made"])))(11) == 2**0.5


def test_types_can_be_spelt_in_compiled_code():
    @nb.njit
    def spell(a):
        rows = types.ListType(types.float32[:, ::1])
        return rows, nb.typeof(a), np.zeros(1, nb.typeof(a[0])).dtype, nb.int8(300)

    expected = types.ListType(nb.float32[:, ::1]), nb.int16[::1], np.int16, 44
    assert spell(np.ones(2, "i2")) == expected


def test_numbas_types_serve_in_pythons_dialect_too():
    assert tilery.njit(nb.float32(nb.float64[:], nb.int64))(scaled)(np.ones(1), 2).dtype == "f4"


def test_a_number_from_python_must_fit_64_bits_of_the_declared_sign():
    ours, theirs = (e.njit("i8(u1, UniTuple(i1, 1))")(lambda x, y: x + y[0]) for e in (nb, real))
    assert ours(300, (300,)) == theirs(300, (300,)) == 88
    for x, y in ((-1, 0), (-1.0, 0), (0, np.uint64(1 << 63))):
        for function in (ours, theirs):
            with pytest.raises(OverflowError):
                function(x, (y,))
    assert nb.njit(lambda x: ours(x, (0,)))(-1) == 255


MODULUS = 1000


def reduced(x):
    return x % MODULUS


@pytest.mark.parametrize("decorator", [nb.njit, nb.vectorize])
def test_a_function_that_was_specialised_by_a_global_warns_once_of_its_rebinding(
    decorator, monkeypatch, recwarn
):
    late, lazy = decorator(["i8(i8)"])(reduced), decorator(reduced)
    at_once = decorator(["i8(i8)"])(lambda x: x % MODULUS)
    monkeypatch.setitem(globals(), "MODULUS", int("1000"))
    assert late(1234) == 234
    monkeypatch.setitem(globals(), "MODULUS", 100)
    assert lazy(1234) == at_once(1234) == 34
    assert not recwarn
    assert late(1234) == late(1234) == 34
    (warning,) = recwarn
    assert "'MODULUS' has been rebound since reduced()" in str(warning.message)
