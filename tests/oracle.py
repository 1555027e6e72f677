"""Compares compiled code with CPython, and runs hand-built IR.

Options are `fastmath`, `parallel`, `debug`, `cpu` (a model or its name), `threads`, and any field
of `Tuning`. The verifier is on unless `verify=False`. Compiled code is reused from call to call.
"""

import warnings
from contextlib import contextmanager
from functools import cache

import numpy as np

from tilery.backends import llvm
from tilery.binding import binder
from tilery.cpu import named_cpu, selected_cpu
from tilery.errors import CompileError, InternalError
from tilery.ir.statements import Function, Program
from tilery.ir.types import OWNER, to_dtype
from tilery.ir.verifier import verify
from tilery.kernel import Kernel
from tilery.options import Options, Tuning
from tilery.runtime.entries import Entry, dispatcher
from tilery.runtime.threads import limits
from tilery.signature import ConstantSig, ScalarSig, TupleSig, slots
from tilery.specialise import library
from tilery.values import WRITEABLE, sig_of


def options_of(*, cpu=None, fastmath=False, parallel=True, debug=False, **tuning):
    model = named_cpu(cpu) if isinstance(cpu, str) else cpu or selected_cpu()
    return Options(model, fastmath, parallel, Tuning(**{"verify": True, **tuning}), debug=debug)


def compiled(function, **options):
    """The function as a kernel."""
    return _kernel(getattr(function, "py_func", function), options_of(**options))


_kernel = cache(Kernel)


@contextmanager
def thread_count(count):
    """Any number, whatever the machine has."""
    before = limits().process
    limits().process = count or before
    try:
        yield
    finally:
        limits().process = before


def lowered(function, *args, **options):
    """The optimised program and its remarks."""
    from tilery import pipeline  # tests of hand-built IR do without the frontend

    function = getattr(function, "py_func", function)
    arguments = tuple(map(sig_of, binder(function)(*args)))
    return pipeline.lower(function, arguments, options_of(**options))


def remarks_of(function, *args, threads=None, **options):
    return lowered(function, *args, **options)[1]


def assembly_of(function, *args, **options):
    return llvm.assembly(lowered(function, *args, **options)[0], options_of(**options).cpu)


def assert_same(function, *args, threads=None, ulps=0, rtol=0, writes_on_error=True, **options):
    """Runs the function compiled and as it is, each on its own copy of the arguments.

    Results, written arguments and the type of any exception must agree: floats bit for bit (but
    for NaN payloads), or else within `ulps` of each value or `rtol` of an array's largest.
    Returns the compiled code's result or exception.
    """
    function = getattr(function, "py_func", function)
    expected_args, actual_args = copy_arguments(args), copy_arguments(args)
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = _outcome(function, expected_args)
    with thread_count(threads):
        actual = _outcome(compiled(function, **options), actual_args)
    if isinstance(expected, Exception) or isinstance(actual, Exception):
        if isinstance(actual, Exception) and not isinstance(expected, Exception):
            raise actual
        assert _public_type(actual) is _public_type(expected), f"{actual!r}, not {expected!r}"
        if not writes_on_error:
            return actual
    else:
        assert_equal(actual, expected, ulps=ulps, rtol=rtol, what="result")
    for index, pair in enumerate(zip(actual_args, expected_args, strict=True)):
        assert_equal(*pair, ulps=ulps, rtol=rtol, what=f"argument {index}")
    return actual


def _outcome(function, args):
    try:
        return function(*args)
    except (CompileError, InternalError):
        raise
    except Exception as error:
        return error


def _public_type(value):
    """NumPy raises private subclasses of some exceptions."""
    private = ("numpy._core", "numpy.core")
    return next(
        cls
        for cls in type(value).__mro__
        if not cls.__module__.startswith(private) and not cls.__qualname__.startswith("_")
    )


def assert_equal(actual, expected, *, ulps=0, rtol=0, what="value"):
    """A scalar may have the common type of a join, as long as its value is the same."""
    if isinstance(expected, tuple | list):
        assert type(actual) is type(expected), f"{what}: {actual!r}, not {expected!r}"
        assert len(actual) == len(expected), f"{what}: {actual!r}, not {expected!r}"
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_equal(*pair, ulps=ulps, rtol=rtol, what=f"{what}[{index}]")
    elif isinstance(expected, np.ndarray):
        assert isinstance(actual, np.ndarray), f"{what}: {actual!r} is no array"
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), what
        _assert_elements(actual, expected, ulps, rtol, what)
    elif isinstance(expected, int | float | complex | np.number | np.bool):
        assert isinstance(actual, int | float | complex | np.generic), f"{what}: {actual!r}"
        if np.asarray(actual).dtype == np.asarray(expected).dtype:
            _assert_elements(np.asarray(actual), np.asarray(expected), ulps, rtol, what)
        else:
            exact = [np.asarray(value).item() for value in (actual, expected)]
            same = exact[0] == exact[1] or all(value != value for value in exact)
            assert same, f"{what}: {actual!r}, not {expected!r}"
    else:
        assert actual is expected or actual == expected, f"{what}: {actual!r}, not {expected!r}"


def _assert_elements(actual, expected, ulps, rtol, what):
    same = np.ones(expected.shape, bool)
    for part in (np.real, np.imag) if expected.dtype.kind == "c" else (np.asarray,):
        got, want = part(actual), part(expected)
        equal = got == want
        if want.dtype.kind == "f":
            equal = (equal & (np.signbit(got) == np.signbit(want))) | (
                np.isnan(got) & np.isnan(want)
            )
            if ulps or rtol:
                with np.errstate(all="ignore"):
                    size = np.abs(expected)
                    largest = np.max(size, initial=0, where=np.isfinite(size))
                    equal |= np.abs(got - want) <= ulps * np.spacing(size) + rtol * largest
        same &= equal
    if not same.all():
        at = tuple(map(int, np.argwhere(~same)[0]))
        raise AssertionError(
            f"{what} differs in {np.count_nonzero(~same)} of {same.size} elements; "
            f"at {at} it is {actual[at]!r}, not {expected[at]!r}"
        )


def copy_arguments(args):
    """Copies that keep strides, alignment, writeability, identity and overlap."""
    arrays = {id(array): array for array in _arrays_in(args)}
    spans = sorted((*np.lib.array_utils.byte_bounds(a), key) for key, a in arrays.items() if a.size)
    groups = []
    for low, high, key in spans:
        if not groups or low >= groups[-1][1]:
            groups.append([low, high, []])
        groups[-1][1] = max(groups[-1][1], high)
        groups[-1][2].append(key)
    copies = {key: np.empty_like(array) for key, array in arrays.items() if not array.size}
    for low, high, keys in groups:
        memory = np.zeros(high - low + 64, np.uint8)
        shift = (low - memory.ctypes.data) % 64
        for key in keys:
            array = arrays[key]
            offset = array.ctypes.data - low + shift
            copies[key] = np.ndarray(array.shape, array.dtype, memory, offset, array.strides)
            np.copyto(*(x.view(f"V{x.itemsize}") for x in (copies[key], np.asarray(array))))
    for key, copy in copies.items():
        copy.flags.writeable = bool(arrays[key].flags.num & WRITEABLE)

    def copied(value):
        if isinstance(value, tuple):
            return tuple.__new__(type(value), map(copied, value))
        return copies.get(id(value), value)

    return copied(tuple(args))


def _arrays_in(value):
    if isinstance(value, tuple):
        for item in value:
            yield from _arrays_in(item)
    elif type(value) in (np.ndarray, np.memmap):
        yield value


def run_ir(code, *args, cpu=None, threads=None):
    """Compiles a Function or a Program, with no pass, and calls it.

    A Function's parameters are the slots of the arguments (see `signature.slots`); a Python number
    takes its parameter's type. It may return scalars: none gives None, and several a tuple.
    """
    program = code if isinstance(code, Program) else None
    if isinstance(code, Function):
        args = _typed(args, code.params)
    key = (id(code), tuple(map(sig_of, args)), cpu)
    if key not in _LOADED:
        program = program or Program((code,), key[1], (), _result_sig(code.results))
        verify(program)
        entry = Entry(llvm.compile_program(program, options_of(cpu=cpu).cpu), library())
        _LOADED[key] = (code, dispatcher(library(), [entry], _refuse))
    with thread_count(threads):
        return _LOADED[key][1](*args)


_LOADED = {}


def _typed(args, params):
    typed, slot = [], 0
    for arg in args:
        is_number = type(arg) in (bool, int, float)
        typed.append(to_dtype(params[slot].type).type(arg) if is_number else arg)
        slot += len(slots(sig_of(typed[-1])))
    return typed


def _result_sig(types):
    assert OWNER not in types, "to return an array, give a Program with the result's Sig"
    sigs = tuple(ScalarSig(to_dtype(type_)) for type_ in types)
    return ConstantSig(None) if not sigs else sigs[0] if len(sigs) == 1 else TupleSig(sigs)


def _refuse(*args):
    raise TypeError(f"the program does not take {tuple(map(sig_of, args))}")
